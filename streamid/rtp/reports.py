"""Names streams, and tells the user once about each kind of traffic that is not scored, or not as its type says."""

import logging
from typing import Any

import numpy as np

from streamid.rtp.datagrams import Table, format_address
from streamid.rtp.formats import format_name
from streamid.rtp.state import ENCRYPTED, MISFIT, OFF_PACE, UNNAMED

log = logging.getLogger(__name__)


def label(stream: Any) -> str:
    """SSRC@SENDER:PORT>PORT, the last being the port that it was sent to."""
    host = format_address(stream["address_high"], stream["address_low"])
    return f"{stream['ssrc']:08x}@{host}:{stream['ports'] >> 16}>{stream['ports'] & 0xFFFF}"


class Reporter:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._told: set[object] = set()

    def check(self, shared: Any, streams: Table, formats: Table) -> None:
        findings = shared["findings"]
        for kind, payload_type in np.argwhere(findings[:, :, 0]).tolist():
            if self._is_news((kind, payload_type)):
                row, format_row, length, value = findings[kind, payload_type].tolist()
                problem = _explain(kind, payload_type, formats[format_row], length, value)
                log.warning("%s: %s", self._prefix + label(streams[row]), problem)
        if shared["packets_forbidden"] and self._is_news("forbidden"):
            sender = format_address(shared["forbidden_high"], shared["forbidden_low"])
            log.warning("Ignoring RTP from %s, and from any other sender that rtp.allow does not list", sender)
        if shared["streams_refused"] and self._is_news("refused"):
            log.warning("Refusing new streams while %d are open; rtp.max_streams sets the limit", shared["max_streams"])

    def cannot_decode(self, error: Exception) -> None:
        if self._is_news("undecodable"):
            log.warning("Opus, G.722 and G.729 are heard as silence, since %s. Install PyAV from its wheel", error)

    def _is_news(self, subject: object) -> bool:
        known = subject in self._told
        self._told.add(subject)
        return not known


def _explain(kind: int, payload_type: int, form: Any, length: int, value: int) -> str:
    remedy = "give its SDP file with --sdp, or name it under rtp.payload_types in the config"
    examples = f"as in `{payload_type}: opus/48000/2` or `{payload_type}: L16/16000`"
    if kind == UNNAMED:
        return f"unknown payload type {payload_type} is not scored. If it is audio, {remedy}, {examples}"
    subject, name = f"payload type {payload_type}", format_name(form)
    if kind == ENCRYPTED:
        return (
            f"{subject} looks like SRTP and is not scored: as {name}, its payloads do not fit its timestamps. "
            f"Send plain RTP. If it is plain already, {remedy}"
        )
    if kind == MISFIT:
        return (
            f"{subject} does not fit {name} and is not scored: it has {length} bytes for {value} timestamp units. "
            f"If it is another encoding, {remedy}, {examples}. These are decoded: PCMU, PCMA, L16, G722, G729 and opus"
        )
    if kind == OFF_PACE:
        outcome = (
            "is not scored" if value < form["clock"] else "is misread, unless it is only sent faster than real time"
        )
        return (
            f"{subject} runs at {value} timestamp units a second, not the {form['clock']} of {name}, and {outcome}. "
            f"To say what it is, {remedy}, as in `{payload_type}: L16/{value}` or `{payload_type}: PCMU/{value}`"
        )
    return f"{subject} is not sent as the standard has it, and is read as {name} with a clock of {form['clock']} Hz"
