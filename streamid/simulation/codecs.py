"""Speech through real lossy codecs, encoded and decoded by FFmpeg."""

from typing import NamedTuple

import av
import numpy as np
import soxr

from streamid.audio import TELEPHONE_RATE, WIDE_RATE, Samples

HEADROOM = 0.07  # the level, as RMS, at which speech is coded


class Codec(NamedTuple):
    encoder: str
    rate: int
    bit_rate: int


CODECS = (
    *(Codec("libmp3lame", WIDE_RATE, bits) for bits in (16_000, 24_000, 32_000)),
    *(Codec("libmp3lame", 22_050, bits) for bits in (24_000, 40_000)),
    *(Codec("libopus", WIDE_RATE, bits) for bits in (6_000, 7_500, 9_000, 12_000, 16_000)),
    *(Codec("aac", WIDE_RATE, bits) for bits in (16_000, 24_000)),
    Codec("mp2", WIDE_RATE, 32_000),
    Codec("g722", WIDE_RATE, 64_000),
    Codec("libmp3lame", TELEPHONE_RATE, 8_000),
    Codec("g723_1", TELEPHONE_RATE, 6_300),
)
_DECODERS = {"libmp3lame": "mp3", "libopus": "opus"}
_FASTEST = {
    "libopus": {"compression_level": "2"},
    "libmp3lame": {"compression_level": "7"},
    "aac": {"aac_coder": "fast"},
}


def transcode(samples: Samples, codec: Codec) -> Samples:
    """16 kHz audio, of the same length and level but late by the codec's delay."""
    encoder = av.AudioCodecContext.create(codec.encoder, "w")
    assert isinstance(encoder, av.AudioCodecContext) and encoder.codec.audio_formats
    encoder.sample_rate, encoder.bit_rate, encoder.layout = codec.rate, codec.bit_rate, "mono"
    encoder.format, encoder.options = encoder.codec.audio_formats[0], {**_FASTEST.get(codec.encoder, {})}
    gain = np.float32(HEADROOM / max(float(samples.std()), 1e-9))
    level = soxr.resample(np.pad(samples * gain, (0, WIDE_RATE // 8)), WIDE_RATE, codec.rate).clip(-1, 1)
    frame = av.AudioFrame.from_ndarray(level[None], "flt", "mono")
    frame.sample_rate = codec.rate
    packets = [*encoder.encode(frame), *encoder.encode(None)]

    decoder = av.AudioCodecContext.create(_DECODERS.get(codec.encoder, codec.encoder), "r")
    assert isinstance(decoder, av.AudioCodecContext)
    decoder.sample_rate, decoder.layout, decoder.extradata = codec.rate, "mono", encoder.extradata
    frames = [frame for packet in packets for frame in decoder.decode(packet)]
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames]).astype(np.float32)
    decoded = soxr.resample(decoded, frames[0].sample_rate, WIDE_RATE)[: len(samples)]
    return np.pad(decoded, (0, len(samples) - len(decoded))) * (samples.std() / max(decoded.std(), np.float32(1e-9)))
