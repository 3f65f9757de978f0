"""Finds a model's files, and its calibration: shipped, kept in the folder, cached for the user, or fitted now."""

import functools
import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from streamid.errors import StreamidError
from streamid.models.arrays import ArrayFile
from streamid.models.calibration import Calibration
from streamid.models.embedder import Embedder
from streamid.models.model import Model
from streamid.models.voiceprint import Extractor
from streamid.voices import disk
from streamid.voices.profile import FolderSettings
from streamid.voices.store import VoiceStore

log = logging.getLogger(__name__)

DATA = Path(__file__).parents[1] / "data"
CALIBRATION_FILE, COHORT_FILE = "calibration.json", "cohort.npz"
HUB_PREFIX = "hf:"
LARGE = "hf:csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
LARGE_MEGABYTES = 28
CHECKSUMS = {LARGE: "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"}


class ModelFiles(NamedTuple):
    """Named as the folder's settings are."""

    embedding: Path
    background: Path
    vad: Path

    @classmethod
    def inside(cls, folder: Path) -> ModelFiles:
        """As `streamid train` leaves them."""
        return cls(folder / "embedder.onnx", folder / "ubm.npz", folder / "vad.npz")

    @classmethod
    def of(cls, folder: Path, settings: FolderSettings) -> ModelFiles:
        return SHIPPED._replace(**{name: folder / file for name in cls._fields if (file := getattr(settings, name))})

    def using(self, source: str | None) -> ModelFiles:
        """With another embedder, or with all that is in a folder from `streamid train`."""
        if not source:
            return self
        path = locate(source)
        return self.inside(path) if path.is_dir() else self._replace(embedding=path)


SHIPPED = ModelFiles.inside(DATA)


def locate(source: str) -> Path:
    return download(source) if source.startswith(HUB_PREFIX) else Path(source).expanduser()


def download(source: str) -> Path:
    """From Hugging Face, as hf:OWNER/REPOSITORY/FILE."""
    from huggingface_hub import hf_hub_download

    if len(parts := source.removeprefix(HUB_PREFIX).split("/", 2)) < 3:
        raise StreamidError(f"{source}: expected hf:OWNER/REPOSITORY/FILE")
    try:
        path = Path(hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # the client's failures share no base class
        raise StreamidError(f"{source} could not be downloaded: {error}") from None
    if (found := hashlib.sha256(path.read_bytes()).hexdigest()) != CHECKSUMS.get(source, found):
        raise StreamidError(f"{source} is not the file that streamid was measured with: its SHA-256 is {found}")
    return path


def load_extractor(files: ModelFiles) -> Extractor:
    try:
        return _extractor(files, tuple((each.st_ino, each.st_size, each.st_mtime_ns) for each in map(Path.stat, files)))
    except OSError as error:
        raise StreamidError(
            f"{error.filename}: {error.strerror}; give an ONNX file, or hf:OWNER/REPOSITORY/FILE"
        ) from None


@functools.lru_cache(4)
def _extractor(files: ModelFiles, _stamps: object) -> Extractor:
    embedder = Embedder(files.embedding.read_bytes(), str(files.embedding))
    try:
        return Extractor(embedder, files.background.read_bytes(), files.vad.read_bytes())
    except ValueError as error:
        raise _damaged(files, error) from None


def _damaged(files: ModelFiles, error: ValueError) -> StreamidError:
    return StreamidError(f"{files.background} or {files.vad} is damaged ({error}); restore it, or train it again")


def load_model(files: ModelFiles, store: VoiceStore | None = None) -> Model:
    extractor = load_extractor(files)
    name, cache = f"fitted-{extractor.digest}.json", platformdirs.user_cache_path("streamid")
    kept = [store.folder / name] if store else []
    for path in (files.embedding.with_name(CALIBRATION_FILE), *kept, cache / name, DATA / CALIBRATION_FILE):
        with suppress(OSError, StreamidError):
            if (model := _model(extractor, path, path.stat().st_mtime_ns)).calibration.model == extractor.digest:
                return model
    try:  # arrays are read when they are wanted, and damage is one way for a model to have no calibration
        dict(ArrayFile(files.background.read_bytes()))
        extractor.frontend()
    except ValueError as error:
        raise _damaged(files, error) from None
    calibration = _calibrate(extractor)
    with suppress(OSError):  # then it is only fitted again
        cache.mkdir(0o700, parents=True, exist_ok=True)
        disk.replace(cache / name, calibration.encode())
    return Model(extractor, calibration)


def is_built_in(model: Model) -> bool:
    return model.extractor.embedder.label == str(SHIPPED.embedding)


def keep_calibration(store: VoiceStore, model: Model) -> None:
    """So that the folder needs no calibrating on another machine, or under another user."""
    if not (path := store.folder / f"fitted-{model.extractor.digest}.json").exists():
        with store.locked():
            store.save_file(path, model.calibration.encode(), replaces="fitted-*.json")


def switch_model(store: VoiceStore, files: ModelFiles, model: Model) -> None:
    """Make these the folder's own. Its voices are derived again on next use."""
    if files != SHIPPED:
        keep_calibration(store, model)
    pairs = zip(ModelFiles._fields, files, SHIPPED, strict=True)
    store.configure(**{name: None if path == shipped else path.read_bytes() for name, path, shipped in pairs})
    for path in store.folder.glob("fitted-*.json") if files == SHIPPED else ():
        path.unlink(missing_ok=True)


@functools.lru_cache(8)
def _model(extractor: Extractor, path: Path, _stamp: int) -> Model:
    return Model(extractor, Calibration.decode(path.read_bytes(), path))


def _calibrate(extractor: Extractor) -> Calibration:
    from streamid.calibrating.calibrate import calibrate
    from streamid.calibrating.cohort import Cohort
    from streamid.progress import progress_bar

    log.info("Calibrating this model on the shipped cohort. That happens once, and takes a few minutes.")
    with progress_bar("Calibrating") as advance:
        cohort = Cohort.decode((DATA / COHORT_FILE).read_bytes())
        return calibrate(extractor, cohort, {"data": "the shipped cohort"}, advance)
