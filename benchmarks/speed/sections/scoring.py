"""Scoring alone: the MFCCs of real speech against the paper preset's 32 Gaussians a speaker."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import PAPER_FRAMES_PER_SECOND, WIDE
from benchmarks.speed.peers.mfcc import Mfcc
from benchmarks.speed.peers.scoring import NumpyScorer
from benchmarks.speed.report import Row, faster
from benchmarks.speed.timing import best
from streamid.dsp.lanes import aligned, padded_rows
from streamid.models.gmm import Mixture, MixtureBank

FRAMES = 4096  # about as many as the engine scores at once


def run(inputs: Inputs) -> Iterator[Row]:
    samples = np.concatenate([speech[: WIDE.rate] for speech in inputs.test_speech.values()])
    cepstra = Mfcc(WIDE, PAPER_FRAMES_PER_SECOND).of(samples)[:, :FRAMES]
    with np.load(inputs.peer_models()) as models:
        bank = MixtureBank(
            list(map(Mixture, *(models[f"{WIDE.name}/{part}"] for part in Mixture._fields), strict=True))
        )
    peer, count = NumpyScorer(inputs.peer_models(), WIDE), cepstra.shape[1]
    features, chosen, scores = padded_rows(cepstra.T), np.arange(count), aligned(count, bank.width)

    seconds = best(partial(bank.score, features, chosen, scores), partial(peer.totals, cepstra), repeats=50)
    np.testing.assert_allclose(peer.totals(cepstra), scores[:, : len(peer.names)].sum(axis=0), rtol=1e-3)
    yield faster("Paper preset, scoring a frame", *(1e6 * each / count for each in seconds), "µs", "NumPy")
