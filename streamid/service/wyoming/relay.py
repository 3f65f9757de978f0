"""One client's connection, joined to one of its own to the recogniser."""

import asyncio
import contextlib
import logging
import time
from collections import deque

from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import async_write_event

from streamid.config import Config
from streamid.config.wyoming import Drop, recogniser_address
from streamid.errors import StreamidError
from streamid.events import Decision
from streamid.service.mqtt.sink import MqttSink
from streamid.service.uploads import UploadSource
from streamid.service.wyoming.command import Command
from streamid.service.wyoming.messages import Message, read_message

CONNECT_SECONDS = 4.0  # Home Assistant gives a server 5 s to describe itself
IDLE_SECONDS = 120.0  # with no message either way. A large model on a small computer can think for a minute
MAX_UNANSWERED = 16  # commands on one connection; Home Assistant sends one
# Of `wait_seconds`: when the engine's answer is due, and the broker's acknowledgement. Timers run a little late.
ENGINE_SHARE, BROKER_SHARE = 0.7, 0.9
POLL_SECONDS = 0.001

log = logging.getLogger(__name__)


async def send_error(client: asyncio.StreamWriter, text: str) -> None:
    """The last message on a connection."""
    with contextlib.suppress(OSError, RuntimeError):  # the client has gone, or has had its error
        await async_write_event(Error(f"streamid: {text}", "streamid").event(), client)
        client.write_eof()


def is_dropped(verdict: Decision | None, drop: Drop) -> bool:
    state = verdict.state if verdict else "undecided"
    return state != "speaker" if drop == "unnamed" else drop == "strangers" and state == "unknown"


class Relay:
    def __init__(
        self,
        client: asyncio.StreamWriter,
        config: Config,
        uploads: UploadSource,
        mqtt: MqttSink,
        counters: dict[str, float],
    ) -> None:
        self._client, self._config, self._settings = client, config, config.wyoming
        self._uploads, self._mqtt, self._counters = uploads, mqtt, counters
        self._recogniser: asyncio.StreamWriter | None = None
        self._hearing: Command | None = None  # until its `audio-stop`
        self._unanswered: deque[Command] = deque()
        self._verdict: Decision | None = None  # of the last command that was answered
        self._expects_answer = True  # to something other than a command, such as `describe`
        self._idle = asyncio.timeout(IDLE_SECONDS)

    async def run(self, requests: asyncio.StreamReader) -> None:
        """Until the client has gone. Whatever happens, every command gives the last speaker a value."""
        problem = "the client hung up before its audio ended"
        try:
            async with self._idle, asyncio.TaskGroup() as tasks:
                if answers := await self._connect():
                    tasks.create_task(self._pass_answers(answers))
                await self._pass_requests(requests)
        except* StreamidError as errors:
            await self._fail(problem := str(errors.exceptions[0]))
        except* TimeoutError:
            await self._fail(problem := f"neither side sent anything for {IDLE_SECONDS:.0f} s")
        except* OSError:
            pass  # the client has gone
        finally:
            if self._recogniser:
                self._recogniser.transport.abort()
            for command in self._unanswered:
                command.close(problem)
                self._mqtt.command_finished(command.stream, None)

    async def _connect(self) -> asyncio.StreamReader | None:
        assert self._settings.asr
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                answers, self._recogniser = await asyncio.open_connection(*recogniser_address(self._settings.asr))
        except OSError as error:
            await self._fail(f"cannot reach the recogniser at {self._settings.asr}: {str(error) or 'no answer'}")
            return None
        return answers

    async def _pass_requests(self, requests: asyncio.StreamReader) -> None:
        """This goes on reading when the recogniser has failed: closing would reset the connection, error and all."""
        while message := await self._read(requests, "the client"):
            self._follow(message)
            if self._recogniser and not self._recogniser.is_closing():
                self._recogniser.write(message.raw)
                with contextlib.suppress(OSError):  # which `_pass_answers` reports
                    await self._recogniser.drain()
        if self._hearing or not (self._unanswered or self._expects_answer):
            raise ConnectionError
        if self._recogniser:  # the client may have closed only its sending half
            self._recogniser.write_eof()

    def _follow(self, message: Message) -> None:
        kind = message.event.type
        self._expects_answer |= not kind.startswith("audio-")
        if kind == "audio-start" or (kind == "audio-chunk" and not self._hearing):
            self._begin()
        if self._hearing and kind == "audio-chunk":
            self._hearing.hear(message.event.data, message.event.payload or b"")
        elif self._hearing and kind == "audio-stop":
            self._hearing.close()
            self._hearing = None

    def _begin(self) -> None:
        if self._hearing in self._unanswered:
            # A recogniser may start afresh or go on, so there is no telling whose words its transcript will hold.
            self._unanswered[-1].close("`audio-start` came again before `audio-stop`")
            return
        if len(self._unanswered) >= MAX_UNANSWERED:
            raise StreamidError(f"{MAX_UNANSWERED} commands on one connection have no transcript")
        self._hearing = Command(self._uploads, self._config.stream)
        self._unanswered.append(self._hearing)
        self._counters["wyoming_commands"] += 1
        self._mqtt.command_started(self._hearing.stream)

    async def _pass_answers(self, answers: asyncio.StreamReader) -> None:
        while message := await self._read(answers, "the recogniser"):
            self._expects_answer = False
            kind, text = message.event.type, message.event.data.get("text")
            if kind in ("transcript", "error") and self._unanswered:
                await self._answer(text if kind == "transcript" and isinstance(text, str) else "")
            if kind == "transcript" and is_dropped(self._verdict, self._settings.drop):
                self._counters["wyoming_dropped_commands"] += 1
                await async_write_event(Transcript("").event(), self._client)  # as if nothing had been said
            elif kind != "transcript-chunk" or self._settings.drop == "none":  # or its words would slip through
                self._client.write(message.raw)
                await self._client.drain()
        if self._unanswered or self._expects_answer:
            await self._fail("the recogniser hung up without an answer")
        else:
            self._client.write_eof()

    async def _answer(self, transcript: str) -> None:
        """Publish the speaker of the oldest command, and wait until the broker has it."""
        command, wait = self._unanswered[0], self._settings.wait_seconds
        began = time.monotonic()
        self._verdict = verdict = await command.verdict(ENGINE_SHARE * wait)
        self._counters["wyoming_unidentified_commands"] += verdict is None
        self._unanswered.popleft()
        unacknowledged = self._mqtt.command_finished(
            command.stream, verdict, "" if is_dropped(verdict, self._settings.drop) else transcript
        )
        deadline = max(began + BROKER_SHARE * wait, time.monotonic() + (BROKER_SHARE - ENGINE_SHARE) * wait)
        while unacknowledged() and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)

    async def _read(self, reader: asyncio.StreamReader, sender: str) -> Message | None:
        message = await read_message(reader, sender)
        if not self._idle.expired():
            self._idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)
        return message

    async def _fail(self, problem: str) -> None:
        log.warning("Wyoming: %s", problem)
        self._counters["wyoming_errors"] += 1
        await send_error(self._client, problem)
