import numba
import numpy as np
import pytest
from kernel_rig import random_floats

from streamid.dsp import pairs
from streamid.dsp.lanes import WIDTH, load, splat, store
from streamid.dsp.pairs import LONGEST, add_products, as_floats, as_pairs, pair


@pytest.mark.parametrize("form", [pairs._multiply_then_split, pairs._split_then_multiply])
def test_both_processors_forms_give_exact_products(form, monkeypatch):
    monkeypatch.setattr(pairs, "_products", form)

    @numba.njit
    def products(first, second, packed, out):
        store(out, 0, as_floats(add_products(pair(load(first, 0), load(second, 0)), load(packed, 0), splat(0.0))))

    rng = np.random.default_rng(0)
    first, second = rng.uniform(-LONGEST, LONGEST, (2, WIDTH)).astype(np.float32)
    (packed, _), out = as_pairs(random_floats(rng, WIDTH, 2)), np.empty(WIDTH, np.float32)
    products(first, second, packed, out)
    expected = (np.rint([first, second]).T.astype(np.int64) * packed.view(np.int16)).sum(axis=1)
    np.testing.assert_array_equal(out, expected.astype(np.float32))
