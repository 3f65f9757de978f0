"""Trains the embedder to tell speakers apart through random channels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamid.audio import WIDE_RATE
from streamid.dsp.fbank import Fbank
from streamid.dsp.framing import FRAME_TICKS
from streamid.dsp.presets import HOP_TICKS
from streamid.simulation import sounds
from streamid.simulation.channels import Odds, Simulator
from streamid.training.corpus import Talker
from streamid.training.export import export
from streamid.training.formants import scale_formants
from streamid.training.network import FBANK, POOLED, Network
from streamid.training.optimisation import optimise

SIZES = np.arange(13, 20) / 16  # a voice with its pitch and formants scaled is in effect another person's
PITCH_DEVIATION = 0.05  # of one person's, from crop to crop. Most were recorded once, but pitch changes from day to day
SPEEDS = (
    np.array([45, 48, 49, 50, 52, 54, 55, 56, 60, 63, 64, 65, 66, 70, 72, 75, 77, 78, 80, 81, 84]) / 64
)  # fast FFTs
BATCH, CROP_FRAMES, LEARNING_RATE = 96, 100, 0.004
HEAD, DROPOUT, MARGIN, SCALE = 192, 0.15, 0.2, 30.0
CENTRE_MEMORY = 0.7
CODED_SHARE = 0.2
EXPORT_CLIPS = 400  # that set the pooling, and the range of each layer for 8 bits
MASK_FILTERS, MASK_CHANCE = 10, 0.3
_ODDS, _CODED_ODDS = Odds(codec=0), Odds(room=0, noise=0, codec=0)
_CROP_SAMPLES = CROP_FRAMES * HOP_TICKS + FRAME_TICKS - HOP_TICKS


class _Classifier(nn.Module):
    """Additive-margin softmax against each class's running mean, which learns from far fewer visits than weights."""

    centres: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = Network()
        self.head = nn.Sequential(
            nn.BatchNorm1d(POOLED), nn.Dropout(DROPOUT), nn.Linear(POOLED, HEAD, bias=False), nn.BatchNorm1d(HEAD)
        )
        self.register_buffer("centres", functional.normalize(torch.randn(classes, HEAD)))

    def forward(self, fbanks: Tensor, classes: Tensor) -> Tensor:
        variances, means = torch.var_mean(self.network(fbanks)[-1].float(), dim=1, correction=0)
        pooled = torch.cat([means, variances.clamp(min=1e-4).sqrt()], dim=1)
        embeddings = functional.normalize(self.head(pooled).float())
        logits = (embeddings * SCALE) @ self.centres.T
        logits[torch.arange(len(classes)), classes] -= SCALE * MARGIN
        moved = torch.lerp(embeddings.detach(), self.centres[classes], CENTRE_MEMORY)
        self.centres.data[classes] = functional.normalize(moved)
        return functional.cross_entropy(logits, classes)


def train_embedder(
    talkers: Sequence[Talker], simulator: Simulator, steps: int, work: Path, seed: int, advance: Callable[[float], None]
) -> bytes:
    """Returns it in ONNX."""
    torch.manual_seed(seed)
    model = _Classifier(len(talkers) * len(SIZES)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    fbank, starts = Fbank(FBANK), np.arange(CROP_FRAMES) * HOP_TICKS
    chances = (
        np.array([len(talker.speech) / WIDE_RATE for talker in talkers]) ** 0.6
    )  # a few seconds are soon learnt by heart
    fast = torch.ops.mkldnn._is_mkldnn_bf16_supported()

    def crop(talker: Talker, size: float, rng: np.random.Generator) -> np.ndarray:
        coded = rng.random() < CODED_SHARE
        speed = SPEEDS[abs(SPEEDS - size * np.exp(rng.normal() * PITCH_DEVIATION)).argmin()]
        channel = simulator.draw(rng, _CODED_ODDS if coded else _ODDS)
        samples = sounds.excerpt(talker.coded if coded else talker.speech, int(_CROP_SAMPLES * speed) + 2, rng)
        heard = channel.apply(samples.astype(np.float32), rng, speed)
        features = fbank.normalise(scale_formants(fbank.at(heard, starts), FBANK, size / speed), channel.telephone)
        if rng.random() < MASK_CHANCE:
            masked = features[:, rng.integers(FBANK.filters) :][:, : rng.integers(MASK_FILTERS)]
            masked[:] = masked.mean(axis=0)
        return features

    def batch(count: int, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        people, sizes = rng.choice(len(talkers), count, p=chances / chances.sum()), rng.integers(len(SIZES), size=count)
        crops = [crop(talkers[person], SIZES[size], rng) for person, size in zip(people, sizes, strict=True)]
        return crops, people * len(SIZES) + sizes

    def loss(rng: np.random.Generator) -> Tensor:
        crops, classes = batch(BATCH, rng)
        torch.manual_seed(int(rng.integers(1 << 62)))  # so that dropout, too, is the same in a resumed run
        with torch.autocast("cpu", torch.bfloat16, enabled=fast):
            return model(torch.from_numpy(np.array(crops)), torch.from_numpy(classes))

    optimise(model, loss, steps, LEARNING_RATE, work / "embedder.pt", seed, advance)
    return export(model.network, batch(EXPORT_CLIPS, np.random.default_rng(seed))[0])
