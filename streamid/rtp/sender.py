"""Encodes one stream's samples and cuts them into RTP datagrams."""

from typing import Any

import av
import numpy as np
import soxr

from streamid.audio import TICKS_PER_SECOND, Samples, to_pcm16
from streamid.config.rtp import ReplayCodec
from streamid.rtp.datagrams import DATAGRAM, SECOND, Bytes, Datagrams, scatter
from streamid.rtp.formats import G722, L16, OPUS, PCMA, PCMU, format_table

SENT_TYPES = {119: "L16/8000"}  # beside the default ones
CODEC_NAMES = {PCMU: "pcm_mulaw", PCMA: "pcm_alaw", G722: "g722", OPUS: "libopus"}  # FFmpeg's
OPUS_BIT_RATE = 24000

_TYPES = {"pcmu": 0, "pcma": 8, "g722": 9, "opus": 107, "l16": 118}
_FORMATS = format_table(SENT_TYPES)
_HEADER = np.dtype([("flags", "u1"), ("type", "u1"), ("sequence", ">u2"), ("timestamp", ">u4"), ("ssrc", ">u4")])


class Sender:
    """Sequence numbers and timestamps count from 0. A packet is sent when its last sample has been heard."""

    def __init__(self, codec: ReplayCodec, rate: int, packet_ms: int, ssrc: int, start: int = 0) -> None:
        """`rate` is the engine's rate for the audio, and `start` is the time of its first sample."""
        self._type = 119 if (codec, rate) == ("l16", 8000) else _TYPES[codec]
        form = _FORMATS[self._type]
        self._codec, self.clock = int(form["codec"]), int(form["clock"])
        self._rate = rate if self._codec == OPUS else int(form["rate"])
        self._packet_ms, self._ssrc, self._start = packet_ms, ssrc, start
        self._packet_bytes = int(form["bytes_per_second"]) * packet_ms // 1000
        self._resampler = soxr.ResampleStream(rate, self._rate, 1) if rate != self._rate else None
        self._encoder = self._open_encoder() if self._codec != L16 else None
        self._unsent = np.zeros(0, np.uint8)
        self.packets = 0
        self.ticks = 0  # of audio taken so far

    @property
    def sent_until(self) -> int:
        """Every packet due by this time has been made."""
        return self._start + self.packets * self._packet_ms * (SECOND // 1000)

    def send(self, samples: Samples, last: bool = False) -> Datagrams:
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        self.ticks += len(samples) * (TICKS_PER_SECOND // self._rate)
        pcm = to_pcm16(samples)
        if not self._encoder:
            return self._cut(pcm.astype(">i2").view(np.uint8), last)
        payloads = self._encode(pcm, last)
        data = np.frombuffer(bytearray().join(payloads), np.uint8)
        if self._codec == OPUS:
            return self._wrap(data, np.array([payload.size for payload in payloads], np.int64))
        return self._cut(data, last)

    def _open_encoder(self) -> Any:
        encoder: Any = av.CodecContext.create(CODEC_NAMES[self._codec], "w")
        encoder.sample_rate, encoder.layout, encoder.format = self._rate, "mono", "s16"
        if self._codec == OPUS:
            encoder.bit_rate = OPUS_BIT_RATE
            encoder.options = {"application": "voip", "frame_duration": str(self._packet_ms), "compression_level": "3"}
        return encoder

    def _encode(self, pcm: np.ndarray, last: bool) -> list[Any]:
        encoder: Any = self._encoder
        payloads = []
        if len(pcm):
            frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
            frame.sample_rate = self._rate
            payloads += encoder.encode(frame)
        return payloads + encoder.encode(None) if last and self.ticks else payloads

    def _cut(self, data: Bytes, last: bool) -> Datagrams:
        data = np.concatenate([self._unsent, data])
        end = len(data) if last else len(data) - len(data) % self._packet_bytes
        self._unsent = data[end:].copy()
        return self._wrap(data, np.minimum(self._packet_bytes, end - np.arange(0, end, self._packet_bytes)))

    def _wrap(self, payloads: Bytes, lengths: np.ndarray) -> Datagrams:
        count, size = len(lengths), _HEADER.itemsize
        numbers = np.arange(self.packets, self.packets + count)
        self.packets += count
        headers = np.empty(count, _HEADER)
        headers["flags"], headers["type"], headers["ssrc"] = 0x80, self._type, self._ssrc
        headers["sequence"], headers["timestamp"] = numbers, numbers * (self.clock * self._packet_ms // 1000)

        payload_starts, header_starts = np.cumsum(lengths) - lengths, size * np.arange(count)
        starts = payload_starts + header_starts
        data = np.empty(lengths.sum() + size * count, np.uint8)
        scatter(headers.view(np.uint8), header_starts, np.full(count, size), data, starts)
        scatter(payloads, payload_starts, lengths, data, starts + size)
        table = np.zeros(count, DATAGRAM)
        table["start"], table["length"] = starts, lengths + size
        table["arrival"] = self._start + (numbers + 1) * self._packet_ms * (SECOND // 1000)
        return Datagrams(data, table)
