"""Reads voice files quickly. A model's all have the same layout, so only the first is parsed as a zip file."""

import io
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from streamid.models.arrays import ArrayFile, Arrays, write_arrays

# From the zip format: the fixed size of each header, and where its checksum lies.
_LOCAL_BYTES, _LOCAL_CRC, _CENTRAL_BYTES, _CENTRAL_CRC = 30, 14, 46, 16


class _Member(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    checked: slice  # of the file
    values: slice
    checksums: tuple[int, int]


class _Layout:
    def __init__(self, arrays: Arrays) -> None:
        self._blank = write_arrays({name: np.zeros(array.shape, array.dtype) for name, array in arrays.items()})
        archive, self._members = zipfile.ZipFile(io.BytesIO(self._blank)), list[_Member]()
        central = archive.start_dir
        for (name, array), entry in zip(arrays.items(), archive.infolist(), strict=True):
            start = entry.header_offset + _LOCAL_BYTES + len(entry.filename)
            end, checksums = start + entry.file_size, (entry.header_offset + _LOCAL_CRC, central + _CENTRAL_CRC)
            spans = slice(start, end), slice(end - array.nbytes, end)
            self._members.append(_Member(name, array.dtype, array.shape, *spans, checksums))
            central += _CENTRAL_BYTES + len(entry.filename)

    def read(self, content: bytes) -> Arrays | None:
        """None unless every byte is what writing those arrays would give."""
        expected, view, arrays = bytearray(self._blank), memoryview(content), {}
        for name, dtype, shape, checked, values, checksums in self._members:
            expected[values], checksum = view[values], zlib.crc32(view[checked]).to_bytes(4, "little")
            for at in checksums:
                expected[at : at + 4] = checksum
            arrays[name] = np.frombuffer(view[values], dtype).reshape(shape).copy()
        return arrays if expected == content else None


_layouts: dict[int, _Layout] = {}  # by the size of the file


def read_exactly(content: bytes) -> Arrays:
    """The reverse of `write_arrays`. Raises ValueError if any byte is damaged."""
    if (layout := _layouts.get(len(content))) and (arrays := layout.read(content)):
        return arrays
    if write_arrays(arrays := dict(ArrayFile(content))) != content:  # checksums do not cover the list of arrays
        raise ValueError("the list of arrays is damaged")
    _layouts[len(content)] = _Layout(arrays)
    return arrays
