"""Runs the trials, and fits each part of a calibration in turn."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from streamid.calibrating.changes import fit_changes, tracked
from streamid.calibrating.cohort import Cohort
from streamid.calibrating.scores import (
    NO_PEERS,
    fit_logistic,
    fit_normalisation,
    household_thresholds,
    score_households,
)
from streamid.calibrating.trials import MEMBERS, Household, Trials, World
from streamid.calibrating.whitening import fit_space
from streamid.dsp.presets import BANDS
from streamid.errors import StreamidError
from streamid.models.arrays import write_arrays
from streamid.models.calibration import Calibration
from streamid.models.changes import same_voice_ratios
from streamid.models.conditions import noise_floor
from streamid.models.model import Model
from streamid.models.space import Space
from streamid.models.voiceprint import Extractor

WORLDS, HOUSEHOLDS = 300, 110  # at an effort of 1. Half as many worlds were too few
SENTENCE_SECONDS = 3.0


def calibrate(
    extractor: Extractor,
    cohort: Cohort,
    origin: dict[str, object],
    advance: Callable[[float], None],
    effort: float = 1.0,
    seed: int = 0,
    more: Cohort | None = None,
) -> Calibration:
    """`advance` is told each share of the work as it is done. `more` speakers, heard in training, only whiten."""
    trials, worlds, households = Trials(extractor, cohort, seed), [], []
    for source in (trials, *([Trials(extractor, more, seed, len(cohort.speech))] * 2 if more else ())):
        for _ in range(count := round(WORLDS * effort)):
            worlds.append(source.world())
            advance(0.25 / count / (3 if more else 1))
    for _ in range(count := round(HOUSEHOLDS * effort)):
        households.append(trials.household())
        advance(0.75 / count)
    return fit(extractor, worlds, households, origin | {"seed": seed, "worlds": len(worlds), "households": count})


def fit(
    extractor: Extractor, worlds: Sequence[World], households: Sequence[Household], origin: dict[str, object]
) -> Calibration:
    households = [each for each in households if len(each.members) == MEMBERS and len(each.clips) > MEMBERS + 1]
    if len({each.band for each in households}) < len(BANDS):
        raise StreamidError(f"calibration needs a cohort with {MEMBERS + 2} or more speakers of one corpus, and speech")
    arrays = fit_space(worlds)
    by_band = [[each for each in households if each.band == band] for band in range(len(BANDS))]
    heard = ([clip.voiceprint for each in some for clip in each.clips] for some in by_band)
    floors = ([noise_floor(each.spectra, each.seconds) for each in prints] for prints in heard)
    arrays["floors"] = np.array([np.mean(each, axis=0) for each in floors], np.float32)
    for band, ubm in enumerate(extractor.ubms):
        fitted = fit_changes(ubm, by_band[band])
        arrays |= {f"{BANDS[band]}/{name}": array for name, array in fitted.items()}
    scored = score_households(Space(arrays, extractor.ubms), households)
    normalisation = fit_normalisation(scored)
    short = ~scored.moved & (scored.seconds <= max(SENTENCE_SECONDS, scored.seconds.min()))
    sentence = round(float(np.median(scored.scores(normalisation, NO_PEERS)[scored.true & short[:, None]])), 3)
    thresholds = household_thresholds(scored, normalisation)
    unlinked = Calibration(extractor.digest, origin, normalisation, thresholds, (), sentence, write_arrays(arrays))
    return msgspec.structs.replace(unlinked, link=_fit_link(Model(extractor, unlinked), households))


def _fit_link(model: Model, households: Sequence[Household]) -> tuple[float, ...]:
    """A household's clips share a channel, as the turns of one stream do."""
    inputs, same = [], []
    for band, _, members, clips in households:
        guests = [clip for clip in clips if clip.speaker >= len(members)]
        if not guests:
            continue
        sums, scales = map(np.array, zip(*(tracked(model, clip.features, band) for clip in guests), strict=True))
        for index, clip in enumerate(guests[:-1]):
            ratios = same_voice_ratios(model.change_models[band], sums[index], sums[index + 1 :], scales.mean())
            others = [(other.voiceprint, band) for other in guests[index + 1 :]]
            inputs.append(model.link_inputs(clip.voiceprint, band, others, ratios))
            same += [other.speaker == clip.speaker for other in guests[index + 1 :]]
    return tuple(fit_logistic(np.concatenate(inputs), np.array(same)).round(4).tolist())
