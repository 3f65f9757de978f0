"""Who spoke when, with nobody enrolled. sherpa-onnx's diarizer has CAM++ and pyannote's segmentation, which it
downloads. It is timed on the start alone, which can only flatter it: its clustering grows faster than the audio."""

import tempfile
from collections.abc import Iterator

from benchmarks.diarization import count_errors
from benchmarks.sherpa import Diarizer
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import SHERPA
from benchmarks.speed.timing import best
from benchmarks.trials import Span
from streamid import Identifier

PEER_THRESHOLD, MAX_SHARE_MISLABELLED = 0.8, 0.5


def run(inputs: Inputs) -> Iterator[Row]:
    if not inputs.embedding:
        return
    minutes, peer_minutes = inputs.size(60, 2), inputs.size(2, 1)
    (file, truth), (start, _) = inputs.conversation(minutes), inputs.conversation(peer_minutes)
    with tempfile.TemporaryDirectory() as nobody:
        identifier, diarizer = Identifier(nobody), Diarizer(inputs.embedding, PEER_THRESHOLD)
        guess = [Span(turn.start, turn.end, turn.label) for turn in identifier.timeline(file)]
        ours, theirs = best(lambda: identifier.timeline(file), lambda: diarizer(start), repeats=1)
    mislabelled, frames, *_ = count_errors(truth, guess)
    if mislabelled > MAX_SHARE_MISLABELLED * frames:
        raise RuntimeError(f"{mislabelled / frames:.0%} of the speech was mislabelled")
    costs = 1000 * ours / (60 * minutes), 1000 * theirs / (60 * peer_minutes)
    yield faster(f"Timeline of {minutes} min", *costs, "ms/s", f"{SHERPA} on the first {peer_minutes}")
