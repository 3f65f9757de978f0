"""Recent turns: playing them, and learning a voice from those that a person has put a name to."""

import asyncio
import io
from functools import partial

import msgspec
import numpy as np
import soundfile
from aiohttp import web

from streamid.audio import from_pcm16
from streamid.events import Turn
from streamid.service.http.routes import Access, Route
from streamid.service.recent import KEPT_SECONDS, MAX_TURNS, Clip, RecentTurns
from streamid.service.voice_jobs import VoiceJobs
from streamid.service.voices import Voices
from streamid.voices.enrolment import Enrolment
from streamid.voices.profile import MIN_ENROLLED_SECONDS
from streamid.voices.recording import Recording


class KeptTurn(msgspec.Struct):
    """`said_to_be` is the name that a person has put to it. Until it is `learnt`, it waits for more of their speech."""

    id: str
    turn: Turn
    seconds: float
    said_to_be: str | None
    learnt: bool


class Recent(msgspec.Struct):
    """The newest turn comes first."""

    keeping: bool
    turns: list[KeptTurn]
    max_turns: int = MAX_TURNS
    kept_seconds: int = KEPT_SECONDS


class Keeping(msgspec.Struct, forbid_unknown_fields=True):
    keeping: bool


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    speaker: str


class Lesson(msgspec.Struct):
    """`enrolment` is null while the turns that are said to be this speaker's hold too little speech."""

    speaker: str
    speech_seconds: float
    wanted_seconds: float
    enrolment: Enrolment | None


class Turns:
    def __init__(self, voices: Voices, recent: RecentTurns) -> None:
        self._voices, self._recent = voices, recent
        self._one_correction = asyncio.Lock()

    def routes(self) -> list[Route]:
        route = partial(Route, access=Access.ALWAYS)
        return [
            route("GET", "/recent", self._list, "The turns whose audio is being kept"),
            route("PUT", "/recent", self._keep, "Start to keep recent turns in memory, or stop and forget them"),
            route("GET", "/recent/{turn}", self._play, "A turn's audio", media="audio/wav"),
            route("POST", "/recent/{turn}", self._correct, "Say whose a turn was, and learn from it"),
            route("DELETE", "/recent/{turn}", self._forget, "Forget a turn"),
        ]

    async def _list(self) -> Recent:
        turns = [
            KeptTurn(clip.id, clip.turn, round(len(clip.pcm) / clip.rate, 2), clip.said_to_be, clip.learnt)
            for clip in self._recent.clips()
        ]
        return Recent(self._recent.keeping, turns)

    async def _keep(self, body: Keeping) -> Recent:
        self._recent.keep(body.keeping)
        return await self._list()

    async def _play(self, turn: str) -> web.Response:
        clip, file = self._clip(turn), io.BytesIO()
        soundfile.write(file, clip.pcm, clip.rate, format="WAV")
        return web.Response(body=file.getvalue(), content_type="audio/wav")

    async def _correct(self, turn: str, body: Correction) -> Lesson:
        """It insists, as `?force=true` does. Short turns wait, and are enrolled together once they are enough."""
        async with self._one_correction:
            name, clip = await self._voices.check_name(body.speaker), self._clip(turn)
            if clip.learnt:
                raise web.HTTPConflict(text=f"that turn is now among the recordings of {clip.said_to_be}")
            clips = [
                each
                for each in reversed(self._recent.clips())
                if each is clip or (each.waiting and (each.said_to_be, each.rate) == (name, clip.rate))
            ]
            samples = from_pcm16(np.concatenate([each.pcm for each in clips]).data)
            seconds = await self._voices.run(VoiceJobs.speech_seconds, samples, clip.rate)
            enough = seconds >= MIN_ENROLLED_SECONDS
            recording = Recording(samples, clip.rate, "the audio")
            enrolment = await self._voices.enrol(name, recording, force=True) if enough else None
            self._recent.mark(clips, name, learnt=enough)
        return Lesson(name, seconds, MIN_ENROLLED_SECONDS, enrolment)

    async def _forget(self, turn: str) -> None:
        self._recent.forget([self._clip(turn)])

    def _clip(self, turn: str) -> Clip:
        for clip in self._recent.clips():
            if clip.id == turn:
                return clip
        raise web.HTTPNotFound(text="that turn is no longer kept")
