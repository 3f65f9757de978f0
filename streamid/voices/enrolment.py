"""Adds recordings to a models folder. It refuses audio that would put two people under one name."""

import shlex
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from streamid.engine.gallery import Entry, Gallery
from streamid.engine.summary import Person, gather_people, pool
from streamid.errors import AudioError
from streamid.models.arrays import Arrays, write_arrays
from streamid.names import clean_name
from streamid.voices.derived import Recipe, stored_recordings
from streamid.voices.inspection import Content, Inspector
from streamid.voices.loading import Loader
from streamid.voices.profile import Profile, Speaker, StoredRecording
from streamid.voices.recording import Recording
from streamid.voices.upkeep import check_size, clean_groups

GOOD_SPEECH_SECONDS = 20.0
CLIPPED_SHARE = 0.002
OTHER_SECONDS, OTHER_SHARE = 3.0, 0.2  # of a recording's speech: less of another voice does little harm
# Audio is someone else's if it is no more like the speaker than this share of strangers are. The same person on
# another day is rarely that unlike, and more rarely still within one recording.
STRANGERS_AS_ALIKE, STRANGERS_AS_ALIKE_WITHIN = 0.4, 0.55
# A short clip of the same person is often that unlike, so the share rises as its seconds of speech fall.
SHORT_SECONDS, SURE_SECONDS, STRANGERS_AS_ALIKE_IF_SHORT = 3.0, 6.0, 0.75
TWIN_RATE = 0.3  # of strangers, who are as like someone enrolled as it takes for a warning


class OtherPerson(AudioError):
    """The audio seems to hold someone else. Forcing stores it all the same."""

    def __init__(self, finding: str, remedy: str) -> None:
        super().__init__(finding, remedy)
        self.finding, self._remedy = finding, remedy

    def __str__(self) -> str:
        return f"{self.finding}. {self._remedy}; or insist with --force"


@dataclass(frozen=True)
class Enrolment:
    """`added` counts recordings, and `speech_seconds` covers all of the speaker's."""

    name: str
    added: int
    speech_seconds: float
    warnings: tuple[str, ...]


