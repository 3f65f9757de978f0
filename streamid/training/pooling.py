"""From the network's frames to an embedding: how its units vary over time, alone and together.

Their means hold more of the channel, and the head that it was trained with fits only the training speakers.
Calibration whitens the result.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from streamid.training.network import Network

COMPONENTS = 48  # of the middle layer, whose covariance is pooled
ROOT_STEPS = 3


class Pooled(nn.Module):
    def __init__(self, network: Network, clips: Tensor) -> None:
        """The clips choose the components. Over them, each layer's deviations vary alike, and all as the covariance."""
        super().__init__()
        self.network = network.eval()
        rows, columns = torch.triu_indices(COMPONENTS, COMPONENTS)
        self.upper = rows * COMPONENTS + columns
        with torch.no_grad():
            layers = network(clips)
            frames = (layers[1] - layers[1].mean(dim=1, keepdim=True)).flatten(0, 1)
            variances, axes = torch.linalg.eigh(frames.T @ frames / len(frames))
            self.components = axes[:, -COMPONENTS:] / variances[-COMPONENTS:].clamp(min=1e-8) ** 0.25
            deviations, root = self._parts(layers)
            each = deviations.split([layer.shape[2] for layer in layers], dim=1)
            scales = torch.cat([part.var(dim=0).mean().rsqrt().expand(part.shape[1]) for part in each])
            diagonal = torch.where(rows == columns, 0.5**0.5, 1)  # the rest stand for two elements
            parts = (deviations * scales, scales), (root * diagonal, diagonal)
            self.scales = torch.cat([scale * part.var(dim=0).sum().rsqrt() for part, scale in parts])

    def forward(self, fbank: Tensor) -> Tensor:
        return torch.cat(self._parts(self.network(fbank)), dim=1) * self.scales

    def _parts(self, layers: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Neither depends on the units' scale. Means are products, since onnxruntime's reductions are slow."""
        weights = torch.softmax(torch.zeros_like(layers[1][:, :, :1]), dim=1).transpose(1, 2)
        means = [weights @ layer for layer in layers]
        mean, square = torch.cat(means, dim=2), torch.cat([weights @ (layer * layer) for layer in layers], dim=2)
        deviations = (square - mean * mean).flatten(1).clamp(min=1e-4).sqrt().sqrt()
        centred = layers[1] @ self.components - means[1] @ self.components
        root = square_root(centred.transpose(1, 2) @ centred).flatten(1).index_select(1, self.upper)
        return _unit(deviations), _unit(root)


def square_root(matrices: Tensor) -> Tensor:
    """Roughly and up to scale, by Newton-Schulz steps. It keeps a few strong directions from drowning the rest."""
    root = _unit(matrices.flatten(1)).unflatten(1, (COMPONENTS, COMPONENTS))
    product = root  # of the root and its inverse
    for step in range(ROOT_STEPS):
        factor = 3 * torch.eye(COMPONENTS) - product  # twice the usual one
        root = root @ factor
        product = product @ factor @ factor / 4 if step + 1 < ROOT_STEPS else product
    return root


def _unit(rows: Tensor) -> Tensor:
    return rows / ((rows[:, None] @ rows[:, :, None]).flatten(1) + 1e-12).sqrt()
