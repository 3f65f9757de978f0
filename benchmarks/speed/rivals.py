"""streamid and its peers, set to the same job, with a check that they all do it."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.peers import PAPER_FRAMES_PER_SECOND, USUAL_FRAMES_PER_SECOND, Band
from benchmarks.speed.peers.identify import FilePeer
from benchmarks.speed.peers.live import LivePeer
from benchmarks.speed.timing import best, module
from streamid import Identifier
from streamid.sources.files import read_audio

LIBROSA, KALDI, SHERPA = "librosa", "Kaldi", "sherpa-onnx"
PEER_FRAME_RATES = {"paper": PAPER_FRAMES_PER_SECOND, "default": USUAL_FRAMES_PER_SECOND}
MIN_SHARE_RIGHT = 0.5  # far above chance, and below what sound models reach
SHERPA_ENROLMENT_SECONDS = 6

Namer = Callable[[Sequence[str]], list[str]]  # from files to their speakers


def streamid_namer(models: Path) -> Namer:
    identifier = Identifier(models)
    return lambda files: [end.best for end in identifier.identify_files(files)]


def peer_namer(inputs: Inputs, preset: str) -> Namer:
    """The peer always has the paper preset's models. `preset` is its rival's, and sets its frame rate."""
    return FilePeer(inputs.peer_models(), PEER_FRAME_RATES[preset]).identify


def sherpa_namer(inputs: Inputs) -> Namer:
    from benchmarks.sherpa import Peer

    def start(file: str) -> np.ndarray:
        samples, rate = read_audio(file)
        return samples[: SHERPA_ENROLMENT_SECONDS * rate]

    peer = Peer(inputs.embedding, {name: start(files[0]) for name, files in inputs.enrolment.items()})
    return lambda files: peer.names[(peer.embed_all(map(read_audio, files)) @ peer.wide.T).argmax(axis=1)].tolist()


def compile_kernels(inputs: Inputs) -> None:
    """Fill the cache of compiled code, so that no command that is timed only once pays for it."""
    module("streamid", "replay", inputs.clips(SPEAKERS)[0], "--fast", "--codec", "pcmu", "--models", inputs.models())()


def audio_seconds(files: Sequence[str]) -> float:
    return sum(soundfile.info(file).duration for file in files)


def warm_costs(files: Sequence[str], *namers: Namer, repeats: int = 3) -> list[float]:
    """In milliseconds for a second of audio. With two repeats or more, loading is left out."""
    seconds = best(*(lambda namer=namer: share_right(namer(files), files) for namer in namers), repeats=repeats)
    return [1000 * each / audio_seconds(files) for each in seconds]


def share_right(names: Sequence[str], files: Sequence[str]) -> float:
    """Raises if so few are right that the job cannot have been done."""
    share = sum(name == Path(file).parent.name for name, file in zip(names, files, strict=True)) / len(files)
    if share < MIN_SHARE_RIGHT:
        raise RuntimeError(f"only {share:.0%} of the speakers were named right")
    return share


@cache
def live_peer_cost(inputs: Inputs, band: Band) -> float:
    """In milliseconds for a second of audio."""
    files, peer = inputs.clips(SPEAKERS, f"WAV {band.rate // 1000} kHz"), LivePeer(inputs.peer_models(), band)
    streams = [soundfile.read(file, dtype="float32")[0] for file in files]
    share_right([peer.follow(samples) for samples in streams], files)
    (seconds,) = best(lambda: [peer.follow(samples) for samples in streams])
    return 1000 * seconds / audio_seconds(files)
