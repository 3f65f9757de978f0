"""The models folder, as a running daemon uses it. A change returns once live streams have it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from streamid.service.reloader import Reloader
from streamid.service.voice_jobs import AudioFile, VoiceJobs
from streamid.service.voice_worker import VoiceWorker, WorkerError
from streamid.voices.enrolment import Enrolment
from streamid.voices.recording import Recording


class Voices:
    """Used only on the network thread."""

    def __init__(self, reloader: Reloader) -> None:
        self._reloader = reloader
        self._worker = VoiceWorker(lambda: reloader.config)
        self._reader = VoiceWorker(lambda: reloader.config)  # for quick look-ups, which must not wait for an enrolment
        self._calibrator: VoiceWorker | None = None
        self._one_change = asyncio.Lock()
        self.run, self.read = self._worker.run, self._reader.run

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Around jobs that change the folder."""
        async with self._one_change:
            with self._reloader.held():  # until the worker has done all the slow work
                yield
                await self.run(VoiceJobs.derive)
            if problem := await asyncio.wrap_future(self._reloader.catch_up()):
                raise WorkerError(f"the change is stored, but live streams do not have it yet: {problem}")

    async def check_name(self, name: str) -> str:
        """The name as it would be stored. Raises if it could not be."""
        return await self.read(VoiceJobs.check_name, name)

    async def enrol(
        self, name: str, audio: Recording | AudioFile, force: bool, groups: Sequence[str] = ()
    ) -> Enrolment:
        async with self.changing():
            return await self.run(VoiceJobs.enrol, name, audio, force, groups)

    async def switch_model(self, source: str) -> None:
        """Calibrating takes minutes, so it has a worker of its own, and people can be enrolled meanwhile."""
        self._calibrator = calibrator = VoiceWorker(lambda: self._reloader.config)
        try:
            await calibrator.run(VoiceJobs.prepare_model, source)
            async with self.changing():
                await calibrator.run(VoiceJobs.adopt_model)
        finally:
            calibrator.close()

    def close(self) -> None:
        self._worker.close()
        self._reader.close()
        if self._calibrator:
            self._calibrator.close()
