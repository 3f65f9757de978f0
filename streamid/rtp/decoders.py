"""Decodes Opus, G.722 and G.729 for every stream in one compiled pass, with the libraries that PyAV brings.

PyAV's own objects would cost as much again as the decoding, and it has Opus decoded at 48 kHz, only to be resampled.
Importing this raises StreamidError if PyAV was built without any of them.
"""

import ctypes
import weakref
from typing import Any

import av
import llvmlite.binding
import numpy as np
from numba import types
from numpy.typing import NDArray

from streamid.audio import TICKS_PER_SECOND, Samples
from streamid.errors import StreamidError
from streamid.jit import inlined, kernel
from streamid.rtp.datagrams import Bytes, Table
from streamid.rtp.formats import G722, G729, OPUS

FFMPEG_NAMES = {G722: "g722", G729: "g729"}
MAX_FRAME_SAMPLES = 1 << 17  # G.722 in the longest datagram

# The first fields of AVPacket and AVFrame, which are public.
_PACKET = np.dtype([("buf", np.intp), ("pts", "i8"), ("dts", "i8"), ("data", np.intp), ("size", "i4")], align=True)
_FRAME = np.dtype(
    [("data", np.intp, 8), ("linesize", "i4", 8), ("extended_data", np.intp), ("shape", "i4", 2), ("nb_samples", "i4")],
    align=True,
)
_HANDLES = np.dtype([("decoders", np.intp, OPUS - G722 + 1), ("opus_rate", np.int64)])  # by codec, from G722

_library = ctypes.CDLL(av._core.__file__)
_int, _pointer = types.int32, types.intp


def _lacking(what: str) -> StreamidError:
    return StreamidError(f"this build of PyAV lacks {what}")


def _for_kernels(name: str, signature: Any) -> Any:
    if not hasattr(_library, name):
        raise _lacking(name)
    llvmlite.binding.add_symbol(name, ctypes.cast(_library[name], ctypes.c_void_p).value)
    return types.ExternalFunction(name, signature)


_opus_init = _for_kernels("opus_decoder_init", _int(_pointer, _int, _int))
_opus_decode = _for_kernels("opus_decode_float", _int(_pointer, _pointer, _int, _pointer, _int, _int))
_send_packet = _for_kernels("avcodec_send_packet", _int(_pointer, _pointer))
_receive_frame = _for_kernels("avcodec_receive_frame", _int(_pointer, _pointer))
_memcpy = types.ExternalFunction("memcpy", types.voidptr(types.voidptr, types.voidptr, types.intp))
for _name in "avcodec_find_decoder_by_name", "avcodec_alloc_context3", "av_packet_alloc", "av_frame_alloc":
    getattr(_library, _name).restype = ctypes.c_void_p
for _name in FFMPEG_NAMES.values():
    if not _library.avcodec_find_decoder_by_name(_name.encode()):
        raise _lacking(f"the {_name} decoder")


class Decoders:
    """Each stream's decoders, by its row. For one thread at a time."""

    def __init__(self) -> None:
        self._handles = np.zeros(0, _HANDLES)
        self._owned: dict[tuple[int, int], Any] = {}  # by row and codec
        self._packet = _FFmpegObject(_library.av_packet_alloc(), _library.av_packet_free)
        self._frame = _FFmpegObject(_library.av_frame_alloc(), _library.av_frame_free)
        self._scratch = self._packet.view(_PACKET), self._frame.view(_FRAME), np.empty(MAX_FRAME_SAMPLES, np.int16)

    def decode(self, formats: Table, data: Bytes, packets: Table, places: NDArray[np.int64], samples: Samples) -> None:
        """Each of `places` is a packet's index, and where its audio begins in `samples`."""
        rows, codecs = packets["row"][places[:, 0]], formats["codec"][packets["format_row"][places[:, 0]]]
        if (more := rows.max(initial=0) + 1 - len(self._handles)) > 0:
            self._handles = np.concatenate([self._handles, np.zeros(more + len(self._handles), _HANDLES)])
        new = self._handles["decoders"][rows, codecs - G722] == 0
        for row, codec in set(zip(rows[new].tolist(), codecs[new].tolist(), strict=True)):
            self._owned[row, codec], self._handles["decoders"][row, codec - G722] = _new_decoder(codec)
        _decode(self._handles, formats, data, packets, places, samples, *self._scratch)

    def release(self, row: int) -> None:
        self._handles[row : row + 1] = 0
        for codec in G722, G729, OPUS:
            self._owned.pop((row, codec), None)


