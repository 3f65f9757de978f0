"""`listen --rtp` with compressed audio in 20 ms packets. The peer has no sockets or events, and PyAV decodes for it
100 ms at a time."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from benchmarks import rtp_load
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.peers import TELEPHONE, WIDE, Band
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost
from benchmarks.speed.timing import best, on_cores
from benchmarks.traffic import HEADER, PACKETS_PER_SECOND, Speech

CODECS = {"opus": ("Opus", "libopus", 48000, WIDE), "g729": ("G.729", "g729", 8000, TELEPHONE)}
PACKETS_AT_ONCE = 5


def _decoding_cost(speech: Speech, decoder_name: str, rate: int, band: Band) -> float:
    """In milliseconds for a second of audio."""
    payloads = [
        bytes(packet[HEADER.itemsize : end]) for packet, end in zip(speech.packets, speech.lengths, strict=True)
    ]
    steps = [payloads[start : start + PACKETS_AT_ONCE] for start in range(0, len(payloads), PACKETS_AT_ONCE)]

    def decode() -> None:
        decoder = av.CodecContext.create(decoder_name, "r")
        decoder.sample_rate, decoder.layout = rate, "mono"
        resampler = soxr.ResampleStream(rate, band.rate, 1, quality="MQ") if rate != band.rate else None
        for step in steps:
            packets = step if decoder_name == "libopus" else [b"".join(step)]  # only Opus needs its boundaries
            frames = [frame for packet in packets for frame in decoder.decode(av.Packet(packet))]
            pcm = np.concatenate([np.frombuffer(frame.planes[0], np.int16, frame.samples) for frame in frames])
            samples = pcm * np.float32(1 / 32768)
            if resampler:
                resampler.resample_chunk(samples)

    return 1000 * best(decode)[0] / (len(payloads) / PACKETS_PER_SECOND)


def run(inputs: Inputs) -> Iterator[Row]:
    files = inputs.clips(inputs.size(SPEAKERS // 2, 4), seconds=inputs.live_seconds)
    for codec, (name, decoder_name, rate, band) in CODECS.items():
        decoding = _decoding_cost(Speech.encode(inputs.clips(SPEAKERS // 2), codec), decoder_name, rate, band)
        with on_cores(2):
            load = rtp_load.measure(
                inputs.models(), files, rtp_load.Plan(inputs.live_calls, inputs.live_seconds, codec)
            )
        if load.packets_dropped:
            raise RuntimeError(f"{load.packets_dropped} {name} packets were dropped, so their cost is unknown")
        peer = live_peer_cost(inputs, band) + decoding
        yield faster(f"RTP, {name}", load.cpu_ms_per_call_second, peer, "ms/s", f"PyAV and {KALDI}")
