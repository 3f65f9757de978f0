"""The Python API, fed 20 ms of one stream at a time. The peer is fed 100 ms at a time."""

from collections.abc import Iterator

import soundfile

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.peers import WIDE
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, audio_seconds, live_peer_cost
from benchmarks.speed.timing import best
from streamid import Identifier


def run(inputs: Inputs) -> Iterator[Row]:
    identifier, files = Identifier(inputs.models()), inputs.clips(inputs.size(16, 1), seconds=60)
    recordings = (soundfile.read(file, dtype="int16")[0].reshape(-1, WIDE.rate // 50) for file in files)
    streams = [[piece.tobytes() for piece in pieces] for pieces in recordings]

    def push() -> None:
        for pieces in streams:
            with identifier.stream(WIDE.rate) as stream:
                for piece in pieces:
                    stream.push(piece)

    cost = 1000 * best(push, repeats=2)[0] / audio_seconds(files)
    yield faster("`Stream.push`, one stream", cost, live_peer_cost(inputs, WIDE), "ms/s", KALDI)
