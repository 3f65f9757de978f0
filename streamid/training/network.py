"""The built-in speaker embedder: a small residual network over log mel filterbanks."""

import torch
from torch import Tensor, nn

from streamid.dsp.fbank import FbankSpec
from streamid.dsp.framing import FRAME_TICKS

FBANK = FbankSpec(
    filters=64, length=FRAME_TICKS, hop=320, window="hann", pre_emphasis=0.9, floor_db=50, subtract_mean=False
)
WIDTH, POOLED = 192, 1024
_Pair = tuple[int, int]


def _layer(inputs: int, outputs: int, kernel: _Pair, stride: _Pair = (1, 1), dilation: int = 1) -> nn.Module:
    """Layers over time alone are two-dimensional too, since only those run channels last, which is faster on a CPU."""
    padding = kernel[0] // 2, kernel[1] // 2 * dilation
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, (1, dilation), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(x + super().forward(x))


def _block(channels: int) -> nn.Module:
    return _Residual(_layer(channels, channels, (3, 3)), nn.ReLU(inplace=True), _layer(channels, channels, (3, 3)))


class Network(nn.Module):
    """[batch, frame, filter] to the outputs of an early, a middle and the last layer, each as [batch, time, unit]."""

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(_layer(2, 16, (3, 3), (1, 2)), nn.ReLU(inplace=True)),
            *(_layer(16, 32, (3, 3), (2, 2)), nn.ReLU(inplace=True), _block(32)),
            *(_layer(32, 48, (3, 3), (1, 2)), nn.ReLU(inplace=True), _block(48)),
        )
        self.flatten = nn.Sequential(_layer(48 * FBANK.filters // 8, WIDTH, (1, 1)), nn.ReLU(inplace=True))
        self.context = nn.ModuleList(_Residual(_layer(WIDTH, WIDTH, (1, 3), dilation=step)) for step in (1, 2, 3))
        self.join = nn.Sequential(_layer(3 * WIDTH, POOLED // 2, (1, 1)), nn.ReLU(inplace=True))

    def forward(self, fbank: Tensor) -> tuple[Tensor, ...]:
        # Each filter's mean holds the microphone but also the voice, so the network sees both versions.
        planes = torch.stack([fbank + 5, fbank - fbank.mean(dim=1, keepdim=True)], dim=3)
        x = self.front(planes.permute(0, 3, 1, 2))  # [batch, channel, time, filter]
        front = x.permute(0, 2, 3, 1).flatten(2)
        x = flat = self.flatten(front.unsqueeze(1).permute(0, 3, 1, 2))  # [batch, channel, 1, time]
        x = self.join(torch.cat([x := layer(x) for layer in self.context], dim=1))
        return front, *(each.permute(0, 2, 3, 1).squeeze(1) for each in (flat, x))
