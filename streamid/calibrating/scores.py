"""Fits the normalisation and the thresholds, on simulated households."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import optimize, special

from streamid.calibrating.trials import MEMBERS, Household
from streamid.models.calibration import Gaussian, Normalisation, Tail, Thresholds, evidence
from streamid.models.scoring import alone_inputs, fuse, normalise, peer_inputs
from streamid.models.space import Pairs, Space

MAX_SUPERVECTOR_SHARE, MIN_MOVED_CLIPS = 0.7, 30
# Few households miss the rare pairs of voices that are most alike, so their thresholds are raised by their error.
ENOUGH_HOUSEHOLDS, HOUSEHOLD_ERROR = 280, 6.0
MANY_PEERS_ERROR = 1 / 3  # of that: they leave only the tail's shape to the fit
PEER_ERROR = 1.04  # guests show their own mean and spread better than peers show another voice's
NO_PEERS, EVERYONE = 0, np.arange(MEMBERS)


class Scored(NamedTuple):
    """Clips against their households' members."""

    pairs: Pairs  # each part as [clip, member, measure]
    true: np.ndarray  # [clip, member]
    seconds: np.ndarray
    moved: np.ndarray  # heard through another channel than anyone was enrolled through
    households: np.ndarray

    def scores(self, fitted: Normalisation, peers: int) -> np.ndarray:
        """Each member's, as a claim would get it."""
        clips = map(Pairs, *self.pairs, strict=True)
        return np.array(
            [[normalise(pairs, fitted, EVERYONE, member, peers)[0] for member in EVERYONE[:, None]] for pairs in clips]
        )


def score_households(space: Space, households: Sequence[Household]) -> Scored:
    pairs, clips = [], [(clip, not each.shared_channel) for each in households for clip in each.clips]
    for each in households:
        records = np.concatenate([space.record(member.own, member.copies, each.band) for member in each.members])
        pairs += [space.pairs(space.probe(clip.voiceprint, each.band), records) for clip in each.clips]
    speakers, seconds, moved = map(
        np.array, zip(*((clip.speaker, clip.voiceprint.seconds, flag) for clip, flag in clips), strict=True)
    )
    numbers = np.repeat(np.arange(len(households)), [len(each.clips) for each in households])
    return Scored(
        Pairs(*map(np.array, zip(*pairs, strict=True))), speakers[:, None] == EVERYONE, seconds, moved, numbers
    )


def fit_normalisation(scored: Scored) -> Normalisation:
    guests = Pairs(*(part[~scored.true.any(axis=1)] for part in scored.pairs))
    weights = _fusion_weights(scored, guests.similarities.std(axis=(0, 1)))
    similarities = fuse(guests, weights)
    mean_inputs, spread_inputs = (each.reshape(-1, each.shape[-1]) for each in alone_inputs(guests))
    alone = _fit_gaussian(mean_inputs, spread_inputs, similarities.ravel())
    inputs = (
        peer_inputs(guest, weights, member, np.delete(EVERYONE, member))
        for guest in map(Pairs, *guests, strict=True)
        for member in range(MEMBERS)
    )
    mean_inputs, spread_inputs = map(np.array, zip(*inputs, strict=True))
    return Normalisation(weights, alone, _fit_gaussian(mean_inputs, spread_inputs, similarities.ravel()))


def _fusion_weights(scored: Scored, spreads: np.ndarray) -> tuple[float, float]:
    """By how steadily each similarity puts a member ahead of the others, when heard through another channel."""
    trials = scored.true.any(axis=1) & (scored.moved | (scored.moved.sum() < MIN_MOVED_CLIPS))
    similarities = scored.pairs.similarities[trials]
    leads = similarities[scored.true[trials]] - similarities.mean(axis=1)
    embedding, supervector = (leads.mean(axis=0) / leads.std(axis=0)) ** 2
    weights = np.array([1, min(supervector / embedding, MAX_SUPERVECTOR_SHARE)]) / spreads
    first, second = _rounded(weights / (scored.pairs.similarities[~scored.true] @ weights).std())
    return first, second


def _fit_gaussian(mean_inputs: np.ndarray, spread_inputs: np.ndarray, values: np.ndarray) -> Gaussian:
    """By maximum likelihood."""
    split = mean_inputs.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mean = mean_inputs @ weights[:split]
        log_spread = spread_inputs @ weights[split:-1] + mean * weights[-1]
        scores = (values - mean) * np.exp(-log_spread)
        widen = 1 - scores**2
        slopes = (widen * weights[-1] - scores * np.exp(-log_spread)) @ mean_inputs, widen @ spread_inputs, widen @ mean
        return (log_spread + scores**2 / 2).mean() + 1e-5 * weights @ weights, np.r_[slopes] / len(
            values
        ) + 2e-5 * weights

    weights = optimize.minimize(loss, np.zeros(split + spread_inputs.shape[1] + 1), jac=True).x
    return Gaussian(_rounded(weights[:split]), _rounded(weights[split:]))


def fit_thresholds(alone: np.ndarray, scores: np.ndarray, true: np.ndarray, seconds: np.ndarray) -> Thresholds:
    """From trials' scores as they would be with one voice enrolled, and as they are among peers."""
    inputs = np.column_stack([np.ones(len(scores)), scores, evidence(seconds) ** 2])
    offset, gain, growth = fit_logistic(inputs, true)
    shape = _rounded(np.array([gain, -offset / gain, -growth / gain]))
    among = Tail.fit(scores[~true])
    return Thresholds(Tail.fit(alone[~true]), among, among, *shape)


def household_thresholds(scored: Scored, fitted: Normalisation) -> Thresholds:
    """A member's clip is no test of the other members' threshold, since it raises their peers' scores."""
    fair = scored.true | ~scored.true.any(axis=1, keepdims=True)
    alone, among = (scored.scores(fitted, peers)[fair] for peers in (NO_PEERS, MEMBERS))
    clips = np.nonzero(fair)[0]
    # Many peers show a stranger's mean and spread, as all of a household's guests do.
    strangers, households = alone[~scored.true[fair]], scored.households[clips][~scored.true[fair]]
    own = [strangers[households == household] for household in np.unique(households)]
    many = Tail.fit(np.concatenate([(each - each.mean()) / each.std(ddof=1) for each in own]) * PEER_ERROR)
    found = fit_thresholds(alone, among, scored.true[fair], scored.seconds[clips])
    margin = HOUSEHOLD_ERROR * max(1 / len(own) - 1 / ENOUGH_HOUSEHOLDS, 0) ** 0.5
    return replace(
        found,
        alone=_raised(found.alone, margin),
        among_few=_raised(found.among_few, margin),
        among_many=_raised(many, margin * MANY_PEERS_ERROR),
    )


def _raised(tail: Tail, margin: float) -> Tail:
    return Tail(round(tail.offset + margin, 4), tail.slope)


def fit_logistic(inputs: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Weights that give a log-likelihood ratio: both classes count equally."""
    signs, weights = np.where(true, 1, -1), np.where(true, 1 / true.sum(), 1 / (~true).sum())
    scales = np.sqrt((inputs**2).mean(axis=0)) + 1e-9
    scaled = inputs / scales * signs[:, None]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        margins = scaled @ values
        penalty = 1e-4 * values  # keeps classes that do not overlap from sending the weights to infinity
        slopes = penalty - weights * special.expit(-margins) @ scaled
        return weights @ np.logaddexp(0, -margins) + penalty @ values / 2, slopes

    return optimize.minimize(loss, np.zeros(inputs.shape[1]), jac=True).x / scales


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)
