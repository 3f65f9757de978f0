"""The share of a core that embeddings may take from live audio."""

import os
import time

BURST_SECONDS = 0.03  # of CPU that can be saved up. With an overdraft, other streams may wait over twice as long
# Of a core: what may be used in all, so that audio does not wait; and what embeddings get whatever else is done.
BUSY_SHARE, MIN_SHARE = 0.85, 0.03
LOAD_SECONDS = 0.5  # over which other work is measured


class CpuBudget:
    """For one thread. Embeddings get their share, or what other work leaves of its core if that is less."""

    def __init__(self, share_of_core: float) -> None:
        self.share, self.spent_seconds = share_of_core, 0.0
        self._started = 0.0
        self._savings, self._saved_at = BURST_SECONDS, time.monotonic()
        # On a single core, capture and the other threads take their time from this one.
        self._core_time = time.process_time if os.process_cpu_count() == 1 else time.thread_time
        self._load, self._measured = 0.0, (self._saved_at, self._core_time())

    def spare(self) -> float:
        now = time.monotonic()
        if now - self._measured[0] >= LOAD_SECONDS:
            other = self._core_time() - self.spent_seconds
            self._load, self._measured = (other - self._measured[1]) / (now - self._measured[0]), (now, other)
        share = min(self.share, max(BUSY_SHARE - self._load, MIN_SHARE))
        self._savings, self._saved_at = min(self._savings + (now - self._saved_at) * share, BURST_SECONDS), now
        return self._savings / BURST_SECONDS

    def start(self) -> None:
        """What the thread does from now until `stop` is charged."""
        self._started = self._started or time.thread_time()

    def stop(self) -> None:
        if self._started:
            spent, self._started = time.thread_time() - self._started, 0.0
            self.spent_seconds, self._savings = self.spent_seconds + spent, self._savings - spent
