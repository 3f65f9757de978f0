"""Moves a voice's formants and leaves its pitch. With a change of speed, which moves both, either can be set alone."""

import functools

import numpy as np

from streamid.audio import WIDE_RATE
from streamid.dsp.fbank import STEPS_PER_DOUBLING, Fbanks, FbankSpec
from streamid.dsp.filterbank import BIN_HZ, FFT_SIZE, Filterbank
from streamid.dsp.lanes import Floats

ENVELOPE_ORDER, TAPER_ORDERS = 44, 16  # cepstral coefficients. The harmonics of a 360 Hz voice lie just above
RANGE_DOUBLINGS = 27  # an empty band is raised to this, or its edge would ring through the envelope


def scale_formants(fbanks: Fbanks, spec: FbankSpec, factor: float) -> Fbanks:
    floored = np.maximum(fbanks.astype(np.float32), fbanks.max() - np.float32(RANGE_DOUBLINGS * STEPS_PER_DOUBLING))
    return (floored @ _warp(spec, factor)).clip(-32767, 32767).astype(np.int16)


@functools.cache
def _warp(spec: FbankSpec, factor: float) -> Floats:
    """A linear map of log energies: it takes their smooth envelope away, and adds it back stretched."""
    hertz, orders = np.arange(FFT_SIZE // 2 + 1) * BIN_HZ, np.arange(ENVELOPE_ORDER)
    filters = Filterbank.of(spec.low_hz, spec.high_hz, spec.filters).weights[: spec.filters, : len(hertz)]
    filters = filters / filters.sum(axis=1, keepdims=True)
    to_bins = np.array([np.interp(hertz, filters @ hertz, unit) for unit in np.eye(spec.filters)]).T
    cosines, stretched = (
        np.cos(np.pi * np.outer(np.minimum(hertz / scale / (WIDE_RATE / 2), 1), orders)) for scale in (1, factor)
    )
    cepstra = np.linalg.pinv(cosines) @ to_bins * ((ENVELOPE_ORDER - orders) / TAPER_ORDERS).clip(0, 1)[:, None]
    return (np.eye(spec.filters) + filters @ (stretched - cosines) @ cepstra).T.astype(np.float32)
