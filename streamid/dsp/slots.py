"""Per-stream state: arrays whose first axis is the slot, all zeros for a new stream."""

from typing import Any

import numpy as np

FEW_SLOTS, MANY_SLOTS = 256, 8192
MAX_SPARE_BYTES = 1 << 30  # of address space: a system may refuse more than it has memory for


class Slots[Arrays: tuple[Any, ...]]:
    """Holds a named tuple of such arrays, and grows it as streams open."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    @property
    def capacity(self) -> int:
        return len(self.arrays[0])

    def open(self, slots: list[int]) -> None:
        capacity = self.capacity
        reused = np.array([slot for slot in slots if slot < capacity], np.int64)
        for array in self.arrays:
            array[reused] = 0
        if max(slots) >= capacity:
            wanted = max(max(slots) + 1, self._next_capacity(max(slots)))
            grown = [np.zeros((wanted, *array.shape[1:]), array.dtype) for array in self.arrays]
            for new, old in zip(grown, self.arrays, strict=True):
                new[:capacity] = old
            self.arrays = type(self.arrays)(*grown)

    def _next_capacity(self, slot: int) -> int:
        """Untouched zeros take no memory, so growing far ahead is free, where copying thousands would stall audio."""
        if slot < FEW_SLOTS:
            return min(8 * self.capacity, FEW_SLOTS)
        slot_bytes = sum(array[0].nbytes for array in self.arrays)
        return slot + min(MANY_SLOTS, MAX_SPARE_BYTES // max(slot_bytes, 1))
