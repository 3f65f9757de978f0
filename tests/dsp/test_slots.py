from typing import NamedTuple

import numpy as np

from streamid.dsp.slots import FEW_SLOTS, MAX_SPARE_BYTES, Slots


class State(NamedTuple):
    rows: np.ndarray


def test_thousands_of_streams_keep_their_state_and_only_the_first_few_are_ever_copied():
    slots, copied = Slots(State(np.zeros((1, 4)))), []
    for slot in range(6000):
        before = slots.arrays.rows
        slots.open([slot])
        copied += [slot] * (slots.arrays.rows is not before)
        slots.arrays.rows[slot] = slot
    slots.open([7])
    assert max(copied) <= FEW_SLOTS and slots.arrays.rows[:6000, 0].tolist() == [*range(7), 0, *range(8, 6000)]


def test_large_slots_are_not_reserved_by_the_thousand():
    slots = Slots(State(np.zeros((1, 1 << 20), np.uint8)))
    slots.open([FEW_SLOTS])
    assert FEW_SLOTS < slots.capacity <= FEW_SLOTS + (MAX_SPARE_BYTES >> 20)
