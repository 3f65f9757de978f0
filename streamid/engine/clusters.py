"""The voices that one stream has heard, whoever they are. Nothing here outlives the stream."""

from dataclasses import dataclass, field

import numpy as np

from streamid.audio import TICKS_PER_SECOND
from streamid.dsp.lanes import Floats
from streamid.engine.gallery import Prints
from streamid.engine.tracker import MAX_VOICES, Stretch
from streamid.engine.verdict import Opinion
from streamid.models.changes import SCORED, same_voice_ratios
from streamid.models.model import Model
from streamid.models.scoring import LINK_RATIO, tempered

RUN_PAUSE_TICKS = 3 * TICKS_PER_SECOND
MAX_PRINT_SECONDS, MAX_TRACKED_FRAMES = 40, 3000  # beyond these, older speech fades, since rooms and voices drift
# Of the same voice against a new one, for a second of speech. People who have spoken tend to speak again, and a new
# voice seldom says only a word.
JOIN_ODDS = 0.1
SPLIT_ODDS, MIN_SPLIT_SECONDS = 0.1, 1.0  # likewise within a turn, where neither a pause nor a change was noticed
LIKELY_ODDS = 6  # that a scrap of speech belongs to the turn that it broke off from
LONE_SHARE = 0.9  # of a stream's speech


@dataclass(eq=False)
class Cluster:
    number: int  # in its label
    index: int  # among the tracker's voices
    prints: Prints = field(default_factory=dict)
    seconds: float = 0.0  # of speech, in its finished turns
    turns: int = 0  # in its latest run, which a long pause ends
    end: int = 0  # of the last of them
    held: Opinion | None = None

    def turns_before(self, stretch: Stretch) -> int:
        return self.turns if stretch.start - self.end < RUN_PAUSE_TICKS else 0


def add_prints(first: Prints, second: Prints) -> Prints:
    if not second:
        return first
    return (
        first
        | second
        | {band: (first[band] + second[band]).at_most(MAX_PRINT_SECONDS) for band in first.keys() & second}
    )


class Clusters(list[Cluster]):
    def __init__(self, model: Model) -> None:
        self._model, self.numbered = model, 0

    @property
    def embedded(self) -> bool:
        return any(cluster.prints for cluster in self)

    def _link(self, stretch: Stretch, prints: Prints, voices: Floats) -> np.ndarray:
        """The log odds that some speech is each cluster's. `voices` are the tracker's, as [band, voice, ROW]."""
        band, weights = stretch.band, np.array(self._model.calibration.link)
        tracked = voices[band, [each.index for each in self]]
        ratios = same_voice_ratios(self._model.change_models[band], stretch.sums, tracked, stretch.scale)
        odds = tempered(ratios) * weights[LINK_RATIO]  # all there is, where the CPU budget paid for no embedding
        if band in prints and (known := [index for index, each in enumerate(self) if each.prints]):
            bands = [band if band in self[index].prints else min(self[index].prints) for index in known]
            theirs = [(self[index].prints[each], each) for index, each in zip(known, bands, strict=True)]
            odds[known] = self._model.link_inputs(prints[band], band, theirs, ratios[known]) @ weights
        return odds

    def match(
        self, stretch: Stretch, prints: Prints, voices: Floats, likely: Cluster | None
    ) -> tuple[Cluster | None, float]:
        """The voice that this most likely is, and the log odds of that against a new one and against the next best."""
        if not self:
            return None, np.inf
        odds = self._link(stretch, prints, voices)
        if likely:
            odds[self.index(likely)] += np.log(LIKELY_ODDS)
        *rest, best = np.argsort(odds, kind="stable")
        if odds[best] < np.log(JOIN_ODDS * max(stretch.seconds, 0.3)):
            return None, np.inf
        return self[best], float(odds[best] - odds[rest].max(initial=0))

    def lone_voice(self) -> Cluster | None:
        """The one that has done nearly all of the talking, if any has."""
        most = max(self, key=lambda cluster: cluster.seconds, default=None)
        return most if most and most.seconds >= LONE_SHARE * sum(cluster.seconds for cluster in self) else None

    def ratio(self, cluster: Cluster, earlier: Stretch | None, segment: Stretch, voices: Floats) -> float:
        """The change model's, for a segment against a voice's finished turns and the `earlier` part of this one."""
        known = voices[segment.band, cluster.index] + (earlier.sums if earlier and earlier.band == segment.band else 0)
        return float(
            same_voice_ratios(self._model.change_models[segment.band], segment.sums, known[None], segment.scale)[0]
        )

    def differs(self, cluster: Cluster, segment: Stretch, prints: Prints, ratio: float) -> bool:
        band = segment.band
        if band not in prints or band not in cluster.prints or prints[band].seconds < MIN_SPLIT_SECONDS:
            return False
        inputs = self._model.link_inputs(
            prints[band], band, [(cluster.prints[band], band)], np.full(1, ratio, np.float32)
        )
        return bool(inputs[0] @ self._model.calibration.link < np.log(SPLIT_ODDS))

    def found(self, voices: Floats) -> Cluster:
        """With no room left, it takes the place of the voice that has said least, of those not heard lately."""
        index = len(self)
        if index == MAX_VOICES:
            self.remove(least := min(self[: MAX_VOICES // 2], key=lambda cluster: cluster.seconds))
            index = least.index
        voices[:, index], self.numbered = 0, self.numbered + 1
        self.append(Cluster(self.numbered, index))
        return self[-1]

    def credit(self, cluster: Cluster, stretch: Stretch, voices: Floats) -> None:
        """A turn of theirs has ended."""
        sums = voices[stretch.band, cluster.index]
        sums += stretch.sums
        sums *= min(MAX_TRACKED_FRAMES / max(sums[SCORED], 1), 1)
        cluster.turns = cluster.turns_before(stretch) + 1
        cluster.seconds, cluster.end = cluster.seconds + stretch.seconds, stretch.end
        self.remove(cluster)
        self.append(cluster)
