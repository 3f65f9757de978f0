"""The share of a core that embeddings may take from live audio."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

BURST_SECONDS = 0.04  # of CPU that can be saved up: the longest that embeddings keep other streams' decisions waiting
# Of a core: what a thread may use in all, leaving room for capture; and what embeddings get whatever else it does.
BUSY_SHARE, MIN_SHARE = 0.7, 0.03
LOAD_SECONDS = 0.5  # over which the thread's other work is measured


class CpuBudget:
    """For one thread. Embeddings get their share, or what its other work leaves if that is less."""

    def __init__(self, share_of_core: float) -> None:
        self.share, self.spent_seconds = share_of_core, 0.0
        self._savings, self._saved_at = BURST_SECONDS, time.monotonic()
        self._load, self._measured = 0.0, (self._saved_at, time.thread_time())

    def spare(self) -> float:
        now = time.monotonic()
        if now - self._measured[0] >= LOAD_SECONDS:
            other = time.thread_time() - self.spent_seconds
            self._load, self._measured = (other - self._measured[1]) / (now - self._measured[0]), (now, other)
        share = min(self.share, max(BUSY_SHARE - self._load, MIN_SHARE))
        self._savings, self._saved_at = min(self._savings + (now - self._saved_at) * share, BURST_SECONDS), now
        return self._savings / BURST_SECONDS

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.thread_time()
        yield
        self.spent_seconds += (spent := time.thread_time() - started)
        self._savings -= spent
