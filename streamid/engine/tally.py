"""The paper's three rules: log-product accumulators, vote counters and the top-N recount.

Sums and votes change as a frame enters and leaves its stream's window. What leaves is added to the stream's past,
so that whole-stream totals take no more memory than the window.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamid.dsp.lanes import WIDTH, Floats, Ints, first_equal, largest, load, maximum, padded, prefetch, splat, store
from streamid.dsp.slots import Slots
from streamid.jit import inlined, kernel

PRODUCT, VOTE, COMBO = range(3)
NOBODY = -1
NO_SCORE = -1e30
PLACES = 3  # a recount reads a frame's scores only if none of its so many best is among the N

_COUNTS = np.dtype([("entered", "i8"), ("left", "i8"), ("recounted", "i8")])  # frames since the stream opened
_LOOKAHEAD = 8  # frames. With thousands of streams, none is still in the cache when its turn comes
_LINE = 64  # bytes


class Windows(NamedTuple):
    counts: np.ndarray
    ends: Ints  # [slot, frame], a ring
    places: NDArray[np.int32]  # the same ring, with each frame's PLACES best speakers, the winner first
    scores: Floats  # [slot, frame, padded speaker], likewise
    sums: NDArray[np.float64]  # [slot, speaker]; adding and removing float32 scores leaves these no drift to speak of
    votes: Ints
    past_sums: NDArray[np.float64]
    past_votes: Ints
    past_combo: Ints  # of the frames that have been recounted


Work = tuple[Floats, np.ndarray, Ints]  # for a recount: a bar and a sum for each speaker, and a list of frames


class Tally(Slots[Windows]):
    def __init__(self, speakers: int, window_ticks: int, capacity: int, combo_n: int) -> None:
        """`capacity` is the most frames that a window can hold."""
        self._window_ticks, self._combo_n = window_ticks, min(combo_n, speakers)
        sums, past_sums = np.zeros((2, 1, speakers))
        votes, past_votes, past_combo = np.zeros((3, 1, speakers), np.int64)
        ends, places = np.zeros((1, capacity), np.int64), np.zeros((1, capacity, PLACES), np.int32)
        ring = ends, places, np.zeros((1, capacity, padded(speakers)), np.float32)
        self._work = np.full(padded(speakers), NO_SCORE, np.float32), np.empty(speakers), np.empty(capacity, np.int64)
        self._no_bars = np.where(np.arange(padded(speakers)) < speakers, 0, NO_SCORE).astype(np.float32)
        super().__init__(Windows(np.zeros(1, _COUNTS), *ring, sums, votes, past_sums, past_votes, past_combo))

    def update(self, frames: np.ndarray, scores: Floats, marks: np.ndarray) -> Ints:
        """Take in the scored frames. Returns the window's leaders at each mark, as [mark, rule]."""
        if not self._combo_n:
            return np.full((len(marks), 3), NOBODY)
        return _update(self.arrays, frames, scores, marks, self._window_ticks, self._combo_n, self._no_bars, self._work)

    def whole(self, slots: list[int]) -> Ints:
        """The leaders over whole streams, as [stream, rule]."""
        leaders = np.full((len(slots), 3), NOBODY)
        for row, slot in enumerate(slots):
            if (table := self.standings(slot, whole=True)).any():
                _lead(table, leaders[row])
        return leaders

    def carry_over(self, old: Tally, slots: list[int], sources: Ints) -> None:
        """Go on from another tally, in which each speaker had the column in `sources`, or none."""
        self.arrays.counts[slots], self.arrays.ends[slots] = old.arrays.counts[slots], old.arrays.ends[slots]
        none = np.zeros((0, len(sources)), np.float32)
        _rearrange(self.arrays, old.arrays, np.array(slots), np.ascontiguousarray(sources), none, self._no_bars)

    def replace(self, slot: int, columns: Ints, latest: Floats) -> None:
        """Give some columns to newcomers, who come last on all but the `latest` frames' scores, as [frame, column]."""
        sources = np.arange(self.arrays.sums.shape[1])
        sources[columns] = NOBODY
        _rearrange(self.arrays, self.arrays, np.array([slot]), sources, np.ascontiguousarray(latest), self._no_bars)

    def standings(self, slot: int, whole: bool = False) -> NDArray[np.float64]:
        """[rule, speaker] over the window or the whole stream: mean log-likelihood, and shares of the votes.

        All zeros if there are no frames.
        """
        out = np.empty((3, self.arrays.sums.shape[1]))
        frames = _standings(self.arrays, slot, whole, self._combo_n, out, self._work) if out.size else 0
        return out / frames if frames else np.zeros_like(out)


@inlined
def _move(before: np.ndarray, sources: Ints, after: np.ndarray) -> float:
    """Returns the least of those who stay, or zero if none does."""
    least = np.inf
    for speaker in range(len(sources)):
        if sources[speaker] != NOBODY:
            after[speaker] = before[sources[speaker]]
            least = min(least, after[speaker])
    return least if least < np.inf else 0.0


