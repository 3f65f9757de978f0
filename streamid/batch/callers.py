"""Groups the voices of an archive by person: average linkage, tried only between nearest neighbours."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from streamid.batch.neighbours import nearest, unit
from streamid.batch.similarity import Similarity
from streamid.batch.voices import Voice
from streamid.dsp.presets import TELEPHONE, WIDE
from streamid.models.model import Model

NEIGHBOURS = 8
ROUNDS = 5  # each searches again with the groups' mean embeddings, which finds what single recordings miss
SAMPLE = 6  # of a group's voices, that stand for it

Group = tuple[int, ...]  # of voices


class Appearance(msgspec.Struct, omit_defaults=True):
    file: str
    stream: str
    label: str
    seconds: float  # of speech
    score: float | None  # against the caller's other recordings
    tags: dict[str, str] | None = None


class Caller(msgspec.Struct):
    caller: int
    speaker: str | None  # if most of the voices are named as one who is enrolled
    recordings: int
    appearances: list[Appearance]


def find_callers(voices: Sequence[Voice], model: Model, stranger_rate: float) -> list[Caller]:
    """Those in the most recordings come first. About `stranger_rate` of the callers are put with someone else."""
    band = WIDE if all(WIDE in voice.sides for voice in voices) else TELEPHONE
    if not (voices := [voice for voice in voices if band in voice.sides]):
        return []
    linker = _Linker(voices, Similarity(voices, band, model))
    groups: list[Group] = [(voice,) for voice in range(len(voices))]
    for _ in range(ROUNDS):
        # Each other person is a chance of a false match, so a larger archive takes a higher score.
        others = max(min(len(groups), linker.similarity.people) - 1, 1)
        before, groups = (
            len(groups),
            linker.merged(groups, model.calibration.thresholds.threshold(others, stranger_rate)),
        )
        if len(groups) == before:
            break
    callers = sorted((linker.describe(group) for group in sorted(groups)), key=lambda caller: -caller.recordings)
    return [msgspec.structs.replace(caller, caller=number) for number, caller in enumerate(callers, 1)]


class _Linker:
    def __init__(self, voices: Sequence[Voice], similarity: Similarity) -> None:
        self._voices, self.similarity = voices, similarity
        self._recordings = np.unique([voice.recording for voice in voices], return_inverse=True)[1]
        self._known: dict[tuple[Group, Group], float] = {}

    def merged(self, groups: list[Group], threshold: float) -> list[Group]:
        """The likest are joined first. A group that has grown since is scored again, so that no chain forms."""
        means = unit(np.array([self.similarity.embeddings[[*group]].sum(axis=0) for group in groups]))
        links = [
            (score, one, other)
            for one, others in enumerate(nearest(means, NEIGHBOURS))
            for other, score in zip(others, self._scores(groups[one], [groups[each] for each in others]), strict=True)
            if score >= threshold
        ]
        homes = [list(group) for group in groups]  # groups that have been joined share a list
        places = {voice: place for place, group in enumerate(groups) for voice in group}
        for _, one, other in sorted(links, reverse=True):
            small, large = sorted((homes[one], homes[other]), key=len)
            if small is not large and self._scores(small, [large])[0] >= threshold:
                large += small
                for voice in small:
                    homes[places[voice]] = large
        return [tuple(sorted(home)) for home in {id(home): home for home in homes}.values()]

    def describe(self, group: Group) -> Caller:
        appearances = []
        for number in group:
            voice, (score,) = self._voices[number], self._scores([number], [group])
            rounded = round(score, 2) if np.isfinite(score) else None
            appearances.append(Appearance(voice.file, voice.stream, voice.label, voice.seconds, rounded, voice.tags))
        ((speaker, count),) = Counter(self._voices[number].speaker for number in group).most_common(1)
        recordings = len(set(self._recordings[[*group]]))
        return Caller(0, speaker if 2 * count > len(group) else None, recordings, appearances)

    def _scores(self, group: Sequence[int], others: Sequence[Sequence[int]]) -> list[float]:
        """The mean score between its voices and each other group's.

        Two voices of one recording say nothing: they are alike because they share a line and a room.
        """
        own, samples = _sample(group), [_sample(other) for other in others]
        if new := [sample for sample in samples if (own, sample) not in self._known]:
            theirs = [voice for sample in new for voice in sample]
            apart = self._recordings[[*own], None] != self._recordings[theirs]
            scores = apart * np.array([self.similarity(voice, theirs) for voice in own]) if apart.any() else apart
            starts = np.cumsum([0, *map(len, new)])[:-1]
            totals, counts = (np.add.reduceat(each.sum(axis=0), starts).tolist() for each in (scores, apart))
            for sample, total, count in zip(new, totals, counts, strict=True):
                self._known[own, sample] = total / count if count else -np.inf
        return [self._known[own, sample] for sample in samples]


def _sample(group: Sequence[int]) -> Group:
    count = min(len(group), SAMPLE)
    return tuple(group[index * len(group) // count] for index in range(count))
