"""Tunes the C allocator and the garbage collector, for a process of our own that works through batch after batch."""

import ctypes
import gc

YOUNG_OBJECTS = 20_000  # between collections: more than a batch's messages, which are freed by its end anyway
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def tune_memory() -> None:
    gc.set_threshold(YOUNG_OBJECTS)  # this also speeds up imports and the compiler
    # Or glibc hands each batch's arrays back to the kernel, and faulting them in again costs a fifth of the time.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 64_000_000)
        mallopt(_M_MMAP_THRESHOLD, 32_000_000)
