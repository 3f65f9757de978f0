"""The scores behind the paper's three rules, against slow, obvious references."""

import numpy as np
import pytest
import soxr
from engine_rig import CONFIG, KINDS, Listener, gallery, talk
from scipy.special import logsumexp
from scipy.stats import norm
from voice_rig import NAMES, unheard

from streamid.dsp.frontend import Frontend
from streamid.dsp.lanes import aligned
from streamid.dsp.presets import BANDS, FRONTENDS, TELEPHONE, WIDE
from streamid.engine.banks import Aligned
from streamid.engine.candidates import CANDIDATES, CandidateBank
from streamid.engine.rules import Rules
from streamid.engine.tally import NOBODY
from streamid.models.space import OFFSET_STEP

bands = pytest.mark.parametrize("band", [WIDE, TELEPHONE])


def scored(voices, band):
    """Some aligned frames, and everyone's scores on them."""
    extractor = voices.model.extractor
    framed = next(extractor.frontend(band).recording(unheard("John", 2), 16000))
    chosen = framed.scored(band)
    frames = Aligned(framed.features, chosen, extractor.ubms[band].aligner.align(framed.features, chosen))
    scores = voices.bank.score(len(framed.frames), [None] * band + [frames], None)
    assert len(chosen) > 30
    return frames, scores[chosen, : len(voices)]


@bands
def test_adapted_scores_are_likelihood_ratios_to_the_ubm(band):
    voices = gallery()
    ubm, ((features, chosen, (top, posteriors)), scores) = voices.model.extractor.ubms[band], scored(voices, band)
    means, deviations = ubm["means"][top], ubm["deviations"][top]
    features = features[chosen, None, : means.shape[-1]]
    for row in range(len(voices)):
        adapted = means + voices.record(row, band)["offsets"][0][top] * OFFSET_STEP * deviations
        ratios = (norm.logpdf(features, adapted, deviations) - norm.logpdf(features, means, deviations)).sum(axis=2)
        np.testing.assert_allclose(scores[:, row], logsumexp(ratios, axis=1, b=posteriors), atol=2e-3)


@bands
def test_candidates_score_as_they_do_among_everyone(band):
    voices, rng = gallery(extras=8), np.random.default_rng(0)
    bank, (frames, expected) = CandidateBank(voices.model.extractor.ubms), scored(voices, band)
    bank.open([0, 1, 2])
    for _ in range(5):  # voices come and go, and their places are used again
        for slot, (count, own) in enumerate([(CANDIDATES, band), (CANDIDATES - 1, band), (CANDIDATES, 1 - band)]):
            wanted = rng.permutation(len(voices))[:count].tolist()
            bank.hold(slot, own, wanted, voices)
            assert set(bank.rows(slot)) - {NOBODY} == set(wanted)
    rows, slots = bank.rows(np.arange(3)), rng.integers(3, size=len(frames.features))
    scores = aligned(len(slots), bank.width)
    for part in range(20), range(20, len(slots)):
        bank.score(band, frames, slots, part, scores)
    slots = slots[frames.chosen]
    scores, expected = scores[frames.chosen, :CANDIDATES], np.take_along_axis(expected, rows[slots], axis=1)
    held = (bank.rows(slots) != NOBODY) & (slots != 2)[:, None]
    np.testing.assert_allclose(scores[held], expected[held], atol=2e-3)
    assert (scores[slots == 1].argmin(axis=1) == rows[1].argmin()).all() and not scores[slots == 2].any()


def test_streams_share_their_candidates_and_give_them_up():
    voices = gallery(extras=40)
    bank = CandidateBank(voices.model.extractor.ubms)
    for first in range(0, 32, CANDIDATES):
        bank.open(list(range(50)))
        for slot in range(50):
            bank.hold(slot, WIDE, list(range(first, first + CANDIDATES)), voices)
    assert len(np.unique(bank.arrays.places[:50])) == bank.arrays.places.max() == CANDIDATES


def test_candidates_stay_while_the_best_voice_is_among_them():
    rules, rows = Rules(gallery(**KINDS["large"]), CONFIG.decision), np.arange(CANDIDATES)
    rules.open([0, 1])
    assert rules.takes(0, rows, WIDE) and not rules.takes(0, rows + CANDIDATES - 1, WIDE)
    assert rules.takes(0, rows + CANDIDATES, WIDE) and rules.takes(1, rows + CANDIDATES, WIDE)
    assert rules.takes(1, rows + CANDIDATES, TELEPHONE)
    rules.limit(0, "family")
    assert rules.takes(0, rows + CANDIDATES, WIDE)


@pytest.mark.parametrize(("band", "rate"), [(WIDE, 16000), (TELEPHONE, 8000)])
def test_the_papers_leaders_follow_from_each_speakers_gmm(band, rate):
    voices = gallery(preset="paper")
    samples = soxr.resample(talk("Cori", None, "John", seconds=3, pause=0), 16000, rate)
    framed = next(Frontend(FRONTENDS["paper"], band=band).recording(samples, rate))
    scores, ends = [], framed.frames["end"] / 16000
    for entry in voices.entries:
        weights, means, variances = (
            voices.fetch(entry)[f"{BANDS[band]}/{part}"] for part in ("weights", "means", "variances")
        )
        densities = norm.logpdf(framed.features[:, None, :20], means, np.sqrt(variances)).sum(axis=2)
        scores.append(logsumexp(densities, axis=1, b=weights))
    for decision in Listener(voices).play_samples(samples, rate).decisions:
        window = np.transpose(scores)[(ends <= decision.time) & (ends > decision.time - CONFIG.decision.window_seconds)]
        by_product = np.argsort(-window.sum(axis=0))  # which breaks ties, too
        voted = [np.bincount(window[:, by_product[:n]].argmax(axis=1)).argmax() for n in (1, 4, 2)]
        leaders = decision.leaders
        assert [leaders.product, leaders.vote, leaders.combo] == [NAMES[by_product[place]] for place in voted]
