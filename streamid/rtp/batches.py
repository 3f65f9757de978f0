"""Joins the batches of several receivers."""

from collections.abc import Sequence

import numpy as np

from streamid.audio import AudioBatch


def join_batches(batches: Sequence[AudioBatch]) -> AudioBatch:
    opened = {slot: name for batch in batches for slot, name in batch.opened.items()}
    closed = {slot: counts for batch in batches for slot, counts in batch.closed.items()}
    described = {slot: info for batch in batches for slot, info in batch.described.items()}
    parts = [batch for batch in batches if len(batch.slots)] or [AudioBatch()]
    if len(parts) == 1:
        (part,) = parts
        return AudioBatch(part.slots, part.rates, part.positions, part.bounds, part.samples, opened, closed, described)
    slots, rates, positions, samples = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("slots", "rates", "positions", "samples")
    )
    bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
    return AudioBatch(slots, rates, positions, bounds, samples, opened, closed, described)
