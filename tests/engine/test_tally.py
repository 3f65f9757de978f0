"""The running counters against a recount of every frame."""

import itertools

import numpy as np
import pytest

from streamid.dsp.framing import FRAME, MARK
from streamid.dsp.lanes import padded
from streamid.engine.tally import COMBO, NOBODY, PRODUCT, VOTE, Tally

HOP, WINDOW_FRAMES = 100, 20
SPAN = HOP * WINDOW_FRAMES


def new_tally(speakers, n, slots=1):
    tally = Tally(speakers, SPAN, WINDOW_FRAMES + 2, n)
    tally.open(list(range(slots)))
    return tally


def feed(tally, steps, speakers):
    """A step is (slot, position, scores): a frame or, with None for scores, a decision. Returns the leaders."""
    rows = [step for step in steps if step[2] is not None]
    frames = np.zeros(2 * len(rows), FRAME)  # every other frame is not to be scored
    scores = np.full((len(frames), padded(speakers) + 16), 1e6, np.float32)  # neither it nor padding may win
    for row, (slot, position, values) in enumerate(rows):
        frames[["slot", "end", "scored"]][2 * row] = slot, position, True
        scores[2 * row, :speakers] = values
    before = np.cumsum([2 * (step[2] is not None) for step in steps])
    marks = [(*step[:2], count) for step, count in zip(steps, before, strict=True) if step[2] is None]
    return tally.update(frames, scores, np.array(marks, MARK))


def combo_votes(scores, sums, n):
    finalists = np.sort(np.argsort(-sums, kind="stable")[:n])
    return np.bincount(finalists[scores[:, finalists].argmax(axis=1)], minlength=len(sums))


def recount(scores, n):
    sums = scores.sum(axis=0)
    return np.array([sums, np.bincount(scores.argmax(axis=1), minlength=len(sums)), combo_votes(scores, sums, n)])


def recount_whole(ends, scores, n):
    """Each window's frames vote among product's n best so far."""
    table, first = recount(scores, n), 0
    table[COMBO] = 0
    while first < len(ends):
        last = np.searchsorted(ends, ends[first] + SPAN)
        table[COMBO] += combo_votes(scores[first:last], scores[:last].sum(axis=0), n)
        first = last
    return table


def leaders_of(table):
    return [max(range(table.shape[1]), key=lambda i: (row[i], table[PRODUCT, i], -i)) for row in table]


def random_steps(rng, speakers, slots, ties):
    positions, steps = [0] * slots, []
    for slot in rng.integers(slots, size=600).tolist():
        positions[slot] += HOP * int(rng.choice([1, 2, 15, 45], p=[0.9, 0.07, 0.02, 0.01]))
        scores = rng.integers(-3, 1, speakers) if ties else rng.normal(-40, 10, speakers)
        steps.append((slot, positions[slot], None if rng.random() < 0.15 else scores.astype(np.float32)))
    return steps


def frames_of(steps, slot, speakers, after=-1):
    kept = [step for step in steps if step[0] == slot and step[2] is not None and step[1] > after]
    return np.array([step[1] for step in kept]), np.array([step[2] for step in kept], float).reshape(-1, speakers)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("speakers", [1, 2, 3, 7, 8, 9, 15, 16, 17, 48])
