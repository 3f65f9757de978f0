import numpy as np
from engine_rig import gallery
from voice_rig import NAMES, unheard

from streamid.dsp.presets import TELEPHONE, WIDE


def scores(voices, band):
    extractor, samples = voices.model.extractor, unheard("John")
    prints = {each: extractor.voiceprint([extractor.speech(samples, 16000, each)], each) for each in (WIDE, TELEPHONE)}
    return dict(zip(voices.names, voices.score(voices.probes(prints, band), np.arange(len(voices))), strict=True))


def test_each_band_is_scored_against_peers_in_that_band():
    mixed, others = gallery(narrow=["John"]), [name for name in NAMES if name != "John"]
    assert scores(mixed, WIDE) == scores(gallery(others), WIDE) | {"John": scores(mixed, TELEPHONE)["John"]}
