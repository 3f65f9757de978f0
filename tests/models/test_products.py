import numpy as np
import pytest
from kernel_rig import random_floats

from streamid.models.products import combine, nearest, project


@pytest.mark.parametrize(("count", "length"), [(0, 32), (1, 32), (7, 96), (33, 8832)])
def test_products_with_rows_of_bytes(count, length):
    rng = np.random.default_rng(count)
    rows = rng.integers(-128, 128, (count, length), np.int8)
    vector, amounts = random_floats(rng, length), random_floats(rng, count)
    np.testing.assert_allclose(project(rows, vector, 0), rows @ vector.astype(float), atol=0.05)
    np.testing.assert_allclose(combine(amounts, rows), amounts.astype(float) @ rows, atol=1e-3)


@pytest.mark.parametrize(("count", "length"), [(0, 32), (5, 32), (9, 96), (3000, 256)])
def test_the_nearest_rows_come_best_first(count, length):
    rng = np.random.default_rng(count)
    rows, vector = rng.integers(-128, 128, (2 * count, length), np.int8), random_floats(rng, length)
    chosen = rng.permutation(len(rows))[:count]
    assert nearest(rows, chosen, vector, 8).tolist() == chosen[np.argsort(-(rows[chosen] @ vector))[:8]].tolist()
