import numpy as np
from rigs import unavailable
from scipy import linalg


def test_the_rough_square_root_is_near_the_true_one():
    try:
        import torch
    except ImportError:
        unavailable("PyTorch is not installed")
    from streamid.training.pooling import COMPONENTS, square_root

    frames = np.random.default_rng(0).normal(size=(100, COMPONENTS)) * np.geomspace(1, 4, COMPONENTS)
    covariance = frames.T @ frames
    true, rough = linalg.sqrtm(covariance).real, square_root(torch.tensor(covariance[None]).float())[0].numpy()

    def distance(matrix):
        return np.linalg.norm(matrix / np.linalg.norm(matrix) - true / np.linalg.norm(true))

    assert distance(rough) < 0.6 * distance(covariance)
