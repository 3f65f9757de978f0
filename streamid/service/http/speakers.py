"""The voice API: what `enroll`, `speakers`, `model`, `identify` and `verify` do, on a running daemon."""

import asyncio
from functools import partial
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from streamid.errors import StreamidError
from streamid.events import End
from streamid.names import clean_name
from streamid.service.http.bodies import AudioBody
from streamid.service.http.routes import Access, Route
from streamid.service.recent import RecentTurns
from streamid.service.voice_jobs import AudioFile, VoiceJobs
from streamid.service.voices import Voices
from streamid.verification.verifier import Method, Verification
from streamid.voices.enrolment import Enrolment, OtherPerson
from streamid.voices.models import LARGE_MEGABYTES
from streamid.voices.profile import RecordingSummary, SpeakerSummary

_FILENAME = "For messages. Its suffix names the format of a file without a header, such as call.ulaw"
Filename = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f]+$", max_length=255, description=_FILENAME)]


class FileQuery(msgspec.Struct, forbid_unknown_fields=True):
    filename: Filename = "the audio"


class EnrolQuery(FileQuery):
    force: Annotated[bool, msgspec.Meta(description="Store audio that seems to hold another person")] = False
    group: Annotated[str | None, msgspec.Meta(description="Put them in this group")] = None


class VerifyQuery(FileQuery):
    method: Method = "background"


class Renaming(msgspec.Struct, forbid_unknown_fields=True):
    name: str


class Merger(msgspec.Struct, forbid_unknown_fields=True):
    into: str


class ModelChoice(msgspec.Struct, forbid_unknown_fields=True):
    model: Literal["built-in", "large"]


class ModelStatus(msgspec.Struct):
    """`model` is `built-in`, `large` or a file's name. `problem` says why the last switch failed."""

    model: str
    switching: bool
    problem: str | None
    large_megabytes: int = LARGE_MEGABYTES


class Speakers:
    def __init__(self, voices: Voices, recent: RecentTurns) -> None:
        self._voices, self._recent = voices, recent
        self._switch: asyncio.Task[None] | None = None
        self._switch_problem: str | None = None

    def routes(self) -> list[Route]:
        route, recording = partial(Route, access=Access.ALWAYS), "/speakers/{name}/recordings/{recording}"
        return [
            route("GET", "/speakers", self._list, "Everyone who is enrolled"),
            route("GET", "/speakers/{name}", self._get, "One speaker"),
            route("POST", "/speakers/{name}", self._enrol, "Enrol a speaker, or add a recording"),
            route("PATCH", "/speakers/{name}", self._rename, "Rename a speaker"),
            route("DELETE", "/speakers/{name}", self._remove, "Remove a speaker, with their audio"),
            route("POST", "/speakers/{name}/merge", self._merge, "Move their recordings and groups to another speaker"),
            route("GET", "/speakers/{name}/recordings", self._list_recordings, "A speaker's recordings"),
            route("GET", recording, self._get_recording, "A recording, as FLAC or WAV", media="audio/*"),
            route("DELETE", recording, self._remove_recording, "Remove a recording"),
            route("PUT", "/speakers/{name}/groups/{group}", self._join, "Put a speaker in a group"),
            route("DELETE", "/speakers/{name}/groups/{group}", self._leave, "Take a speaker out of a group"),
            route("POST", "/identify", self._identify, "Name the speaker of a recording"),
            route("POST", "/verify/{name}", self._verify, "Accept or reject that a recording is of this speaker"),
            route("GET", "/model", self._get_model, "The model in use"),
            route("PUT", "/model", self._switch_model, "Start to switch the model", status=202),
        ]

    async def _list(self) -> list[SpeakerSummary]:
        return await self._voices.read(VoiceJobs.summaries)

    async def _get(self, name: str) -> SpeakerSummary:
        return await self._voices.read(VoiceJobs.summary, name)

    async def _enrol(self, name: str, query: EnrolQuery, body: AudioBody) -> Enrolment:
        """Answers once streams can name the voice. 409 means that the audio seems to hold another person."""
        groups = [] if query.group is None else [query.group]
        try:
            return await self._voices.enrol(name, AudioFile(query.filename, body), query.force, groups)
        except OtherPerson as error:
            raise web.HTTPConflict(text=f"{error.finding}. To insist, add ?force=true") from None

    async def _rename(self, name: str, body: Renaming) -> SpeakerSummary:
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.rename, name, body.name)
            self._recent.rename(clean_name(name), clean_name(body.name))
        return await self._get(body.name)

    async def _remove(self, name: str) -> None:
        """Answers once no stream can name the voice. Their recent turns go too."""
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.remove, name)
        self._recent.forget_speaker(clean_name(name))

    async def _merge(self, name: str, body: Merger) -> SpeakerSummary:
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.merge, name, body.into)
            self._recent.rename(clean_name(name), clean_name(body.into))
        return await self._get(body.into)

    async def _list_recordings(self, name: str) -> list[RecordingSummary]:
        return await self._voices.read(VoiceJobs.recording_summaries, name)

    async def _get_recording(self, name: str, recording: str) -> web.Response:
        suffix, content = await self._voices.read(VoiceJobs.recording_file, name, recording)
        return web.Response(body=content, content_type=f"audio/{suffix[1:]}")

    async def _remove_recording(self, name: str, recording: str) -> None:
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.remove_recording, name, recording)

    async def _join(self, name: str, group: str) -> None:
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.group, group, name)

    async def _leave(self, name: str, group: str) -> None:
        async with self._voices.changing():
            await self._voices.run(VoiceJobs.group, group, name, member=False)

    async def _identify(self, query: FileQuery, body: AudioBody) -> End:
        return await self._voices.run(VoiceJobs.identify_file, AudioFile(query.filename, body))

    async def _verify(self, name: str, query: VerifyQuery, body: AudioBody) -> Verification:
        """A rejected claim has status 200 too: read `accepted`."""
        return await self._voices.run(VoiceJobs.verify_file, name, AudioFile(query.filename, body), query.method)

    async def _get_model(self) -> ModelStatus:
        switching = self._switch is not None  # first, or a switch could end unseen between the two
        return ModelStatus(await self._voices.read(VoiceJobs.model_name), switching, self._switch_problem)

    async def _switch_model(self, body: ModelChoice) -> ModelStatus:
        """The large one is downloaded and calibrated, which takes minutes. `GET /model` follows that."""
        await self._voices.read(VoiceJobs.check_own_model)
        if self._switch:
            raise web.HTTPConflict(text="the model is being switched already")
        self._switch, self._switch_problem = asyncio.create_task(self._switch_to(body.model)), None
        return await self._get_model()

    async def _switch_to(self, model: str) -> None:
        try:
            await self._voices.switch_model(model)
        except StreamidError as error:
            self._switch_problem = str(error)
        finally:
            self._switch = None
