"""**Synthetic** voices, since enrolling thousands would take hours.

Each is a real voice's record with its embedding shuffled. It costs as much to load and score, but is like nobody.
"""

from collections.abc import Iterator
from itertools import count, cycle

import numpy as np

from streamid.dsp.presets import BANDS
from streamid.engine.gallery import Gallery
from streamid.models.arrays import Arrays, write_arrays
from streamid.voices.loading import Loader
from streamid.voices.profile import Profile, StoredRecording, encode

PREFIX = "synthetic"


def synthetic_voices(gallery: Gallery) -> Iterator[tuple[str, Arrays]]:
    """With their names, which go on from the size of the gallery."""
    rng, real = np.random.default_rng(len(gallery)), [row for name, row in gallery.rows.items() if PREFIX not in name]
    for number, row in zip(count(len(gallery)), cycle(real)):
        voice = {}
        for band, name in enumerate(BANDS):
            record = gallery.record(row, band).copy()
            record["embedding"] = rng.permuted(record["embedding"], axis=-1)
            record["direction"] = np.roll(record["direction"], number)
            voice[name] = record.view(np.uint8)
        yield f"{PREFIX} {number}", voice


def fill(loader: Loader, voices: int) -> None:
    """Write them straight into a folder, until it has that many. They have no audio, so suit only its present model."""
    gallery, recipe, entries = loader.load(), loader.recipe(), []
    for number, (name, voice) in zip(range(len(gallery), voices), synthetic_voices(gallery), strict=False):
        profile = Profile(name, (StoredRecording(f"{number:024x}.flac", 30.0, 25.0, False),))
        (folder := loader.store.folder / "speakers" / f"{number:016x}").mkdir()
        (folder / "speaker.json").write_bytes(encode(profile))
        (folder / recipe.file_name(profile.version)).write_bytes(write_arrays(voice))
        entries.append(recipe.entry(folder.name, name, (), profile.version, voice))
    loader.store.listings()
    loader.remember([*gallery.entries, *entries], recipe)
