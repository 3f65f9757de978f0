"""A voice's records are derived from its stored audio, and built again whenever they are stale or damaged."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamid.audio import Block
from streamid.config.engine import Preset
from streamid.dsp.frontend import Frontend
from streamid.dsp.presets import BANDS, FRONTENDS, TELEPHONE, WIDE
from streamid.engine.gallery import Entry
from streamid.errors import StreamidError
from streamid.models.arrays import Arrays, write_arrays
from streamid.models.em import train_mixture
from streamid.models.model import Model
from streamid.models.sketches import sketch
from streamid.voices.layouts import read_exactly
from streamid.voices.profile import MIN_ENROLLED_SECONDS, Speaker, digest
from streamid.voices.recording import Recording
from streamid.voices.store import VoiceStore

log = logging.getLogger(__name__)

PAPER_GAUSSIANS, PAPER_MAX_FRAMES = 32, 40_000


@dataclass(frozen=True)
class Recipe:
    """The one way from recordings to a voice, for enrolment, for evaluation and for rebuilding."""

    model: Model
    preset: Preset
    seed: int = 0  # of the paper's GMMs

    @property
    def key(self) -> str:
        return f"{self.model.key} {self.preset}"

    def file_name(self, version: str) -> str:
        return f"voice-{digest(f'{self.key} {version}')}.npz"

    def build(self, blocks: Sequence[Block], telephone_band: Sequence[bool]) -> Arrays:
        """A record in every band that the recordings fill."""
        from streamid.models.enrolled import Enrolled  # with SciPy's FFT and PyAV, which listening need not wait for

        wide, arrays = [block for block, narrow in zip(blocks, telephone_band, strict=True) if not narrow], {}
        for band, audio in ({WIDE: wide, TELEPHONE: blocks} if wide else {TELEPHONE: blocks}).items():
            made = Enrolled(self.model.extractor, audio, band)
            record = self.model.space.record(made.own, made.copies, band)
            # A band may have less than enrolment asks for. Calibration knows nothing that short, and would trust it.
            record["conditions"]["seconds"] = max(made.own.seconds, MIN_ENROLLED_SECONDS)
            arrays[BANDS[band]] = record.view(np.uint8)
            if self.preset == "paper":
                arrays |= {f"{BANDS[band]}/{name}": each for name, each in self._paper_mixture(audio, band).items()}
        return arrays

    def entry(self, speaker_id: str, name: str, groups: tuple[str, ...], version: str, voice: Arrays) -> Entry:
        records = (
            self.model.space.unpack(voice[name], band) if name in voice else None for band, name in enumerate(BANDS)
        )
        sketches = tuple(b"" if record is None else sketch(record["embedding"][0]) for record in records)
        return Entry(speaker_id, name, groups, version, sketches)

    def _paper_mixture(self, blocks: Sequence[Block], band: int) -> Arrays:
        """Trained by EM on that speaker alone."""
        frontend = Frontend(FRONTENDS["paper"], band=band)
        features = np.concatenate([frontend.features(block.samples, block.rate, band) for block in blocks])
        return train_mixture(features[:: -(-len(features) // PAPER_MAX_FRAMES)], PAPER_GAUSSIANS, self.seed)._asdict()


def stored_recordings(speaker: Speaker) -> list[Recording]:
    return [Recording.stored(speaker.folder / recording.file) for recording in speaker.profile.recordings]


def read_voice(path: Path) -> Arrays | None:
    with suppress(OSError, ValueError):
        return read_exactly(path.read_bytes())
    return None


def rebuild_voice(store: VoiceStore, speaker: Speaker, recipe: Recipe) -> Arrays:
    log.info("Building the voice of %s from their stored audio.", speaker.profile.name)
    blocks = [recording.block for recording in stored_recordings(speaker)]
    voice = recipe.build(blocks, speaker.profile.telephone_bands)
    with suppress(OSError, StreamidError), store.locked():  # a read-only folder only means building it again
        if store.by_id(speaker.folder.name) == speaker:  # or this would displace a newer one
            store.save_file(speaker.folder / recipe.file_name(speaker.profile.version), write_arrays(voice), "*.npz")
    return voice
