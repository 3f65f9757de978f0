"""The universal background model (UBM) of one band, and what follows from a voice's Baum-Welch statistics under it.

A supervector says how far MAP adaptation moves each Gaussian's mean. Microphones, rooms and words move it mostly along
a few hundred nuisance directions, which nuisance attribute projection (NAP) shrinks. Only enrolment pays for that: it
is folded into the speaker's side of the dot product.
"""

import functools
import math

import numpy as np

from streamid.dsp.lanes import Floats
from streamid.dsp.presets import BANDS
from streamid.jit import kernel
from streamid.models.alignment import Aligner
from streamid.models.arrays import Arrays
from streamid.models.gmm import Mixture
from streamid.models.products import Bytes, length, project, rescale, subtract_rows

RELEVANCE = 4.0  # frames that a Gaussian needs to move halfway to a speaker
RATIO_RELEVANCE = 2.0  # the same for the paper's rules, which are at their best within one recording


class Ubm:
    def __init__(self, arrays: Arrays, band: int) -> None:
        """`arrays` are named "<band>/<name>". The names are part of the models folder's format."""
        self._arrays, self._prefix = arrays, f"{BANDS[band]}/"

    @functools.cached_property
    def _compressed(self) -> bool:
        return self._prefix + "compression" in self._arrays  # release 0.1 had none

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[self._prefix + name]

    @property
    def cmn_prior(self) -> Floats:
        return self["typical"]

    @functools.cached_property
    def aligner(self) -> Aligner:
        return Aligner(Mixture(*(self[f"coarse_{part}"] for part in Mixture._fields)), self["columns"])

    @functools.cached_property
    def _root_weights(self) -> Floats:
        return np.sqrt(self["coarse_weights"])[:, None]

    def statistics(self, features: Floats) -> Floats:
        """As [gaussian, 1 + dimension]: occupancies, then sums of frames in deviations from the Gaussian's mean."""
        return _standardise(self.aligner.statistics(features), self["means"], self["deviations"])

    def supervectors(self, statistics: Floats) -> Floats:
        """One for each of a stack of statistics."""
        stack = np.ascontiguousarray(statistics, np.float32).reshape(-1, *statistics.shape[-2:])
        return np.array([self._supervector(each) for each in stack]).reshape(*statistics.shape[:-2], -1)

    def _supervector(self, statistics: Floats) -> Floats:
        return _adapt(statistics, RELEVANCE, self._compressed, self._root_weights)

    def linear_supervectors(self, statistics: Floats) -> Floats:
        """Without MAP's pull to the UBM: what averaging frame after frame comes to."""
        frames = statistics[..., :1].sum(axis=-2, keepdims=True).clip(1)
        return (statistics[..., 1:] / self._root_weights / frames).reshape(*statistics.shape[:-2], -1)

    def probe(self, statistics: Floats) -> Floats:
        """The side of the dot product for speech that is heard. Dividing by a cohort's response is T-norm."""
        return _t_norm(self._supervector(statistics), self["centre"], self["cohort"], self["cohort_steps"].ravel())

    def direction(self, supervector: Floats) -> Floats:
        """The side for a speaker who is enrolled."""
        projected = self._nap((supervector - self["centre"]) * self["emphasis"])
        return self._nap(projected / np.linalg.norm(projected)) * self["emphasis"]

    def _nap(self, vector: Floats) -> Floats:
        amounts = project(self["nuisances"], self["nuisances_steps"][:, 0] ** 2 * self["shrinkage"], vector)
        subtract_rows(vector, amounts, self["nuisances"])
        return vector

    def ratio_offsets(self, statistics: Floats) -> Floats:
        return _adapt(statistics, RATIO_RELEVANCE, False, np.ones_like(self._root_weights)).reshape(len(statistics), -1)

    def ratio_weights(self, offsets: Floats) -> Floats:
        """The log-likelihood ratio of each Gaussian, so moved, to the UBM's, as weights on [1, features]."""
        return self._on_features(offsets, -0.5 * (offsets**2).sum(axis=-1))

    def eigenvoice_weights(self, mixing: Floats) -> Floats:
        """Likewise for a frame's coordinates along mixes of the eigenvoices, as [mix, gaussian, 1 + dimension]."""
        slopes = (mixing @ self.eigenvoices).reshape(len(mixing), *self["means"].shape) / self._root_weights
        return self._on_features(slopes, np.zeros(slopes.shape[:2], np.float32))

    @property
    def eigenvoices(self) -> Floats:
        """The directions along which recordings differ most. Release 0.1 stored those of voices and channels apart."""
        names = ("eigenvoices",) if self._prefix + "eigenvoices" in self._arrays else ("cohort", "channels")
        return np.concatenate([self[name] * self[f"{name}_steps"] for name in names])

    def _on_features(self, slopes: Floats, offsets: Floats) -> Floats:
        slopes = slopes / self["deviations"]
        return np.concatenate([(offsets - (slopes * self["means"]).sum(axis=-1))[..., None], slopes], axis=-1)


@kernel
def _standardise(sums: Floats, means: Floats, deviations: Floats) -> Floats:
    out = np.empty((len(means), 1 + means.shape[1]), np.float32)
    for gaussian in range(len(means)):
        out[gaussian, 0] = occupancy = sums[gaussian, 0]
        row, given, mean, deviation = out[gaussian][1:], sums[gaussian][1:], means[gaussian], deviations[gaussian]
        for at in range(len(row)):
            row[at] = (given[at] - occupancy * mean[at]) / deviation[at]
    return out


@kernel
def _adapt(statistics: Floats, relevance: float, compressed: bool, weights: Floats) -> Floats:
    """MAP adaptation: how many deviations each mean moves, or the signed root of that, times its Gaussian's weight."""
    width = statistics.shape[1] - 1
    out = np.empty(len(statistics) * width, np.float32)
    for gaussian in range(len(statistics)):
        row, sums = out[gaussian * width :], statistics[gaussian][1:]
        share, weight = np.float32(1 / (statistics[gaussian, 0] + relevance)), weights[gaussian, 0]
        for at in range(width):
            offset = sums[at] * share
            row[at] = (math.copysign(math.sqrt(abs(offset)), offset) if compressed else offset) * weight
    return out


@kernel
def _t_norm(supervector: Floats, centre: Floats, cohort: Bytes, steps: Floats) -> Floats:
    """In place."""
    for at in range(len(supervector)):
        supervector[at] -= centre[at]
    rescale(supervector, 1 / length(project(cohort, steps, supervector)))
    return supervector
