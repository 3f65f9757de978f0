import pytest

from streamid import budget
from streamid.budget import BUSY_SHARE, MIN_SHARE, CpuBudget

CAPTURE = 0.1  # of a core, on another thread


class Clocks:
    wall = cpu = 1.0

    def monotonic(self):
        return self.wall

    def thread_time(self):
        return self.cpu

    def process_time(self):
        return self.cpu + CAPTURE * self.wall


@pytest.mark.parametrize(
    ("cores", "other_work", "share"),
    [(2, 0.1, 0.5), (2, 0.6, BUSY_SHARE - 0.6), (2, 0.95, MIN_SHARE), (1, 0.6, BUSY_SHARE - 0.6 - CAPTURE)],
)
def test_embeddings_get_their_share_or_what_other_work_leaves(monkeypatch, cores, other_work, share):
    monkeypatch.setattr(budget, "time", clocks := Clocks())
    monkeypatch.setattr("os.process_cpu_count", lambda: cores)
    spender = CpuBudget(0.5)
    for _ in range(60_000):  # milliseconds
        clocks.wall, clocks.cpu = clocks.wall + 0.001, clocks.cpu + 0.001 * other_work
        if spender.spare() > 0:
            spender.start()
            clocks.cpu += 0.001
        spender.stop()
    assert spender.spent_seconds / 60 == pytest.approx(share, abs=0.01)