class _FFmpegObject:
    def __init__(self, address: int, free: Any) -> None:
        self.pointer = ctypes.c_void_p(address)
        weakref.finalize(self, free, ctypes.byref(self.pointer)).atexit = False

    def view(self, kind: np.dtype) -> Table:
        first = ctypes.cast(self.pointer, ctypes.POINTER(ctypes.c_uint8))
        return np.ctypeslib.as_array(first, (kind.itemsize,)).view(kind)


def _new_decoder(codec: int) -> tuple[object, int]:
    """What owns its memory, and its address."""
    if codec == OPUS:
        state = np.zeros(_library.opus_decoder_get_size(1), np.uint8)
        return state, state.ctypes.data
    found = ctypes.c_void_p(_library.avcodec_find_decoder_by_name(FFMPEG_NAMES[codec].encode()))
    context = _FFmpegObject(_library.avcodec_alloc_context3(found), _library.avcodec_free_context)
    _library.av_opt_set(context.pointer, b"ch_layout", b"mono", 0)
    _library.av_opt_set(context.pointer, b"ar", b"16000" if codec == G722 else b"8000", 0)
    if _library.avcodec_open2(context.pointer, found, None):
        raise StreamidError(f"PyAV's FFmpeg cannot decode {FFMPEG_NAMES[codec]}")
    return context, context.pointer.value or 0


@kernel
def _decode(
    handles: Table,
    formats: Table,
    data: Bytes,
    packets: Table,
    places: NDArray,
    samples: Samples,
    av_packet: Table,
    av_frame: Table,
    pcm: NDArray,
) -> None:
    for index in range(len(places)):
        packet, start = packets[places[index, 0]], places[index, 1]
        handle, codec = handles[packet.row], formats[packet.format_row].codec
        decoder, payload = handle.decoders[codec - G722], data.ctypes.data + np.uint64(packet.start)
        output = samples[start : start + int(packet.ticks) * packet.rate // TICKS_PER_SECOND]
        if codec == OPUS:
            if handle.opus_rate != packet.rate:
                handle.opus_rate = packet.rate
                _opus_init(decoder, packet.rate, 1)
            filled = max(0, _opus_decode(decoder, payload, packet.length, output.ctypes.data, len(output), 0))
        else:
            av_packet[0].data, av_packet[0].size = payload, packet.length  # FFmpeg makes itself a padded copy
            filled = _through_ffmpeg(decoder, av_packet, av_frame, pcm, output)
        output[filled:] = 0  # a damaged packet must not shift what follows it


@inlined
def _through_ffmpeg(decoder: int, av_packet: Table, av_frame: Table, pcm: NDArray, output: Samples) -> int:
    """Returns how many samples it gave. Both decoders give 16 bits."""
    filled = 0
    _send_packet(decoder, av_packet.ctypes.data)
    while _receive_frame(decoder, av_frame.ctypes.data) == 0:
        count = min(av_frame[0].nb_samples, len(output) - filled, len(pcm))
        _memcpy(pcm.ctypes.data, av_frame[0].data[0], 2 * count)
        for i in range(count):
            output[np.uint64(filled + i)] = np.float32(pcm[i]) * np.float32(1 / 32768)
        filled += count
    return filled
