"""Score normalisation: from similarities to deviations above a stranger in the same conditions."""

import math

import numpy as np

from streamid.dsp.lanes import Floats, Ints
from streamid.jit import inlined, kernel, shared
from streamid.models.calibration import Normalisation, evidence, peer_shares
from streamid.models.conditions import MEAN_CONDITIONS, PAIR_CONDITIONS, channel_distances
from streamid.models.space import Pairs

LINK_RATIO, LINK_INPUTS = 1, 11  # the column of `link_inputs` that the change model fills, and how many there are
PEER_LIMIT = 3.0  # a peer who is more alike than this is the same person under another name, or is the one talking
MAX_PEER_GAIN = 2.0  # to a score. Peers of another population are unlike anyone who resembles the voice at all
PRIOR_PEERS = 6  # that the predicted spread counts for, beside many peers' own

Weights = tuple[float, ...]


def fuse(pairs: Pairs, weights: tuple[float, float]) -> np.ndarray:
    return pairs.similarities @ weights


def alone_inputs(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Those of a stranger's mean, and of the spread."""
    return pairs.conditions[..., :MEAN_CONDITIONS], pairs.conditions


def expected_alone(pairs: Pairs, fitted: Normalisation) -> np.ndarray:
    """The mean and spread of a stranger's similarity to each voice, from the conditions, as [2, voice]."""
    return _expected_each(fitted.alone.mean, fitted.alone.log_spread, pairs.conditions)


@kernel
def peer_inputs(pairs: Pairs, weights: Weights, voice: int, peers: Ints) -> tuple[np.ndarray, np.ndarray]:
    """Likewise. At most one voice is talking, so the others' similarities show what anyone would get.

    They show less of it the further their enrolments' channels lie from this voice's.
    """
    mean, spread = np.zeros(MEAN_CONDITIONS + 4), np.zeros(PAIR_CONDITIONS + 2)
    for at in range(PAIR_CONDITIONS):
        spread[at] = pairs.conditions[voice, at]
    for at in range(MEAN_CONDITIONS):
        mean[at] = spread[at]
    for peer in peers:
        apart = channel_distances(pairs.enrolled[voice], pairs.enrolled[peer])
        for at in range(2):
            similarity = min(max(pairs.similarities[peer, at] * weights[at], -PEER_LIMIT), PEER_LIMIT)
            mean[MEAN_CONDITIONS + at] += similarity / len(peers)
            mean[MEAN_CONDITIONS + 2 + at] += apart[at] / len(peers)
            spread[PAIR_CONDITIONS + at] += apart[at] / len(peers)
    return mean, spread


def normalise(pairs: Pairs, fitted: Normalisation, voices: Ints, wanted: Ints, peers: int) -> np.ndarray:
    """The scores of the wanted voices, or -inf for any that is not among the pairs' `voices`.

    All take the scale of the best one, so that conditions do not reorder them. Voices numbered under `peers` are peers.
    With none, a stranger's similarity is predicted from the conditions. A few show its mean, and many its spread.
    """
    fits = fitted.alone.mean, fitted.alone.log_spread, fitted.among_peers.mean, fitted.among_peers.log_spread
    return _normalise(pairs, fuse(pairs, fitted.weights), fitted.weights, *fits, voices, wanted, peers)


@inlined
def _expected(means: Weights, spreads: Weights, mean_inputs: np.ndarray, inputs: np.ndarray) -> tuple[float, float]:
    mean = log_spread = 0.0
    for at in range(len(means)):
        mean += means[at] * mean_inputs[at]
    for at in range(len(inputs)):
        log_spread += spreads[at] * inputs[at]
    return mean, math.exp(log_spread + mean * spreads[-1])


@kernel
def _expected_each(means: Weights, spreads: Weights, conditions: np.ndarray) -> np.ndarray:
    out = np.empty((2, len(conditions)))
    for voice in range(len(conditions)):
        out[0, voice], out[1, voice] = _expected(means, spreads, conditions[voice], conditions[voice])
    return out


@inlined
def _toward(mean: float, spread: float, goal: tuple[float, float], share: float) -> tuple[float, float]:
    return mean + share * (goal[0] - mean), spread * (goal[1] / spread) ** share


@inlined
def _median(values: np.ndarray, chosen: Ints) -> float:
    """By counting, which for so few is quicker than a sort, to run and to compile."""
    low, high = np.inf, -np.inf
    for one in chosen:
        under = over = 0
        for other in chosen:
            under, over = under + (values[other] <= values[one]), over + (values[other] >= values[one])
        low = min(low, values[one]) if 2 * under >= len(chosen) else low
        high = max(high, values[one]) if 2 * over >= len(chosen) else high
    return (low + high) / 2


@kernel
def _normalise(
    pairs: Pairs,
    similarities: np.ndarray,
    weights: Weights,
    alone_means: Weights,
    alone_spreads: Weights,
    peer_means: Weights,
    peer_spreads: Weights,
    voices: Ints,
    wanted: Ints,
    peers: int,
) -> np.ndarray:
    scores, best, count = np.empty(len(wanted)), -1, 0
    for index in range(len(wanted)):
        scores[index] = -np.inf
        for pair in range(len(voices)):
            if voices[pair] == wanted[index]:
                scores[index] = similarities[pair]
                best = pair if best < 0 or similarities[pair] > similarities[best] else best
    if best < 0:
        return scores
    others = np.empty(len(voices), np.int64)
    for pair in range(len(voices)):
        others[count] = pair
        count += voices[pair] < peers and pair != best
    others = others[:count]

    alone = _expected(alone_means, alone_spreads, pairs.conditions[best], pairs.conditions[best])
    (few, many), (centre, width) = peer_shares(count), alone
    if few:
        mean_inputs, spread_inputs = peer_inputs(pairs, weights, best, others)
        centre, width = _toward(centre, width, _expected(peer_means, peer_spreads, mean_inputs, spread_inputs), few)
    if many:
        ceiling, mean, square, spreads = _median(similarities, others) + 4 * width, 0.0, 0.0, 0.0
        for other in others:
            theirs, conditions = min(similarities[other], ceiling), pairs.conditions[other]
            mean, square = mean + theirs / count, square + theirs * theirs / count
            spreads += _expected(alone_means, alone_spreads, conditions, conditions)[1]
        wider = alone[1] * count / spreads  # this voice's channel may be nearer to the speech's
        variance = (PRIOR_PEERS * width**2 + count * (square - mean * mean) * wider) / (PRIOR_PEERS + count - 1)
        variance *= 1 + 3 / count  # both are estimates
        centre, width = _toward(centre, width, (mean, math.sqrt(variance)), many)
    highest = (similarities[best] - alone[0]) / alone[1] + MAX_PEER_GAIN
    centre = max(centre, similarities[best] - highest * width)
    for index in range(len(scores)):
        scores[index] = (scores[index] - centre) / width
    return scores


@kernel
def link_inputs(cosines: Floats, heard: np.ndarray, others: np.ndarray, ratios: Floats) -> np.ndarray:
    """What tells whether some speech is the same voice as others in its stream. `ratios` are the change model's."""
    inputs, own = np.ones((len(others), LINK_INPUTS)), heard[0]
    for index in range(len(others)):
        theirs, row, cosine = others[index], inputs[index], cosines[index]
        full, apart = evidence(own["seconds"]) * evidence(theirs["seconds"]), channel_distances(own, theirs)
        flat = 4 / (4 + max(own["dynamics"], theirs["dynamics"], 0))  # noise and echo make everyone alike
        row[1], row[2], row[3], row[4], row[5] = tempered(ratios[index]), full, full**2, cosine, cosine * full
        row[6], row[7], row[8] = flat * full, flat * full**2, math.log(own["norm"] * theirs["norm"]) * full
        row[9], row[10] = apart[0] * full, apart[1] * full
    return inputs


@shared
def tempered(ratios: Floats) -> np.ndarray:
    """Speech has heavier tails than the change model."""
    return np.arcsinh(ratios / 10)
