"""Warm throughput on WAV files, reading included. librosa's peer scores the paper preset's models by the product rule
alone: at its 124 frames a second beside that preset, and at the usual 100 beside the default."""

from collections.abc import Iterator

from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import LIBROSA, SHERPA, peer_namer, sherpa_namer, streamid_namer, warm_costs


def run(inputs: Inputs) -> Iterator[Row]:
    minutes, short = inputs.clips(SPEAKERS, seconds=60), inputs.clips(inputs.size(480, SPEAKERS))
    lengths = {"files of a minute": minutes[: inputs.size(SPEAKERS, 4)], "5 s files": short}
    default, paper = (streamid_namer(inputs.models(preset)) for preset in ("default", "paper"))
    for case, files in lengths.items():
        yield faster(f"`identify`, {case}", *warm_costs(files, default, peer_namer(inputs, "default")), "ms/s", LIBROSA)
    costs = warm_costs(lengths["files of a minute"], paper, peer_namer(inputs, "paper"))
    yield faster("`identify`, paper preset, files of a minute", *costs, "ms/s", LIBROSA)
    if not inputs.embedding:
        return
    large, sherpa = streamid_namer(inputs.embedding_models()), sherpa_namer(inputs)
    for case, files in zip(lengths, (minutes[:: inputs.size(2, 24)], short[: inputs.size(96, 4)]), strict=True):
        ours, ours_large, theirs = warm_costs(files, default, large, sherpa, repeats=2)
        yield faster(f"`identify`, {case}", ours, theirs, "ms/s", SHERPA)
        yield faster("The same with CAM++", ours_large, theirs, "ms/s", SHERPA)
