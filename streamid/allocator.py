"""Tunes the C allocator and the garbage collector for work that goes through batch after batch."""

import functools
import gc

YOUNG_OBJECTS = 20_000  # between collections: more than a batch's messages, which are freed by its end anyway
LARGEST_BLOCK_BYTES = 31 << 20  # just under the most that glibc adapts to


@functools.cache
def keep_freed_memory() -> None:
    """Or glibc hands each batch's arrays back to the kernel, and faulting them in again costs a fifth of the time.

    It keeps up to twice the largest block that it has seen freed, unless the program has set limits of its own.
    """
    bytes(LARGEST_BLOCK_BYTES)  # never touched, so it takes no memory


def tune_memory() -> None:
    """For a process of our own."""
    gc.set_threshold(YOUNG_OBJECTS)  # this also speeds up imports and the compiler
    keep_freed_memory()
