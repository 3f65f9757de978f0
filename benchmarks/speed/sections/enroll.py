"""`enroll --from-dir` as a whole command, from a minute of each speaker. Both sides train a mixture in each of two
bands by EM, to the same tolerance. streamid also checks the audio, stores it and embeds it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.peers import PAPER_FRAMES_PER_SECOND
from benchmarks.speed.peers.identify import FilePeer
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import share_right
from benchmarks.speed.timing import best, module


def run(inputs: Inputs) -> Iterator[Row]:
    count = inputs.size(SPEAKERS, 2)
    corpus = inputs.corpus(count)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        ours = (
            module("streamid", "enroll", "--from-dir", corpus / "enroll", "--preset", name, "--models", folder / name)
            for name in ("paper", "default")
        )
        peer = module("benchmarks.speed.peers.train", corpus / "enroll", folder / "peer.npz")
        paper, default, theirs = best(*ours, peer, repeats=1)
        files = inputs.clips(count)
        share_right(FilePeer(folder / "peer.npz", PAPER_FRAMES_PER_SECOND).identify(files), files)
    for preset, ours in ("", default), (", paper preset", paper):
        yield faster(f"`enroll`{preset}, {count} speakers", ours, theirs, "s", "scikit-learn")
