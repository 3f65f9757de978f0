"""The conditions of a comparison, which say how far strangers' similarities rise and spread.

They describe each side alone, or how far apart their channels are. Measures that also hold the voice, such as the fine
detail of a spectrum, would cancel the very score that they are meant to normalise.
"""

import math

import numpy as np

from streamid.dsp.lanes import Floats
from streamid.jit import inlined
from streamid.models.calibration import evidence
from streamid.models.voiceprint import SPECTRUM_POINTS

MAIN_CHANNEL_DIRECTIONS = 4
USUAL_FLOOR = 2.0 * SPECTRUM_POINTS  # a squared distance, within which a noise floor is nothing unusual
_LOW_POINTS = SPECTRUM_POINTS * 2 // 3

CONDITIONS = np.dtype(
    [
        ("seconds", "f4"),
        ("norm", "f4"),  # of the whitened embedding: an unusual voice, or an unusual channel
        ("dynamics", "f4"),  # doublings of energy between its quiet frames and its loud ones
        ("channel", "f4", MAIN_CHANNEL_DIRECTIONS),
        ("floor", "f4", SPECTRUM_POINTS),  # how its `noise_floor` differs from the usual one
        # Of an enrolled voice: the log deviation of the cohort's similarities to it. An unfamiliar channel lowers it.
        ("familiarity", "f4"),
    ]
)

MEAN_CONDITIONS, PAIR_CONDITIONS = 3, 12  # of a pair: those that move a stranger's mean come first
ODDITY = 2  # the one that says how far both sides share an unusual noise floor


def noise_floor(spectra: Floats, seconds: float) -> Floats:
    """The spectrum of the quiet frames, under the loud ones' level: noise, echo, and what a codec drops."""
    return (spectra[1] - spectra[0].sum() / SPECTRUM_POINTS) / np.float32(seconds)


@inlined
def dynamics(spectra: Floats, seconds: float) -> float:
    gap = 0.0
    for at in range(_LOW_POINTS):
        gap += spectra[0, at] - spectra[1, at]
    return gap / _LOW_POINTS / seconds


@inlined
def channel_distances(own: np.void, theirs: np.void) -> tuple[float, float, float]:
    """By the embedding, by the noise floor, and by the dynamics."""
    channel = floor = 0.0
    for at in range(MAIN_CHANNEL_DIRECTIONS):
        channel += (theirs["channel"][at] - own["channel"][at]) ** 2 / MAIN_CHANNEL_DIRECTIONS
    for at in range(SPECTRUM_POINTS):
        floor += (theirs["floor"][at] - own["floor"][at]) ** 2 * (1 / SPECTRUM_POINTS)
    return (
        math.log1p(channel),
        math.log1p(2 * math.sqrt(floor)),
        math.log1p(abs(theirs["dynamics"] - own["dynamics"]) / 3),
    )


@inlined
def _shared_oddity(own: np.void, theirs: np.void) -> float:
    """Near 1 if both noise floors are unusual in the same way. Such a channel makes everyone in it alike."""
    product, first, second = 0.0, USUAL_FLOOR, USUAL_FLOOR
    for at in range(SPECTRUM_POINTS):
        one, other = own["floor"][at], theirs["floor"][at]
        product, first, second = product + one * other, first + one * one, second + other * other
    return product / math.sqrt(first * second)


@inlined
def pair_conditions(own: np.void, theirs: np.void, band: int, row: np.ndarray) -> float:
    """Write those of some speech against a voice. Returns the share of full evidence that their lengths give."""
    known = evidence(theirs["seconds"])
    full = known * evidence(own["seconds"])
    row[0], row[1], row[ODDITY] = 1, band, _shared_oddity(own, theirs)
    row[3], row[4] = math.log(full), math.log(known)
    row[5], row[6], row[7] = math.log(own["seconds"]), math.log(own["norm"]), math.log(theirs["norm"])
    row[8], row[9], row[10] = channel_distances(own, theirs)
    row[11] = theirs["familiarity"]
    return full
