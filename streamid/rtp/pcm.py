"""Joins successive packets into blocks for every stream at once, and decodes those that are G.711 or L16."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamid.audio import TICKS_PER_SECOND, AudioBatch, Samples
from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import Bytes, Table
from streamid.rtp.formats import G722, L16, L16_LITTLE, OPUS, PCMU


def _g711_levels() -> NDArray[np.float32]:
    """The sample for each byte in mu-law, then in A-law: a sign, a three-bit segment and a four-bit step."""
    mu, a = np.arange(256) ^ 0xFF, np.arange(256) ^ 0x55
    mu_size = (((mu & 15) * 8 + 132) << (mu >> 4 & 7)) - 132
    a_size = np.where(a >> 4 & 7, ((a & 15) * 8 + 132) << (a >> 4 & 7), (a & 15) * 16 + 8)
    levels = [np.where(mu & 128, -mu_size, mu_size), np.where(a & 128, a_size, -a_size)]
    return (np.array(levels) / 32768).astype(np.float32)


G711_LEVELS = _g711_levels()


class Laid(NamedTuple):
    batch: AudioBatch  # in a format that is not direct, its samples are still interleaved, and at their own rate
    missing_ticks: NDArray[np.int64]  # lost just before each block
    firsts: NDArray[np.int64]  # each block's first packet
    undecoded: NDArray[np.int64]  # each compressed packet, and where room has been left for its samples

    def silence_undecoded(self, packets: Table) -> None:
        for packet, start in zip(packets[self.undecoded[:, 0]], self.undecoded[:, 1], strict=True):
            self.batch.samples[start : start + int(packet["ticks"]) * int(packet["rate"]) // TICKS_PER_SECOND] = 0


def lay_out(streams: Table, formats: Table, data: Bytes, packets: Table, order: NDArray[np.intp]) -> Laid:
    """The packets that `order` lists, as blocks."""
    columns, undecoded = np.zeros((6, len(order) + 1), np.int64), np.empty((len(order), 2), np.int64)
    samples = np.empty(_count_samples(formats, packets, order), np.float32)
    count, left = _decode(streams, formats, G711_LEVELS, data, packets, order, columns, samples, undecoded)
    slots, rates, positions, missing, firsts = columns[:5, :count]
    return Laid(
        AudioBatch(slots, rates, positions, columns[5, : count + 1], samples), missing, firsts, undecoded[:left]
    )


@inlined
def _is_compressed(codec: int) -> bool:
    return G722 <= codec <= OPUS


@inlined
def _sample_count(packet: Any, codec: int) -> int:
    if _is_compressed(codec) or packet.ticks == 0:
        return int(packet.ticks) * packet.rate // TICKS_PER_SECOND
    return packet.length // (2 if codec >= L16 else 1)


@kernel
def _count_samples(formats: Table, packets: Table, order: NDArray) -> int:
    total = 0
    for index in order:
        total += _sample_count(packets[index], formats[packets[index].format_row].codec)
    return total


@kernel
def _decode(
    streams: Table,
    formats: Table,
    levels: NDArray,
    data: Bytes,
    packets: Table,
    order: NDArray,
    columns: NDArray,
    samples: Samples,
    undecoded: NDArray,
) -> tuple[int, int]:
    count = filled = row = left = 0
    for index in order:
        packet = packets[index]
        if packet.row != row or not packet.joined:
            row = packet.row
            columns[0, count], columns[1, count] = streams[row].slot, packet.rate
            columns[2, count], columns[3, count], columns[4, count] = packet.position, packet.missing_ticks, index
            count += 1
        if packet.ticks > 0:
            codec, start = formats[packet.format_row].codec, packet.start
            size = _sample_count(packet, codec)
            if _is_compressed(codec):
                undecoded[left, 0], undecoded[left, 1] = index, filled
                left += 1
            elif codec == L16_LITTLE:
                for i in range(size):
                    samples[filled + i] = np.int16(data[start + 2 * i + 1] << 8 | data[start + 2 * i]) / 32768
            # Unsigned indices spare the test for negative ones, which would stop these loops from vectorising.
            elif codec == L16:
                for i in range(size):
                    high, low = data[np.uint64(start + 2 * i)], data[np.uint64(start + 2 * i + 1)]
                    samples[np.uint64(filled + i)] = np.float32(np.int16(high << 8 | low)) * np.float32(1 / 32768)
            else:
                for i in range(size):
                    samples[np.uint64(filled + i)] = levels[np.uint64(codec - PCMU), data[np.uint64(start + i)]]
            filled += size
        columns[5, count] = filled
    return count, left
