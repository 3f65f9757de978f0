import numpy as np
import pytest
from kernel_rig import random_floats

from streamid.models.products import project, subtract_rows


@pytest.mark.parametrize(("count", "length"), [(0, 64), (1, 64), (7, 192), (34, 8832)])
def test_products_with_rows_of_bytes(count, length):
    rng = np.random.default_rng(count)
    rows = rng.integers(-128, 128, (count, length), np.int8)
    vector, amounts = random_floats(rng, length), random_floats(rng, count)
    np.testing.assert_allclose(project(rows, amounts, vector), rows @ vector.astype(float) * amounts, atol=0.05)
    expected = vector - amounts.astype(float) @ rows
    subtract_rows(vector, amounts, rows)
    np.testing.assert_allclose(vector, expected, atol=1e-3)