def test_window_and_whole_stream_match_a_recount(speakers, ties):
    rng = np.random.default_rng(speakers)
    for n in {1, 2, max(speakers // 2, 1), speakers, speakers + 3}:
        tally, steps = new_tally(speakers, n, slots=3), random_steps(rng, speakers, 3, ties)
        cuts = [0, *np.sort(rng.integers(len(steps), size=8)), len(steps)]
        leaders = [row for a, b in itertools.pairwise(cuts) for row in feed(tally, steps[a:b], speakers).tolist()]
        expected = []
        for index, (slot, position, values) in enumerate(steps):
            if values is None:
                _, scores = frames_of(steps[:index], slot, speakers, position - SPAN)
                expected.append(leaders_of(recount(scores, n)) if len(scores) else [NOBODY] * 3)
        assert leaders == expected

        for slot in range(3):
            position = max(step[1] for step in steps if step[0] == slot)
            if len(window := frames_of(steps, slot, speakers, position - SPAN)[1]):
                np.testing.assert_allclose(tally.standings(slot), recount(window, n) / len(window), atol=1e-9)
            ends, scores = frames_of(steps, slot, speakers)
            table = recount_whole(ends, scores, n)
            np.testing.assert_allclose(tally.standings(slot, whole=True), table / len(ends), atol=1e-9)
            assert tally.whole([slot]).tolist() == [leaders_of(table)]


def decide(scores, n):
    speakers = len(scores[0])
    tally, steps = new_tally(speakers, n), [(0, HOP * (i + 1), row) for i, row in enumerate(scores)]
    (leaders,) = feed(tally, [*steps, (0, HOP * len(scores), None)], speakers)
    assert tally.whole([0]).tolist() == [leaders.tolist()]  # exact, for a stream that fits the window
    return leaders, tally.standings(0) * len(scores)


@pytest.mark.parametrize(
    ("scores", "winner", "combo"),
    [
        ([(-1, -2, 0)] * 3 + [(0, -1, -20), (-3, 0, -20)], 0, [4, 1, 0]),
        ([(-2, -1, 0)] * 2 + [(-1, -2, 0), (0, -3, -20), (-1, 0, -20)], 1, [2, 3, 0]),
    ],
)
def test_combo_cannot_be_read_off_the_counters(scores, winner, combo):
    leaders, table = decide(scores, 2)
    np.testing.assert_allclose(table, [[-6, -7, -40], [1, 1, 3], combo])
    assert leaders.tolist() == [0, 2, winner]


def test_combo_is_product_at_one_and_vote_at_all():
    disagreements = 0
    for scores in np.random.default_rng(0).standard_normal((50, 15, 6)):
        (one, _), (every, _) = decide(scores, 1), decide(scores, 6)
        assert one[COMBO] == one[PRODUCT] and every[COMBO] == every[VOTE]
        disagreements += one[PRODUCT] != one[VOTE]
    assert disagreements > 10


def test_an_emptied_window_keeps_no_rounding_residue():
    tally, sizes = new_tally(3, 2), np.geomspace(1e-9, 1e3, 15)
    feed(tally, [(0, HOP * (i + 1), [size, -size, size]) for i, size in enumerate(sizes)], 3)
    assert feed(tally, [(0, 10 * SPAN, None)], 3).tolist() == [[NOBODY] * 3]
    assert not tally.standings(0).any()


def filled(scores, n=2):
    tally = new_tally(scores.shape[1], n)
    feed(tally, [(0, HOP * (i + 1), row) for i, row in enumerate(scores)], scores.shape[1])
    return tally


def go_on(tally, start, scores):
    """The leaders after each further frame."""
    steps = [(0, HOP * (start + i + 1), each) for i, row in enumerate(scores) for each in (row, None)]
    return feed(tally, steps, scores.shape[1]).tolist()


def random_scores(frames, speakers):
    return np.random.default_rng(frames).normal(-40, 10, (frames, speakers)).astype(np.float32)


@pytest.mark.parametrize("frames", [0, 7, 53])
def test_replaced_columns_are_as_if_they_had_been_there(frames):
    scores, later = np.split(random_scores(frames + 30, 5), [frames])
    earlier = scores.copy()
    earlier[:, [1, 4]] = 0  # those who leave had won every frame
    tally, expected = filled(earlier), filled(scores)
    tally.replace(0, np.array([1, 4]), scores[-25:])
    np.testing.assert_allclose(tally.standings(0), expected.standings(0))
    assert go_on(tally, frames, later) == go_on(expected, frames, later)


def test_a_newcomer_comes_last_on_frames_that_it_missed():
    scores = random_scores(53, 4)
    scores[:, 2] = 0
    tally = filled(scores)
    tally.replace(0, np.array([2]), np.zeros((0, 4), np.float32))
    for whole in (False, True):
        table = tally.standings(0, whole)
        assert table[PRODUCT].argmin() == 2 and table[VOTE, 2] == table[COMBO, 2] == 0


@pytest.mark.parametrize("sources", [[0, 1, 2, 3], [3, 0, 2], [2], [1, NOBODY, 0, 3, 2, *[NOBODY] * 14]])
def test_those_who_stay_carry_their_scores_over(sources):
    scores, sources = random_scores(53, 4), np.array(sources)
    stayed = sources != NOBODY
    tally, expected = new_tally(len(sources), 2), filled(scores[:, sources[stayed]])
    tally.carry_over(filled(scores), [0], sources)
    np.testing.assert_allclose(tally.standings(0)[:, stayed], expected.standings(0))
    np.testing.assert_allclose(tally.standings(0, True)[PRODUCT, stayed], expected.standings(0, True)[PRODUCT])
    assert stayed[tally.whole([0])].all()
    later = random_scores(2 * WINDOW_FRAMES, len(sources))
    assert go_on(tally, 53, later)[WINDOW_FRAMES:] == go_on(filled(later), 53, later)[WINDOW_FRAMES:]
