"""Opens a models folder as a gallery, and follows its changes."""

import functools
import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from streamid.config import Config
from streamid.engine.gallery import MAX_BANK_VOICES, Entry, Gallery
from streamid.errors import StreamidError
from streamid.models.arrays import Arrays
from streamid.models.calibration import Thresholds
from streamid.models.model import Model
from streamid.voices.derived import Recipe, read_voice, rebuild_voice
from streamid.voices.models import SHIPPED, ModelFiles, keep_calibration, load_model, locate
from streamid.voices.profile import read_document
from streamid.voices.roster import Listing
from streamid.voices.store import VoiceStore

log = logging.getLogger(__name__)

CACHED_VOICES = 1024  # of a large gallery, at about 30 KB each


class OwnThresholds(msgspec.Struct, frozen=True):
    """From `evaluate --calibrate`. They hold only for the scores that they were fitted on."""

    scores: str = ""  # `Model.scale`. Release 0.1's files have none
    thresholds: Thresholds | None = None


class Loader:
    """For one thread at a time. Loading again reads only what has changed."""

    def __init__(self, config: Config) -> None:
        self.store, self._config = VoiceStore(config.models_folder), config
        self._shelf: _Shelf | None = None
        self._entries: dict[str, Entry] = {}  # by id
        self._voices: dict[tuple[str, str], Arrays] = {}  # of a small gallery, by id and version

    def files(self) -> ModelFiles:
        """The folder's own model, unless the settings name another."""
        return ModelFiles.of(self.store.folder, self.store.settings()).using(self._chosen_model)

    @functools.cached_property
    def _chosen_model(self) -> str | None:
        """Found once, or every reload would ask the network for it."""
        return self._config.embedding.model and str(locate(self._config.embedding.model))

    def recipe(self) -> Recipe:
        files = self.files()
        model = load_model(files, self.store)
        if files != SHIPPED and not self._config.embedding.model:
            with suppress(StreamidError):
                keep_calibration(self.store, model)
        return Recipe(model, self.store.settings().preset)

    def load(self, allow_empty: bool = False, recipe: Recipe | None = None, thorough: bool = True) -> Gallery:
        """`recipe` is for a model or preset that the folder is about to be given."""
        store, listings = self.store, self.store.listings(thorough)
        if not listings and not allow_empty:
            raise StreamidError(f"nobody is enrolled in {store.folder}. Try: streamid enroll NAME --mic")
        recipe = recipe or self.recipe()
        if not self._shelf or self._shelf.recipe.key != recipe.key:
            rows = store.index.read("select id, version, wide, telephone from embeddings where model = ?", recipe.key)
            self._shelf, self._voices = _Shelf(store.folder, recipe), {}
            self._entries = {row[0]: Entry(row[0], "", (), row[1], row[2:]) for row in rows}
        small = recipe.preset == "paper" or len(listings) <= MAX_BANK_VOICES
        known, self._entries, new = self._entries, {}, []
        voices: dict[tuple[str, str], Arrays] = {}
        for listing in list(listings.values()):
            entry, groups = known.get(listing.id), tuple(listing.groups.split("\n")) if listing.groups else ()
            if entry and entry.version == listing.version and not small:
                self._entries[listing.id] = Entry(listing.id, listing.name, groups, *entry[3:])
            elif voice := self._voices.get((listing.id, listing.version)) or self._voice(listing):
                self._entries[listing.id] = entry = recipe.entry(
                    listing.id, listing.name, groups, listing.version, voice
                )
                voices |= {(entry.id, entry.version): voice} if small else {}
                new.append(entry)
        self._voices = voices
        self.remember(new, recipe)
        if listings and not self._entries and not allow_empty:
            raise StreamidError(f"no speaker in {store.folder} can be used")
        fetch = (lambda entry: voices[entry.id, entry.version]) if small else self._shelf.fetch
        return Gallery(recipe.model, recipe.preset, self._entries.values(), fetch, own_thresholds(store, recipe.model))

    def remember(self, entries: list[Entry], recipe: Recipe) -> None:
        rows = [(entry.id, entry.version, recipe.key, *entry.sketches) for entry in entries]
        if rows:  # someone may have been removed meanwhile
            self.store.index.write(
                ("replace into embeddings select ?1, ?2, ?3, ?4, ?5 from speakers where id = ?1", rows)
            )

    def _voice(self, listing: Listing) -> Arrays | None:
        assert self._shelf
        try:
            return self._shelf.voice(listing.id, listing.version, self.store)
        except (StreamidError, OSError) as error:
            self.store.roster.report(listing.id, f"{listing.name}: {error}")
            return None


class _Shelf:
    """Reads voices for one recipe when they are wanted. Any thread may `fetch`."""

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.recipe, self._folder = recipe, folder
        self._cached = functools.lru_cache(CACHED_VOICES)(self._read)

    def voice(self, speaker_id: str, version: str, store: VoiceStore) -> Arrays | None:
        """None if the speaker has been removed or changed."""
        if voice := self._stored(speaker_id, version):
            return voice
        speaker = store.by_id(speaker_id)
        return rebuild_voice(store, speaker, self.recipe) if speaker else None

    def _stored(self, speaker_id: str, version: str) -> Arrays | None:
        return read_voice(self._folder / f"speakers/{speaker_id}/{self.recipe.file_name(version)}")

    def fetch(self, entry: Entry) -> Arrays | None:
        with suppress(OSError):  # which is not cached, so that a disk that comes back brings the voice back
            return self._cached(entry.id, entry.version)
        return None

    def _read(self, speaker_id: str, version: str) -> Arrays | None:
        if voice := self._stored(speaker_id, version):
            return voice
        store = VoiceStore(self._folder)
        try:
            voice = self.voice(speaker_id, version, store)
        except StreamidError as error:
            store.roster.report(speaker_id, str(error))
            return None
        if not voice:
            raise FileNotFoundError(speaker_id)
        return voice


def load_gallery(config: Config, allow_empty: bool = False) -> Gallery:
    return Loader(config).load(allow_empty)


def require_folder(config: Config) -> None:
    """Working with nobody enrolled must not hide a mistyped path. The default folder need not exist yet."""
    if config.models and not config.models_folder.is_dir():
        raise StreamidError(
            f"nobody is enrolled in {config.models_folder}, which does not exist. Try: streamid enroll NAME --mic"
        )


def own_thresholds(store: VoiceStore, model: Model) -> Thresholds | None:
    settings = store.settings()
    if not settings.calibration:
        return None
    if (own := read_document(path := store.folder / settings.calibration, OwnThresholds)).scores == model.scale:
        return own.thresholds
    _warn_stale(path)
    return None


def save_thresholds(store: VoiceStore, model: Model, thresholds: Thresholds) -> None:
    store.configure(calibration=msgspec.json.encode(OwnThresholds(model.scale, thresholds)))


@functools.cache
def _warn_stale(path: Path) -> None:
    log.warning(
        "The calibration in %s was fitted to other models, and is not used. Run `streamid evaluate --calibrate` again",
        path,
    )
