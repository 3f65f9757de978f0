"""Both ends of a Wyoming connection, on the wyoming package: a stand-in for a recogniser, and a client."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from service_rig import PATIENCE_SECONDS
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info

_ABOUT = {"attribution": Attribution("streamid", ""), "installed": True, "description": None, "version": None}
INFO = Info(asr=[AsrProgram(name="stand-in", models=[AsrModel(name="model", languages=["en"], **_ABOUT)], **_ABOUT)])
WORDS = " Play my music."  # spaced and stopped as Whisper does


class _Handler(socketserver.StreamRequestHandler):
    wbufsize, disable_nagle_algorithm = -1, True

    def handle(self):
        events = []
        with suppress(ConnectionError):
            while event := read_event(self.rfile):
                events.append(event)
                if event.type == "describe":
                    write_event(INFO.event(), self.wfile)
                elif event.type == self.server.answer_at:
                    self.server.heard.append(events)
                    if not (answers := self.server.answer(events)):
                        return
                    for answer in answers:
                        write_event(answer, self.wfile)
                    events = []


class Recogniser(socketserver.ThreadingTCPServer):
    """`answer` makes events of a command's. If it makes none, the recogniser hangs up."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.uri = f"tcp://127.0.0.1:{self.port}"
        self.reset()

    def reset(self):
        self.heard, self.answer_at, self.answer = [], "audio-stop", lambda events: [Transcript(WORDS).event()]


@contextmanager
def recogniser():
    with Recogniser() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def command(pcm, rate=16000, width=2, channels=1, chunk_bytes=3200):
    """The events that Home Assistant sends."""
    chunks = (AudioChunk(rate, width, channels, pcm[at : at + chunk_bytes]) for at in range(0, len(pcm), chunk_bytes))
    return [
        each.event() for each in (Transcribe(language="en"), AudioStart(rate, width, channels), *chunks, AudioStop())
    ]


class Client:
    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rwb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    def send(self, *events):
        for event in events:
            write_event(event, self._file)

    def receive(self):
        return read_event(self._file)


def ask(port, events):
    with Client(port) as client:
        client.send(*events)
        return client.receive()