class Enroller:
    def __init__(self, loader: Loader, recipe: Recipe | None = None) -> None:
        """`recipe` is for a model or preset that the folder is about to be given."""
        self._loader, self._store, self.recipe = loader, loader.store, recipe or loader.recipe()
        self._inspector = Inspector(self.recipe.model)
        self._contents: WeakKeyDictionary[Recording, Content] = WeakKeyDictionary()
        # Everyone else: the gallery at some revision, and those enrolled from here since, so that it is loaded once.
        self._gallery: Gallery | None = None
        self._added: dict[Entry, Arrays] = {}
        self._revision: Hashable = None

    def inspect(self, recording: Recording) -> Content:
        """Raises AudioError if the recording is of no use."""
        if recording not in self._contents:
            self._contents[recording] = self._inspector.inspect(recording)
        return self._contents[recording]

    def enrol(
        self, name: str, recordings: Sequence[Recording], force: bool = False, groups: Iterable[str] = ()
    ) -> Enrolment:
        """All the recordings are added or, with an error, none."""
        name, groups = clean_name(name), clean_groups(groups)
        if not recordings:
            raise AudioError(f"{name}: no usable audio to enrol from")
        offered = {recording.digest: (recording, self.inspect(recording)) for recording in recordings}
        galleries = self._galleries()
        if not self._store.find(name):
            self._store.check_new_name(name)
            check_size(Profile(name, tuple(_listed("new", *pair) for pair in offered.values())))
        if not force:
            self.refuse_others(name, [recording for recording, _ in offered.values()])
        warnings = [
            f"{recording.label} is clipped ({content.clipped_share:.1%} of samples); lower the gain"
            for recording, content in offered.values()
            if content.clipped_share > CLIPPED_SHARE
        ]
        with self._store.locked():
            current = self._store.roster.unchanged_since(self._revision)
            profile, added = self._save(name, self._store.find(name), offered.values(), groups, warnings)
        self._revision = self._store.revision() if current else None
        if profile.speech_seconds < GOOD_SPEECH_SECONDS:
            warnings.append(
                f"{name} has only {profile.speech_seconds:.0f} s of speech; "
                f"enrol more, to reach {GOOD_SPEECH_SECONDS:g} s"
            )
        if profile.telephone_only:
            warnings.append(
                f"{name}'s audio is telephone-band. That suits calls; for a microphone, add a wideband recording"
            )
        if added and (
            twin := self._most_alike(name, [content.people[0] for _, content in offered.values()], galleries)
        ):
            merge = shlex.join(["streamid", "speakers", "merge", name, twin])
            warnings.append(
                f"{name} sounds very like {twin}, so neither may be named reliably. If they are one person: {merge}"
            )
        return Enrolment(name, added, profile.speech_seconds, tuple(warnings))

    def _save(
        self,
        name: str,
        known: Speaker | None,
        offered: Iterable[tuple[Recording, Content]],
        groups: tuple[str, ...],
        warnings: list[str],
    ) -> tuple[Profile, int]:
        entries, kept = (list(known.profile.recordings), stored_recordings(known)) if known else ([], [])
        files = {}
        for recording, content in offered:
            if any(recording.digest == other.digest for other in kept):
                warnings.append(f"{recording.label} is already enrolled for {name}")
                continue
            file, files[file] = recording.encode()
            entries.append(_listed(file, recording, content))
            kept.append(recording)
        profile, added = (
            Profile(name, tuple(entries), clean_groups(groups + (known.profile.groups if known else ()))),
            len(files),
        )
        check_size(profile)
        if added:
            voice = self.recipe.build([each.block for each in kept], profile.telephone_bands)
            files[self.recipe.file_name(profile.version)] = write_arrays(voice)
            entry = self.recipe.entry(
                self._store.save_speaker(profile, files, known), name, profile.groups, profile.version, voice
            )
            self._loader.remember([entry], self.recipe)
            self._added = {other: each for other, each in self._added.items() if other.name != name} | {entry: voice}
        elif known and profile != known.profile:
            self._store.save_speaker(profile, {}, known)
        return profile, added

    def _galleries(self) -> list[Gallery]:
        """The newer comes first."""
        if (
            self._gallery is None
            or self._revision != self._store.revision()
            or len(self._added) > len(self._gallery) // 4 + 64
        ):
            self._gallery, self._added = self._loader.load(True, self.recipe, thorough=False), {}
            self._revision = self._store.revision()
        return [Gallery(self.recipe.model, "default", self._added, self._added.get), self._gallery]

    def refuse_others(self, name: str, recordings: Sequence[Recording]) -> None:
        """Raises OtherPerson if they seem to hold several people, or someone other than this speaker."""
        judge, people = self._inspector.judge, []
        for number, recording in enumerate(recordings):
            content = self.inspect(recording)
            main, *others = gather_people(content.people, judge, STRANGERS_AS_ALIKE_WITHIN)
            if sum(other.seconds for other in others) >= max(OTHER_SECONDS, OTHER_SHARE * content.speech_seconds):
                raise OtherPerson(
                    f"{recording.label} seems to hold {1 + len(others)} people, so nothing was stored",
                    f"Pick {name} with --channel N, --range START-END, or --label and a label from "
                    "`streamid identify --timeline`",
                )
            people.append(main._replace(labels=(number,)))
        groups = gather_people(people, judge, STRANGERS_AS_ALIKE)
        suspects = [each for each in groups[1:] if each.seconds >= SURE_SECONDS]
        if gallery := next((each for each in self._galleries() if name in each.rows), None):
            # Among many short clips, one odd one is to be expected.
            least = min(SURE_SECONDS, OTHER_SHARE * sum(each.seconds for each in groups))
            suspects = [each for each in groups if each.seconds >= least and _is_unlike(gallery, each, name)]
        if suspects:
            raise OtherPerson(
                f"{recordings[suspects[0].labels[0]].label} sounds like a different person from the rest of "
                f"{name}'s audio, so nothing was stored",
                f"Pick {name} with --channel, --range or --label",
            )

    def _most_alike(self, name: str, people: list[Person], galleries: list[Gallery]) -> str | None:
        person, voices = pool(people, self._inspector.judge), sum(map(len, galleries))
        scores = {
            other: score
            for each in reversed(galleries)
            for other, score in _scores(each, person).items()
            if other != name
        }
        if scores and max(scores.values()) >= galleries[-1].thresholds.threshold(voices, TWIN_RATE):
            return max(scores, key=scores.__getitem__)
        return None


def _listed(file: str, recording: Recording, content: Content) -> StoredRecording:
    return StoredRecording(file, recording.seconds, content.speech_seconds, content.telephone_band)


def _is_unlike(gallery: Gallery, person: Person, name: str) -> bool:
    share = np.interp(person.seconds, (SHORT_SECONDS, SURE_SECONDS), (STRANGERS_AS_ALIKE_IF_SHORT, STRANGERS_AS_ALIKE))
    bar = gallery.thresholds.alone.quantile(float(share))
    return -np.inf < _scores(gallery, person, name).get(name, bar) < bar


def _scores(gallery: Gallery, person: Person, name: str | None = None) -> dict[str, float]:
    """Of one voice, with no allowance for peers, or of the nearest."""
    if not (len(gallery) and (probes := gallery.probes(person.evidence.pooled, person.evidence.band))):
        return {}
    rows = gallery.shortlist(probes) if name is None else gallery.rows_of([name])
    return dict(
        zip(gallery.name_array[rows], gallery.score(probes, rows, with_peers=name is None).tolist(), strict=True)
    )