@kernel
def _rearrange(new: Windows, old: Windows, slots: Ints, sources: Ints, latest: Floats, no_bars: Floats) -> None:
    for slot in slots:
        counts, sums, votes = new.counts[slot], new.sums[slot], new.votes[slot]
        least = _move(old.past_sums[slot], sources, new.past_sums[slot])
        for speaker in range(len(sources)):
            source, sums[speaker], votes[speaker] = sources[speaker], 0.0, 0
            new.past_votes[slot, speaker] = old.past_votes[slot, source] * (source != NOBODY)
            new.past_combo[slot, speaker] = old.past_combo[slot, source] * (source != NOBODY)
            if source == NOBODY:
                new.past_sums[slot, speaker] = least
        for frame in range(counts["left"], counts["entered"]):
            at, known = frame % new.ends.shape[1], frame - counts["entered"] + len(latest)
            scores = new.scores[slot, at]
            least = _move(old.scores[slot, at], sources, scores)
            for speaker in range(len(sources)):
                if sources[speaker] == NOBODY:
                    scores[speaker] = latest[known, speaker] if known >= 0 else least - 1
                sums[speaker] += scores[speaker]
            votes[_rank(scores, no_bars, new.places[slot, at])] += 1


@inlined
def _winner(scores: Floats, bars: Floats) -> int:
    """The first speaker with the best score. A bar of NO_SCORE leaves a speaker out."""
    best = splat(-np.inf)
    for at in range(0, len(scores), WIDTH):
        best = maximum(best, load(scores, at) + load(bars, at))
    top = largest(best)
    for at in range(0, len(scores), WIDTH):
        lane = first_equal(load(scores, at) + load(bars, at), top)
        if lane < WIDTH:
            return at + lane
    return 0


@inlined
def _rank(scores: Floats, no_bars: Floats, places: np.ndarray) -> int:
    """Returns the winner. With fewer speakers than places, it takes the last ones too."""
    for place in range(PLACES):
        best = _winner(scores, no_bars)
        places[place] = places[0] if no_bars[best] else best
        no_bars[places[place]] = NO_SCORE
    for place in range(PLACES):
        no_bars[places[place]] = 0
    return places[0]


@inlined
def _nth_largest(values: np.ndarray, n: int) -> float:
    """Hoare's selection. Reorders `values`."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[n - 1], low, high
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < n - 1:
            low = i
        if n - 1 < i:
            high = j
    return values[n - 1]


@inlined
def _prefetch_row(array: np.ndarray, row: int) -> None:
    """Counting rows through all axes but the last."""
    for at in range(row * array.shape[-1], (row + 1) * array.shape[-1], _LINE // array.itemsize):
        prefetch(array, at)


@kernel
def _recount(places: np.ndarray, scores: Floats, first: int, last: int, n: int, out: np.ndarray, work: Work) -> None:
    """Frames first..last of a ring vote again among the n best of out[PRODUCT], into out[COMBO]."""
    (bars, ranked, outvoted), sums, combo = work, out[PRODUCT], out[COMBO]
    for speaker in range(len(sums)):
        ranked[speaker] = sums[speaker]
    cutoff, tied_places = _nth_largest(ranked, n), n
    for speaker in range(len(sums)):
        tied_places -= sums[speaker] > cutoff
    for speaker in range(len(sums)):
        tied = (sums[speaker] == cutoff) & (tied_places > 0)
        tied_places -= tied
        stays = tied | (sums[speaker] > cutoff)
        bars[speaker], combo[speaker] = NO_SCORE * (1 - stays), 0
    at, count = first % len(places), 0
    for _ in range(last - first):  # without a branch, which would be unpredictable
        choice = places[at, PLACES - 1]
        for place in range(PLACES - 2, -1, -1):
            choice = places[at, place] if bars[places[at, place]] == 0 else choice
        combo[choice] += bars[choice] == 0
        outvoted[count] = at
        count += bars[choice] != 0
        at = at + 1 if at + 1 < len(places) else 0
    for index in range(count):
        _prefetch_row(scores, outvoted[index])
    for index in range(count):
        combo[_winner(scores[outvoted[index]], bars)] += 1


@inlined
def _stand(windows: Windows, slot: int, whole: bool, n: int, out: np.ndarray, work: Work) -> int:
    """Write each rule's totals, and return how many frames they cover."""
    counts = windows.counts[slot]
    for speaker in range(out.shape[1]):
        out[PRODUCT, speaker] = windows.sums[slot, speaker] + (windows.past_sums[slot, speaker] if whole else 0.0)
        out[VOTE, speaker] = windows.votes[slot, speaker] + (windows.past_votes[slot, speaker] if whole else 0)
    first = counts["recounted"] if whole else counts["left"]
    _recount(windows.places[slot], windows.scores[slot], first, counts["entered"], n, out, work)
    if not whole:
        return counts["entered"] - counts["left"]
    for speaker in range(out.shape[1]):
        out[COMBO, speaker] += windows.past_combo[slot, speaker]
    return counts["entered"]


