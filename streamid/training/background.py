"""Trains only the UBMs, on a user's own speakers. That needs no PyTorch."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr

from streamid.audio import WIDE_RATE, Block
from streamid.dsp.vad import VadWeights
from streamid.errors import AudioError, StreamidError
from streamid.models.arrays import ArrayFile
from streamid.models.calibration import Calibration
from streamid.simulation import sounds
from streamid.simulation.channels import Simulator
from streamid.sources.files import find_speakers, read_blocks
from streamid.training.corpus import BABBLE_VOICES, Talker, make_babbles, to_pcm
from streamid.training.plan import MIN_SPEAKERS
from streamid.training.ubm import MIN_SECONDS, train_ubms
from streamid.voices import disk
from streamid.voices.models import CALIBRATION_FILE, ModelFiles

log = logging.getLogger(__name__)

MAX_SPEAKERS, MAX_SECONDS = 600, 20  # of each speaker


def train_background(folder: Path, vad: VadWeights, seed: int, advance: Callable[[float], None]) -> bytes:
    """FOLDER/<speaker>/**/<audio>. `advance` is told each share of the work as it is done."""
    talkers = read_talkers(folder)
    if (found := sum(talker.wideband for talker in talkers)) < MIN_SPEAKERS:
        raise StreamidError(
            f"background training needs at least {MIN_SPEAKERS} speakers, each with {MIN_SECONDS} s of audio at "
            f"16 kHz or more; found {found}"
        )
    babbles = make_babbles([talker.speech for talker in talkers], BABBLE_VOICES, np.random.default_rng(seed))
    return train_ubms(talkers, Simulator(noises=[babbles]), vad, seed, advance)


def read_talkers(folder: Path) -> list[Talker]:
    """The start of each speaker who has enough audio. Its pauses stay, since they count towards that."""
    talkers = []
    for paths in find_speakers(folder).values():
        blocks = list(_opening(paths))
        if not (parts := [block.samples for block in blocks if block.rate == blocks[0].rate]):
            continue
        samples = soxr.resample(np.concatenate(parts), blocks[0].rate, WIDE_RATE)[: MAX_SECONDS * WIDE_RATE]
        if len(samples) >= MIN_SECONDS * WIDE_RATE and samples.any():
            speech = to_pcm(sounds.unit_rms(samples))
            talkers.append(Talker(folder.name, speech, speech[:0], blocks[0].rate == WIDE_RATE))
        if len(talkers) == MAX_SPEAKERS:
            break
    return talkers


def _opening(paths: Sequence[str]) -> Iterator[Block]:
    """Files that cannot be read are reported and left out."""
    seconds = 0.0
    for path in paths:
        try:
            for block in read_blocks(path):
                yield block
                if (seconds := seconds + len(block.samples) / block.rate) >= MAX_SECONDS:
                    return
        except AudioError as error:
            log.warning("%s", error)


def check_output(output: Path, files: ModelFiles) -> None:
    """Only UBMs and a calibration may be replaced. The embedder and the VAD that are there must be these."""
    there = ModelFiles.inside(output)
    kinds: dict[Path, Callable[[bytes], object]] = {
        there.background: lambda content: "wide/means" in ArrayFile(content),
        output / CALIBRATION_FILE: lambda content: Calibration.decode(content, ""),
        there.embedding: files.embedding.read_bytes().__eq__,
        there.vad: files.vad.read_bytes().__eq__,
    }
    for path, is_own_kind in kinds.items():
        try:
            replaceable = not path.exists() or not (content := path.read_bytes()) or is_own_kind(content)
        except ValueError, StreamidError:
            replaceable = False
        if not replaceable:
            raise StreamidError(f"{path} holds something else, and is left alone. Choose another --output")
    output.mkdir(parents=True, exist_ok=True)


def write_model(output: Path, files: ModelFiles, calibration: Calibration) -> None:
    """As `streamid train` leaves one."""
    for source, target in zip(files, ModelFiles.inside(output), strict=True):
        disk.replace(target, source.read_bytes())
    disk.replace(output / CALIBRATION_FILE, calibration.encode())
