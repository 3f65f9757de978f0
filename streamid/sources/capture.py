"""A packet capture as a source: its RTP streams go through the live receiver, as fast as they can."""

import importlib
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from streamid.audio import AudioBatch, PacketCounts, SlotPool
from streamid.config.rtp import RtpSettings
from streamid.errors import AudioError
from streamid.sources import SourceStats

if TYPE_CHECKING:  # imported late, because every input is asked whether it is a capture
    from streamid.rtp.datagrams import Datagrams
    from streamid.rtp.receiver import Receiver

PathLike = str | os.PathLike[str]

CAPTURE_SUFFIXES = frozenset({".cap", ".pcap", ".pcapng"})
PCAPNG_MAGIC = b"\n\r\r\n"
# By its big-endian magic number, a pcap file's clock units a second and the bytes before each frame.
PCAP_KINDS = {b"\xa1\xb2\xc3\xd4": (10**6, 16), b"\xa1\xb2\x3c\x4d": (10**9, 16), b"\xa1\xb2\xcd\x34": (10**6, 24)}
_MAGICS = {PCAPNG_MAGIC, *PCAP_KINDS, *(magic[::-1] for magic in PCAP_KINDS)}
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}


@contextmanager
def open_unpacked(path: PathLike) -> Iterator[BinaryIO]:
    """A file's contents, whether or not it is compressed. Damage to the compression raises ValueError."""
    with Path(path).open("rb") as file:
        if not (name := _COMPRESSORS.get(file.peek(2)[:2])):
            yield file
            return
        module = importlib.import_module(name)
        try:
            with module.open(file) as contents:
                yield contents
        except (OSError, EOFError, zlib.error, getattr(module, "LZMAError", EOFError)) as error:
            raise ValueError(error) from None


def is_capture(path: PathLike) -> bool:
    """Judged by its first bytes. A pipe is not, since looking would use them up."""
    try:
        if not Path(path).is_file():
            return False
        with open_unpacked(path) as file:
            return file.read(4) in _MAGICS
    except OSError, ValueError:
        return False  # whoever opens it as audio reports why it cannot be read


def open_capture(
    path: PathLike, name: str, settings: RtpSettings, slots: SlotPool | None = None, start: int = 0
) -> tuple[Receiver, Iterator[Datagrams]]:
    """A receiver that names streams NAME#LABEL, and the datagrams to give it. It is told of the SIP among them."""
    from streamid.rtp.datagrams import SECOND
    from streamid.rtp.receiver import Receiver
    from streamid.rtp.sip import SipReader
    from streamid.sources.pcap import read_datagrams
    from streamid.sources.sdp import payload_types

    receiver = Receiver(settings, payload_types(settings), slots=slots, prefix=f"{name}#")
    sip = SipReader(receiver, settings.payload_types)
    return receiver, read_datagrams(path, start, round((settings.idle_seconds + 1) * SECOND), sip.take)


def require_streams(receiver: Receiver, path: PathLike) -> None:
    if not receiver.counters()["streams_opened"]:
        raise AudioError(f"{path}: the capture holds no RTP stream")


class CaptureSource:
    """`read` raises AudioError if the file cannot be read, or turns out to hold no RTP."""

    def __init__(self, path: PathLike, settings: RtpSettings) -> None:
        self._path = path
        self._receiver, self._chunks = open_capture(path, os.fspath(path), settings)
        self.finished = False

    def read(self) -> AudioBatch:
        for datagrams in self._chunks:
            if len(datagrams.table):
                return self._receiver.receive(datagrams, int(datagrams.table["arrival"][-1]))
        batch = self.close()
        require_streams(self._receiver, self._path)
        return batch

    def close(self) -> AudioBatch:
        self._chunks, self.finished = iter(()), True
        return self._receiver.finish()

    def stats(self) -> SourceStats:
        return SourceStats(counters=self._receiver.counters())

    def packets(self, slot: int) -> PacketCounts | None:
        return self._receiver.packets(slot)