@kernel
def _standings(windows: Windows, slot: int, whole: bool, n: int, out: np.ndarray, work: Work) -> int:
    return _stand(windows, slot, whole, n, out, work)


@inlined
def _expire(windows: Windows, slot: int, until: int, n: int, totals: np.ndarray, work: Work) -> None:
    """Move the frames that end at or before `until` to the past, and one more if the ring is full."""
    counts, capacity = windows.counts[slot], windows.ends.shape[1]
    while counts["left"] < counts["entered"]:
        at = counts["left"] % capacity
        if windows.ends[slot, at] > until and counts["entered"] - counts["left"] < capacity:
            return
        if counts["recounted"] == counts["left"]:  # its scores are about to go: the whole window votes now
            _stand(windows, slot, True, n, totals, work)
            for speaker in range(totals.shape[1]):
                windows.past_combo[slot, speaker] = totals[COMBO, speaker]
            counts["recounted"] = counts["entered"]
        scores, sums, past_sums = windows.scores[slot, at], windows.sums[slot], windows.past_sums[slot]
        for speaker in range(len(sums)):
            sums[speaker] -= scores[speaker]
            past_sums[speaker] += scores[speaker]
        windows.votes[slot, windows.places[slot, at, 0]] -= 1
        windows.past_votes[slot, windows.places[slot, at, 0]] += 1
        counts["left"] += 1


@inlined
def _enter(windows: Windows, slot: int, end: int, scores: Floats, no_bars: Floats) -> None:
    counts, sums = windows.counts[slot], windows.sums[slot]
    at = counts["entered"] % windows.ends.shape[1]
    kept = windows.scores[slot, at]
    for start in range(0, len(kept), WIDTH):
        store(kept, start, load(scores, start))
    for speaker in range(len(sums)):
        sums[speaker] += scores[speaker]
    windows.ends[slot, at] = end
    windows.votes[slot, _rank(scores[: len(kept)], no_bars, windows.places[slot, at])] += 1
    counts["entered"] += 1


@inlined
def _prepare(windows: Windows, slot: int, later: int) -> None:
    """Prefetch for a stream's next frame, or for one so many frames later."""
    counts, capacity = windows.counts[slot], windows.ends.shape[1]
    for frame in (counts["left"], counts["entered"]):
        at = slot * capacity + (frame + later) % capacity
        _prefetch_row(windows.scores, at)
        prefetch(windows.ends, at)
        prefetch(windows.places, at * PLACES)
    if not later:
        for sums in (windows.sums, windows.past_sums):
            _prefetch_row(sums, slot)
        for votes in (windows.votes, windows.past_votes):
            _prefetch_row(votes, slot)


@kernel
def _lead(totals: np.ndarray, leaders: Ints) -> None:
    """Product breaks ties."""
    for rule in range(3):
        best = 0
        for speaker in range(1, totals.shape[1]):
            lead = totals[rule, speaker] - totals[rule, best]
            if lead > 0 or (lead == 0 and totals[PRODUCT, speaker] > totals[PRODUCT, best]):
                best = speaker
        leaders[rule] = best


@kernel
def _update(
    windows: Windows,
    frames: np.ndarray,
    scores: Floats,
    marks: np.ndarray,
    span: int,
    n: int,
    no_bars: Floats,
    work: Work,
) -> Ints:
    leaders, totals = np.full((len(marks), 3), NOBODY), np.empty((3, windows.sums.shape[1]))
    row = mark = later = 0
    while row < len(frames) or mark < len(marks):
        deciding = mark < len(marks) and marks[mark]["frames_before"] == row
        if deciding:
            places = windows.places[marks[min(mark + 1, len(marks) - 1)]["slot"]]
            for at in range(0, places.size, _LINE // places.itemsize):
                prefetch(places, at)
        elif row + _LOOKAHEAD < len(frames):
            ahead = row + _LOOKAHEAD
            later = later + 1 if frames[ahead]["slot"] == frames[ahead - 1]["slot"] else 0
            if later < _LOOKAHEAD:  # further into one stream, the CPU has seen the pattern
                _prepare(windows, frames[ahead]["slot"], later)
        if deciding or frames[row]["scored"]:
            slot = marks[mark]["slot"] if deciding else frames[row]["slot"]
            position = marks[mark]["position"] if deciding else frames[row]["end"]
            _expire(windows, slot, position - span, n, totals, work)
            if not deciding:
                _enter(windows, slot, position, scores[row], no_bars)
            elif _stand(windows, slot, False, n, totals, work):
                _lead(totals, leaders[mark])
        mark += deciding
        row += not deciding
    return leaders
