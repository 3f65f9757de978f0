import numpy as np
import pytest

from streamid.models.sketches import nearest, sketch


def matrix(embeddings):
    return np.array([np.frombuffer(sketch(each), np.uint64) for each in embeddings])


@pytest.mark.parametrize("count", [0, 5, 9, 3000])
def test_the_rows_with_the_fewest_other_bits_come_first(count):
    rng = np.random.default_rng(count)
    rows, wanted, chosen = rng.integers(0, 2**64, (3000, 9), np.uint64), rng.bytes(72), rng.permutation(3000)[:count]
    distances = np.unpackbits(rows[chosen].view(np.uint8) ^ np.frombuffer(wanted, np.uint8), axis=1).sum(axis=1)
    assert nearest(rows, chosen, wanted, 8).tolist() == chosen[distances.argsort(kind="stable")[:8]].tolist()


@pytest.mark.parametrize(("length", "cosine"), [(192, 0.4), (2304, 0.15)])
def test_a_faint_likeness_is_found_among_thousands_at_any_scale(length, cosine):
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(2000, length))
    heard = voices[:50] * cosine + rng.normal(size=(50, length)) * (1 - cosine**2) ** 0.5
    sketches = matrix(np.rint(20 * voices).astype(np.int8))
    found = [row in nearest(sketches, np.arange(2000), sketch(each / 100), 8) for row, each in enumerate(heard)]
    assert sum(found) >= 48
