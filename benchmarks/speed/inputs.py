"""The audio and the models folders that the sections use, made on first use and kept in the user's cache folder."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from functools import cache, cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import platformdirs
import soundfile
import soxr

from benchmarks.crowds import fill
from benchmarks.trials import Span
from streamid.audio import WIDE_RATE
from streamid.config import Config
from streamid.engine.gallery import Gallery
from streamid.sources.files import find_files, find_speakers, read_audio
from streamid.voices.choice import Choice
from streamid.voices.enrolment import Enroller
from streamid.voices.loading import Loader
from streamid.voices.recording import Recording
from streamid.voices.store import VoiceStore

CACHE = platformdirs.user_cache_path("streamid-benchmarks")
FORMATS = {  # suffix, rate and soundfile's subtype
    "WAV 16 kHz": ("wav", 16000, "PCM_16"),
    "WAV 8 kHz": ("wav", 8000, "ULAW"),
    "FLAC": ("flac", 16000, "PCM_16"),
}
SPEAKERS, CROWD, CLIP_SECONDS = 48, 10_000, 5
TALKERS, TURN_SECONDS = 4, (3, 9)


class Inputs:
    def __init__(self, speech: Path, embedding: Path | None = None, quick: bool = False) -> None:
        self.speech, self.embedding, self.quick = speech.resolve(), embedding and embedding.resolve(), quick
        self.folder = CACHE / hashlib.sha256(bytes(self.speech)).hexdigest()[:12]
        self.enrolment = dict(islice(find_speakers(self.speech / "enroll").items(), SPEAKERS))
        self.live_calls, self.live_seconds = self.size(200, 12), self.size(30, 4)  # for each way in

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def prepare(self) -> None:
        self.crowd()
        self.peer_models()
        if self.embedding:
            self.embedding_models()

    @cached_property
    def test_speech(self) -> dict[str, np.ndarray]:
        return {name: _wide(find_files(self.speech / "test" / name)) for name in self.enrolment}

    def clips(self, count: int, form: str = "WAV 16 kHz", seconds: int = CLIP_SECONDS) -> list[str]:
        """Files of test speech, each in a folder named for its speaker. They repeat once the speech runs out."""
        suffix, rate, subtype = FORMATS[form]

        def make(folder: Path) -> None:
            for number, (name, samples) in enumerate(islice(cycle(self.test_speech.items()), count)):
                start = number // len(self.test_speech) * seconds * WIDE_RATE
                clip = samples.take(np.arange(start, start + seconds * WIDE_RATE), mode="wrap")
                (folder / name).mkdir(exist_ok=True)
                soundfile.write(folder / name / f"{number}.{suffix}", _resampled(clip, rate), rate, subtype)

        return find_files(self.made(f"clips-{count}x{seconds}s-{rate}-{subtype}-{suffix}", make))

    def long_file(self, minutes: int, form: str = "WAV 16 kHz") -> str:
        """Every speaker in turn, over and over."""
        suffix, rate, subtype = FORMATS[form]

        def make(folder: Path) -> None:
            turns = cycle([_resampled(samples, rate) for samples in self.test_speech.values()])
            with soundfile.SoundFile(folder / f"long.{suffix}", "w", rate, 1, subtype) as file:
                while (left := minutes * 60 * rate - file.frames) > 0:
                    file.write(next(turns)[:left])

        return find_files(self.made(f"long-{minutes}min-{rate}-{subtype}-{suffix}", make))[0]

    def corpus(self, speakers: int) -> Path:
        """The first speakers' `enroll/` and `test/`."""

        def make(folder: Path) -> None:
            for part in "enroll", "test":
                for name in islice(self.enrolment, speakers):
                    shutil.copytree(self.speech / part / name, folder / part / name, copy_function=shutil.copyfile)
                    (folder / part / name).chmod(0o700)

        return self.made(f"corpus-{speakers}", make)

    def conversation(self, minutes: int) -> tuple[str, list[Span]]:
        """A few speakers take turns, and repeat themselves. A shorter one is the start of a longer."""
        rng, names, spans = np.random.default_rng(0), list(self.enrolment)[:TALKERS], [Span(0, 0, "")]
        while (start := spans[-1].end) < 60 * minutes:
            speaker = rng.choice([name for name in names if name != spans[-1].speaker])
            spans.append(Span(start, min(start + round(rng.uniform(*TURN_SECONDS), 2), 60 * minutes), str(speaker)))

        def make(folder: Path) -> None:
            left = {name: self.test_speech[name] / self.test_speech[name].std() * 0.05 for name in names}
            with soundfile.SoundFile(folder / "conversation.wav", "w", WIDE_RATE, 1) as file:
                for start, end, name in spans[1:]:
                    size = round((end - start) * WIDE_RATE)
                    file.write(left[name][:size].clip(-1, 1))
                    left[name] = np.roll(left[name], -size)

        return find_files(self.made(f"conversation-{minutes}min", make))[0], spans[1:]

    def models(self, preset: str = "default") -> Path:
        def make(folder: Path) -> None:
            VoiceStore(folder).configure(preset=preset)
            enroller = Enroller(_loader(folder))
            for name, files in self.enrolment.items():
                enroller.enrol(name, [Recording.read(file) for file in files], force=True)

        folder = self.made(f"models-{preset}-{SPEAKERS}", make)
        gallery_of(folder)  # stale voices are rebuilt now, and not while being timed
        return folder

    def embedding_models(self) -> Path:
        if not self.embedding:
            raise RuntimeError("this needs --embedding")

        def make(folder: Path) -> None:
            shutil.copytree(self.models(), folder, dirs_exist_ok=True)
            Choice(_loader(folder), str(self.embedding)).adopt()

        folder = self.made(f"models-embedding-{hashlib.sha256(self.embedding.read_bytes()).hexdigest()[:12]}", make)
        gallery_of(folder)
        return folder

    def crowd(self) -> Path:
        """The speakers, among synthetic voices."""

        def make(folder: Path) -> None:
            shutil.copytree(self.models(), folder, dirs_exist_ok=True)
            fill(_loader(folder), CROWD)

        return self.made("models-crowd", make, gallery_of(self.models()).fingerprint)

    def peer_models(self) -> Path:
        """The paper preset's very models, in a file that a peer can read without streamid."""

        def make(folder: Path) -> None:
            models = list(map(gallery.fetch, gallery.entries))
            stacked = {key: np.stack([model[key] for model in models]) for key in models[0] if "/" in key}
            np.savez(folder / "models.npz", names=gallery.names, **stacked)

        gallery = gallery_of(self.models("paper"))
        return self.made("models-peer", make, gallery.fingerprint) / "models.npz"

    def made(self, name: str, make: Callable[[Path], None], version: str = "") -> Path:
        """A cached folder. A new version takes the place of the others."""
        folder, unfinished = self.folder / f"{name}{version and '@'}{version}", self.folder / f"{name}.part"
        if not folder.exists():
            print(f"Making {folder}", file=sys.stderr)
            for stale in unfinished, *self.folder.glob(f"{name}@*"):
                shutil.rmtree(stale, ignore_errors=True)
            unfinished.mkdir(0o700, parents=True)
            make(unfinished)
            unfinished.rename(folder)
        return folder


def _loader(models: Path) -> Loader:
    return Loader(Config().with_models(models))


@cache
def gallery_of(models: Path) -> Gallery:
    return _loader(models).load()


def _wide(files: list[str]) -> np.ndarray:
    return np.concatenate([soxr.resample(*read_audio(file), WIDE_RATE) for file in files])


def _resampled(samples: np.ndarray, rate: int) -> np.ndarray:
    return soxr.resample(samples, WIDE_RATE, rate).clip(-1, 1)
