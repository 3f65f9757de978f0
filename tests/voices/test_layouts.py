import numpy as np

from streamid.models.arrays import write_arrays
from streamid.voices import layouts


def voice(seed, name="wide/means"):
    rng = np.random.default_rng(seed)
    return {"wide": rng.integers(256, size=999, dtype=np.uint8), name: rng.random((4, 5), np.float32)}


def test_only_the_first_of_a_layout_is_parsed(monkeypatch):
    layouts.read_exactly(write_arrays(voice(0)))
    monkeypatch.delattr(layouts, "ArrayFile")
    np.testing.assert_equal(layouts.read_exactly(write_arrays(voice(1))), voice(1))


def test_layouts_of_one_size_are_told_apart():
    for arrays in voice(0), voice(1, "wide/other"), voice(2):
        np.testing.assert_equal(layouts.read_exactly(write_arrays(arrays)), arrays)
