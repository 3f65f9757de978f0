"""From folders of speakers, rooms and noises to a finished model, in stages that each leave one file."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from streamid.audio import WIDE_RATE, Samples
from streamid.calibrating.calibrate import calibrate
from streamid.calibrating.cohort import Cohort
from streamid.dsp.vad import VadWeights
from streamid.errors import StreamidError
from streamid.models.arrays import ArrayFile, write_arrays
from streamid.simulation.channels import Simulator
from streamid.training import corpus
from streamid.training.corpus import BABBLE_VOICES, Talker
from streamid.training.embedder import train_embedder
from streamid.training.plan import MIN_SPEAKERS, RESULTS, Plan
from streamid.training.ubm import MIN_SECONDS, train_ubms
from streamid.training.vad import train_vad
from streamid.voices import disk
from streamid.voices.models import CALIBRATION_FILE, COHORT_FILE, ModelFiles, load_extractor

# The other stages grow with the embedder's steps, from the least that gives a working model up to their full size.
FULL_SIZE_STEPS = 2500
VAD_STEPS, LEAST_VAD_STEPS = 2500, 60
UBM_EFFORT, LEAST_UBM_EFFORT = 1.0, 0.1
CALIBRATION_EFFORT, LEAST_CALIBRATION_EFFORT = 3.0, 0.15
VAD_BABBLE_VOICES = (5, 14)  # fewer would be speech
COHORT_SECONDS, COHORT_ROOMS, COHORT_NOISES = 24, 60, 40  # of each speaker; and at most

Advance = Callable[[float], None]  # is told each share of a stage as it is done
Watch = Callable[[str], AbstractContextManager[Advance]]  # is entered with each stage's name


def train(plan: Plan, output: Path, watch: Watch) -> None:
    """A stage whose file is in the work folder is skipped."""
    work = plan.prepare(output)
    torch.set_num_threads(1)  # so that the result does not depend on the number of cores
    torch.set_flush_denormal(True)
    stages, files = _Stages(plan, work, watch), ModelFiles.inside(work)
    try:
        with FileLock(work / ".lock", timeout=0):
            for name, path, make in (
                ("vad", files.vad, stages.vad),
                ("embedder", files.embedding, stages.embedder),
                ("ubm", files.background, stages.ubm),
                ("cohort", work / COHORT_FILE, stages.cohort),
                ("calibration", work / CALIBRATION_FILE, stages.calibration),
            ):
                if not path.exists():
                    stages.decode()
                    with watch(name) as advance:
                        disk.replace(path, make(advance))
            for name in RESULTS:
                disk.replace(output / name, (work / name).read_bytes())
    except Timeout:
        raise StreamidError(f"another run is training into {output}") from None
    finally:
        torch.set_flush_denormal(False)


class _Stages:
    """Each draws its randomness afresh from the seed, so that it does not matter which were skipped."""

    def __init__(self, plan: Plan, work: Path, watch: Watch) -> None:
        self._plan, self._work, self._watch = plan, work, watch
        self._size = min(plan.steps / FULL_SIZE_STEPS, 1)
        self._seen: list[Talker] = []
        self._held: list[Talker] = []

    def decode(self) -> None:
        if self._seen:
            return
        folders, talkers = self._plan.speakers, []
        with self._watch("decode") as advance:
            simulator = Simulator(self._rooms(self._plan.rooms), list(self._noises.values()))
            for folder in folders:
                talkers += corpus.load_corpus(
                    folder, self._work, simulator, lambda share: advance(share / len(folders))
                )
        enough = [talker.corpus for talker in talkers if len(talker.speech) >= corpus.HELD_OUT_SECONDS * WIDE_RATE]
        if (found := max(enough.count(folder.name) for folder in folders)) < MIN_SPEAKERS:
            shutil.rmtree(self._work)  # nothing has been trained, and it would refuse the mended data
            raise StreamidError(
                f"training needs at least {MIN_SPEAKERS} speakers in one folder, each with "
                f"{corpus.HELD_OUT_SECONDS} s of speech; found {found}"
            )
        self._seen, self._held = corpus.hold_out(talkers)

    def vad(self, advance: Advance) -> bytes:
        steps, simulator = max(round(VAD_STEPS * self._size), LEAST_VAD_STEPS), self._simulator(VAD_BABBLE_VOICES)
        return write_arrays(train_vad(self._seen, simulator, steps, self._work, self._plan.seed, advance)._asdict())

    def embedder(self, advance: Advance) -> bytes:
        plan, simulator = self._plan, self._simulator(BABBLE_VOICES)
        return train_embedder(self._seen, simulator, plan.steps, self._work, plan.seed, advance)

    def ubm(self, advance: Advance) -> bytes:
        vad = VadWeights(**ArrayFile(ModelFiles.inside(self._work).vad.read_bytes()))
        effort = max(UBM_EFFORT * self._size, LEAST_UBM_EFFORT)
        return train_ubms(self._seen, self._simulator(BABBLE_VOICES), vad, self._plan.seed, advance, effort)

    def cohort(self, _: Advance) -> bytes:
        """What another embedder calibrates itself on, if this model is shipped. So it holds no private audio."""
        plan, rng = self._plan, np.random.default_rng(self._plan.seed)
        talkers = _shuffled([talker for talker in self._held if talker.corpus not in plan.private], rng)
        rooms = self._rooms([folder for folder in plan.rooms if folder.name not in plan.private])
        noises = self._joined_noises([folder for folder in plan.noises if folder.name not in plan.private])
        sounds = _shuffled(rooms, rng)[:COHORT_ROOMS], _shuffled(noises, rng)[:COHORT_NOISES]
        return self._cohort(talkers, COHORT_SECONDS, *sounds).encode()

    def calibration(self, advance: Advance) -> bytes:
        plan, rng = self._plan, np.random.default_rng(self._plan.seed)
        sounds = self._rooms(plan.rooms), self._joined_noises(plan.noises)
        seen = [talker for talker in self._seen if len(talker.speech) > MIN_SECONDS * WIDE_RATE]
        held, more = (self._cohort(_shuffled(each, rng), corpus.MAX_SECONDS, *sounds) for each in (self._held, seen))
        extractor = load_extractor(ModelFiles.inside(self._work))
        effort = max(CALIBRATION_EFFORT * self._size, LEAST_CALIBRATION_EFFORT)
        return calibrate(extractor, held, self._origin(), advance, effort=effort, seed=plan.seed, more=more).encode()

    @cached_property
    def _responses(self) -> dict[Path, list[Samples]]:
        return {folder: corpus.read_rooms([folder]) for folder in self._plan.rooms}

    @cached_property
    def _noises(self) -> dict[Path, list[Samples]]:
        return {folder: corpus.read_noises(folder) for folder in self._plan.noises}

    def _rooms(self, folders: list[Path]) -> list[Samples]:
        return [room for folder in folders for room in self._responses[folder]]

    def _joined_noises(self, folders: list[Path]) -> list[Samples]:
        return [noise for folder in folders for noise in self._noises[folder]]

    def _simulator(self, voices: tuple[int, int]) -> Simulator:
        rng = np.random.default_rng(self._plan.seed)
        babbles = corpus.make_babbles([talker.speech for talker in self._seen], voices, rng)
        return Simulator(self._rooms(self._plan.rooms), [*self._noises.values(), babbles])

    def _cohort(self, talkers: list[Talker], seconds: int, rooms: list[Samples], noises: list[Samples]) -> Cohort:
        names = [folder.name for folder in self._plan.speakers]
        speech = [talker.speech[: seconds * WIDE_RATE].astype(np.float32) for talker in talkers]
        return Cohort(speech, np.array([names.index(talker.corpus) for talker in talkers], np.int64), rooms, noises)

    def _origin(self) -> dict[str, object]:
        corpora = {}
        for name in (folder.name for folder in self._plan.speakers):
            lengths = [len(talker.speech) for talker in (*self._seen, *self._held) if talker.corpus == name]
            corpora[name] = {
                "speakers": len(lengths),
                "held_out": sum(talker.corpus == name for talker in self._held),
                "hours": round(sum(lengths) / WIDE_RATE / 3600, 2),
            }
        rooms, noises = (
            {folder.name: len(each) for folder, each in kind.items()} for kind in (self._responses, self._noises)
        )
        return {"command": self._plan.command, "data": {"speakers": corpora, "rooms": rooms, "noises": noises}}


def _shuffled[Item](items: Sequence[Item], rng: np.random.Generator) -> list[Item]:
    return [items[index] for index in rng.permutation(len(items))]
