"""The audio of a session description, RFC 8866: its payload types, and where it is to be sent."""

import contextlib
import ipaddress
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

Endpoint = tuple[str, int]  # an address and a port


@dataclass
class _Section:
    media: str = ""  # empty for the lines above the first `m=`
    port: str = ""
    host: str = ""
    types: list[tuple[int, str]] = field(default_factory=list)


def _sections(text: str) -> list[_Section]:
    """Raises ValueError for an audio rtpmap that cannot be read."""
    sections = [_Section()]
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        lowered, section = line.lower(), sections[-1]
        if lowered.startswith("m="):
            media, port, *_ = [*lowered[2:].split(), "?", ""]
            sections.append(_Section(media, port.partition("/")[0], sections[0].host))
        elif lowered.startswith("c="):
            section.host = line.split()[-1].partition("/")[0]
        # An rtpmap belongs to its section. One above them all is out of place, and can only be meant for the audio.
        elif lowered.startswith("a=rtpmap") and section.media in ("audio", ""):
            match = re.fullmatch(r"a=rtpmap\s*:\s*(\d{1,3})\s+(\S+)(\s.*)?", line, re.ASCII | re.IGNORECASE)
            if not match:
                raise ValueError(f"line {number} should look like `a=rtpmap:96 opus/48000/2`")
            if int(match[1]) > 127:
                raise ValueError(f"payload type {match[1]} is above 127")
            section.types.append((int(match[1]), match[2]))
    return sections


def sdp_types(text: str, named: Collection[int] = ()) -> dict[int, str]:
    """Raises ValueError if it has no audio, or gives two meanings to a type that is not `named` elsewhere."""
    sections = _sections(text)
    if not any(section.media == "audio" for section in sections):
        raise ValueError("no `m=audio` line, so it does not describe an audio session")
    types: dict[int, str] = {}
    for payload_type, encoding in (pair for section in sections for pair in section.types):
        earlier = types.setdefault(payload_type, encoding)
        if _meaning(earlier) != _meaning(encoding) and payload_type not in named:
            raise ValueError(
                f"payload type {payload_type} is both {earlier} and {encoding}, and one map serves all streams; "
                "choose between them under rtp.payload_types in the config"
            )
    return types


def audio_endpoints(text: str) -> Iterator[tuple[Endpoint, dict[int, str]]]:
    """Each with its payload types. A section that is declined, on hold or unreadable gives none."""
    with contextlib.suppress(ValueError):
        for section in _sections(text):
            with contextlib.suppress(ValueError):
                address, port = ipaddress.ip_address(section.host), int(section.port)
                if section.media == "audio" and 0 < port <= 65535 and not address.is_unspecified:
                    yield (str(address), port), dict(section.types)


def _meaning(encoding: str) -> str:
    """The rate matters only where samples are sent as they are, and one channel goes without saying."""
    name = encoding.lower().partition("/")[0]
    return encoding.lower().removesuffix("/1") if name in ("l16", "pcmu", "pcma") else name
