"""Is it still the same voice? A two-covariance model of frames' coordinates along the UBM's eigenvoices.

Within one recording this is quick and sure, since the microphone and the room stay put. Some speech is summed up as a
row: its coordinates, then three counts.
"""

import math
from typing import NamedTuple

import numpy as np

from streamid.dsp.lanes import WIDTH, Floats, Lanes, fma, load, log2, splat, total
from streamid.jit import inlined, kernel
from streamid.models.gmm import LN2

DIMENSIONS = 64
SCORED, SPEECH, PROBABILITY = range(DIMENSIONS, DIMENSIONS + 3)  # frames, and the sum of the VAD's outputs
ROW = DIMENSIONS + 16
STEPS = 10  # of about a quarter of a second of speech: how far back a change can be placed
DRIFT_FRAMES = 100  # a voice's drift averages out over longer speech than this
PRIOR_STEPS, MAX_STEPS, MAX_SURPRISE = 3, 40, 3.0  # behind a stream's scale; and the most that one step may multiply it
SCALE = np.dtype([("excess", "f4"), ("steps", "f4")])  # how much more than usual a stream's frames vary


class ChangeModel(NamedTuple):
    """For one band. The variances are of each coordinate, where that of a single frame is 1."""

    between: Floats  # recordings
    drift: Floats  # within a recording
    shared: Floats  # the correlation of two voices in one room
    threshold: float  # on the log odds of a change


@inlined
def follow_scale(scale: np.void, step: Floats, before: Floats) -> None:
    """A codec can double how much one voice's frames vary."""
    if min(step[SCORED], before[SCORED]) < 4:
        return
    squares = splat(0.0)
    for at in range(0, DIMENSIONS, WIDTH):
        difference = load(step, at) * (1 / step[SCORED]) - load(before, at) * (1 / before[SCORED])
        squares = fma(difference, difference, squares)
    seen = min(
        total(squares) / DIMENSIONS / (1 / step[SCORED] + 1 / before[SCORED]), MAX_SURPRISE * (1 + scale["excess"])
    )
    scale["steps"] = min(scale["steps"] + 1, MAX_STEPS)
    scale["excess"] += (max(seen, 0.1) - 1 - scale["excess"]) / (PRIOR_STEPS + scale["steps"])


@inlined
def _log_density(deviation: Lanes, variance: Lanes) -> Lanes:
    return fma(log2(variance), -0.5 * LN2, deviation * deviation / variance * -0.5)


@inlined
def log_likelihoods(model: ChangeModel, heard: Floats, known: Floats, scale: float) -> tuple[float, float]:
    """Of `heard`, if it is the voice of `known`, and if it is a new voice, in the same room or not."""
    frames, known_frames = max(heard[SCORED], np.float32(1e-3)), max(known[SCORED], np.float32(1e-3))
    scale = max(scale, 1.0)  # a quiet start says little about what a voice will go on to do
    same, neighbour, other = splat(0.0), splat(0.0), splat(0.0)
    for at in range(0, DIMENSIONS, WIDTH):
        between, drift, shared = load(model.between, at), load(model.drift, at), load(model.shared, at)
        mean, variance = (
            load(heard, at) * (1 / frames),
            fma(fma(drift, min(DRIFT_FRAMES / frames, 1), 1 / frames), scale, between),
        )
        gain = between / fma(fma(drift, min(DRIFT_FRAMES / known_frames, 1), 1 / known_frames), scale, between)
        expected, explained = load(known, at) * gain * (1 / known_frames), between * gain
        same += _log_density(mean - expected, variance - explained)
        neighbour += _log_density(mean - expected * shared, variance - explained * shared * shared)
        other += _log_density(mean, variance)
    return total(same), log_add(total(neighbour), total(other)) - LN2


@inlined
def log_add(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel
def same_voice_ratios(model: ChangeModel, heard: Floats, voices: Floats, scale: float) -> Floats:
    """The log-likelihood ratio that `heard` is each of `voices`, rather than a new one."""
    ratios = np.zeros(len(voices), np.float32)
    for index in range(len(voices)):
        if voices[index, SCORED]:
            same, new = log_likelihoods(model, heard, voices[index], scale)
            ratios[index] = same - new
    return ratios


@inlined
def change_odds(
    model: ChangeModel, steps: Floats, turn: Floats, others: Floats, scale: float, work: Floats
) -> tuple[float, int]:
    """The log odds that the voice changed within the latest `steps`, and how many of them the new voice has spoken.

    `turn` includes the steps, which come newest first. Talk returns to the `others` as often as it goes to a new voice.
    """
    after, before, odds, best, length = work[0], work[1], -np.inf, -np.inf, 0
    known = 0
    for voice in range(len(others)):
        known += others[voice, SCORED] > 0
    for step in range(len(steps)):
        for column in range(ROW):
            after[column] = steps[step, column] + (after[column] if step else 0)
            before[column] = turn[column] - after[column]
        same, changed = log_likelihoods(model, after, before, scale)
        for voice in range(len(others)):
            if others[voice, SCORED] > 0:
                changed = log_add(changed, log_likelihoods(model, after, others[voice], scale)[0] - math.log(known))
        odds = log_add(odds, changed - same)
        if changed - same > best:
            best, length = changed - same, step + 1
    return odds, length
