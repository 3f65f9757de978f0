"""Fits one band's change model, from recordings that each hold one voice."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from streamid.calibrating.trials import Household
from streamid.dsp.lanes import Floats, aligned, padded_rows
from streamid.dsp.presets import FRAMES_PER_SECOND
from streamid.jit import kernel
from streamid.models.alignment import GaussianMaps
from streamid.models.changes import (
    DIMENSIONS,
    DRIFT_FRAMES,
    ROW,
    SCALE,
    SCORED,
    STEPS,
    ChangeModel,
    change_odds,
    follow_scale,
)
from streamid.models.model import Model
from streamid.models.ubm import Ubm

STEP_FRAMES = 10
FALSE_CHANGES_PER_MINUTE = 1.8  # an embedding checks each, but the name is withheld until it has


def fit_changes(ubm: Ubm, households: Sequence[Household]) -> dict[str, np.ndarray]:
    """`mixing` takes the eigenvoices to coordinates, about `centre`."""
    maps = GaussianMaps(ubm.eigenvoice_weights(np.eye(len(ubm.eigenvoices), dtype=np.float32)), logarithmic=False)
    steps = [
        [_step_means(ubm, maps, member.features) for member in each.members] for each in households if each.members
    ]
    recordings = [recording for household in steps for recording in household]
    means = np.array([recording.mean(axis=0) for recording in recordings])
    residuals = np.concatenate([recording - recording.mean(axis=0) for recording in recordings])
    within = np.cov(residuals, rowvar=False) * STEP_FRAMES
    mixing = linalg.eigh(np.cov(means, rowvar=False), within)[1][:, : -DIMENSIONS - 1 : -1].T
    centre, recordings = means.mean(axis=0) @ mixing.T, [recording @ mixing.T for recording in recordings]

    # What longer stretches vary by, beyond what their frames explain, is drift.
    span = DRIFT_FRAMES // STEP_FRAMES
    long = [each[: len(each) // span * span].reshape(-1, span, DIMENSIONS).mean(axis=1) for each in recordings]
    drift = (np.concatenate([np.diff(each, axis=0) for each in long]).var(axis=0) / 2 - 1 / DRIFT_FRAMES).clip(1e-4)
    between = (means @ mixing.T).var(axis=0)
    neighbours = np.concatenate([np.diff([each.mean(axis=0) for each in household], axis=0) for household in steps])
    shared = (1 - (neighbours @ mixing.T).var(axis=0) / 2 / between).clip(0, 0.95)
    fitted = {"mixing": mixing, "centre": centre, "between": between, "drift": drift, "shared": shared}
    fitted = {name: np.ascontiguousarray(each, np.float32) for name, each in fitted.items()}

    model = ChangeModel(fitted["between"], fitted["drift"], fitted["shared"], 0.0)
    highest = [_follow(model, _rows(recording - centre), np.zeros(1, SCALE)) for recording in recordings]
    minutes = len(residuals) * STEP_FRAMES / FRAMES_PER_SECOND / 60
    quiet_share = max(1 - FALSE_CHANGES_PER_MINUTE * minutes / len(highest), 0.3)
    return fitted | {"threshold": np.asarray(np.quantile(highest, quiet_share))}


def coordinates(ubm: Ubm, maps: GaussianMaps, features: Floats) -> Floats:
    rows, frames = padded_rows(features), np.arange(len(features))
    maps.apply(rows, frames, ubm.aligner.align(rows, frames), out := aligned(len(frames), maps.width))
    return out


def tracked(model: Model, features: Floats, band: int) -> tuple[Floats, float]:
    """What the tracker would have added up, and the scale that it would have found."""
    frames = coordinates(model.extractor.ubms[band], model.coordinate_maps(band), features)
    steps = frames[: len(frames) // STEP_FRAMES * STEP_FRAMES].reshape(-1, STEP_FRAMES, DIMENSIONS).mean(axis=1)
    _follow(model.change_models[band], rows := _rows(steps), scale := np.zeros(1, SCALE))
    return rows.sum(axis=0), 1 + float(scale["excess"][0])


def _step_means(ubm: Ubm, maps: GaussianMaps, features: Floats) -> Floats:
    whole = coordinates(ubm, maps, features[: len(features) // STEP_FRAMES * STEP_FRAMES])
    return whole.reshape(-1, STEP_FRAMES, maps.width).mean(axis=1)[:, : len(ubm.eigenvoices)]


def _rows(means: np.ndarray) -> Floats:
    """Newest first."""
    rows = np.zeros((len(means), ROW), np.float32)
    rows[:, :DIMENSIONS], rows[:, SCORED] = means[::-1] * STEP_FRAMES, STEP_FRAMES
    return rows


@kernel
def _follow(model: ChangeModel, steps: Floats, scale: np.ndarray) -> float:
    """As the tracker would. Returns the highest odds of a change."""
    turn, work, highest = steps[-1].copy(), np.zeros((2, ROW), np.float32), -np.inf
    for newest in range(len(steps) - 2, -1, -1):
        turn += steps[newest]
        follow_scale(scale[0], steps[newest], steps[newest + 1])
        recent = steps[newest : min(newest + STEPS, len(steps)) - 1]
        highest = max(highest, change_odds(model, recent, turn, steps[:0], 1.0 + scale[0]["excess"], work)[0])
    return highest
