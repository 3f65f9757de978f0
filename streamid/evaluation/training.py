"""Enrols a corpus's speakers in memory."""

from collections.abc import Sequence
from typing import NamedTuple

from streamid.dsp.presets import TELEPHONE
from streamid.engine.gallery import Entry, Gallery
from streamid.errors import AudioError
from streamid.evaluation.corpus import Corpus, Track, draw_evenly
from streamid.models.arrays import Arrays
from streamid.models.calibration import Thresholds
from streamid.voices.derived import Recipe


class Trained(NamedTuple):
    """Every speaker's voice, from one length of training audio. The gallery's rows are the corpus's numbers."""

    seconds: float
    gallery: Gallery

    def with_thresholds(self, thresholds: Thresholds | None) -> Trained:
        old = self.gallery
        return self._replace(gallery=Gallery(old.model, old.preset, old.entries, old.fetch, thresholds))


def train(corpus: Corpus, recipe: Recipe, lengths: Sequence[float], track: Track) -> list[Trained]:
    voices: dict[float, dict[Entry, Arrays]] = {seconds: {} for seconds in lengths}
    for name, excerpts in track(list(zip(corpus.names, corpus.training, strict=True)), description="Training"):
        blocks = [excerpt.read() for excerpt in excerpts]
        for seconds, built in voices.items():
            shares, _ = draw_evenly(excerpts, seconds, len(excerpts))
            heard = [
                block._replace(samples=block.samples[: share.stop - share.start])
                for block, share in zip(blocks, shares, strict=True)
            ]
            if not any(
                recipe.model.extractor.speech(each.samples, each.rate, TELEPHONE).speech.any() for each in heard
            ):
                raise AudioError(f"the first {seconds:g} s of {name}'s audio hold no speech; raise --train-seconds")
            voice = recipe.build(heard, [share.telephone_band for share in shares])
            built[recipe.entry(name, name, (), f"{seconds:g} s", voice)] = voice
    return [Trained(seconds, Gallery(recipe.model, recipe.preset, each, each.get)) for seconds, each in voices.items()]
