"""Live PCMU calls of about a minute, a third of them from strangers, with the sender on the other core.

Drops and latency cover the whole run, and the rest its time at full load. `Late` is the share of decisions that were
due an embedding which the CPU budget could not pay for. The last four columns show whether calls got real answers.
"""

import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import rtp_load
from benchmarks.speed.api_client import Client
from benchmarks.speed.inputs import CROWD, SPEAKERS, Inputs
from benchmarks.speed.report import Row, amount
from benchmarks.speed.timing import on_cores
from benchmarks.traffic import CALL_SECONDS
from streamid.sources.files import find_files

COST = "Calls", "Dropped", "Latency, p99", "Core", "Memory a call", "Late"
COLUMNS = *COST, "Embedded", "Members named", "Median time to name", "Strangers named"
MAX_SENDER_LATE_MS = 100


def _measure(inputs: Inputs, models: Path, calls: int, seconds: int) -> tuple[rtp_load.Load, float]:
    """With the count of late decisions."""
    metrics, call_seconds = {}, inputs.size(CALL_SECONDS, 6)

    @contextmanager
    def then_metrics(_: rtp_load.Listener) -> Iterator[None]:
        yield
        families = text_string_to_metric_families(client("GET", "/metrics").decode())
        metrics.update((sample.name, sample.value) for family in families for sample in family.samples)

    files, strangers = inputs.clips(SPEAKERS, seconds=60), find_files(inputs.speech / "strangers")
    plan = rtp_load.Plan(calls, seconds, ramp_seconds=call_seconds, call_seconds=call_seconds)
    with TemporaryDirectory() as folder, closing(Client(Path(folder), models, calls)) as client, on_cores(2):
        load = rtp_load.measure(models, files, plan, strangers, client.options, then_metrics)
    return load, metrics["streamid_embedding_fallbacks_total"]


def run(inputs: Inputs, loads: list[tuple[str, int]], seconds: int) -> Iterator[Row]:
    kinds = {"default": ("", inputs.models), "crowd": (f", {CROWD:,} voices", inputs.crowd)}
    kinds["embedding"] = ", CAM++", inputs.embedding_models
    for kind, calls in loads:
        label, models = kinds[kind]
        load, late = _measure(inputs, models(), calls, seconds)
        print(load, file=sys.stderr)
        if load.sender_late_ms > MAX_SENDER_LATE_MS:
            label += f" (the sender fell {load.sender_late_ms:,.0f} ms behind)"
        yield (
            f"{calls:,}{label}",
            amount(load.packets_dropped),
            amount(load.latency_ms["p99"], "ms"),
            f"{load.core_share:.0%}",
            amount(load.memory_kb_per_call, "KB"),
            f"{late / load.decisions:.0%}",
            f"{load.answers.embedded:.1%}",
            f"{load.answers.members_named:.0%}",
            amount(wait, "s") if math.isfinite(wait := load.answers.seconds_to_name) else "most are never named",
            f"{load.answers.strangers_named:.1%}",
        )
