"""`listen --rtp` with compressed audio in 20 ms packets. The peer has no sockets or events, and PyAV decodes for it
100 ms at a time. G.729 carries random frames, for want of an encoder."""

from collections.abc import Iterator

import av
import numpy as np
import soxr

from benchmarks.rtp_load import HEADER, PACKET_SECONDS, Speech
from benchmarks.speed.calls import STREAMS, call_cost
from benchmarks.speed.inputs import SPEAKERS, Inputs
from benchmarks.speed.peers import TELEPHONE, WIDE, Band
from benchmarks.speed.report import Row, faster
from benchmarks.speed.rivals import KALDI, live_peer_cost
from benchmarks.speed.timing import best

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

    return 1000 * best(decode)[0] / (len(payloads) * PACKET_SECONDS)


def run(inputs: Inputs) -> Iterator[Row]:
    for codec, (name, decoder_name, rate, band) in CODECS.items():
        decoding = _decoding_cost(Speech.encode(inputs.clips(SPEAKERS), codec), decoder_name, rate, band)
        peer, cost = live_peer_cost(inputs, band) + decoding, call_cost(inputs, inputs.models(), codec)
        yield faster(f"{name}, {STREAMS} streams", cost, peer, "ms/s", f"PyAV + {KALDI}", ("at least", 1.5))
