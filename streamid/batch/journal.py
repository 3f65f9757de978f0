"""The file behind `--output`: results are appended as they come, so that a later run can go on from them."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from streamid.batch.identifier import Result, by_stream
from streamid.batch.inputs import Input
from streamid.errors import StreamidError
from streamid.events import End, Failure, Turn, Watch

MAX_LINE_BYTES = 1 << 26  # the turns of weeks of talk

_LINE_START = b'{"event":"end",'


class _Line(End, tag="end", kw_only=True):
    """An `end` event, with what it takes to resume."""

    file: str
    streams: Annotated[int, msgspec.Meta(ge=1)]  # how many lines the file has, so that a cut is noticed
    job: str
    stamp: str = ""
    turns: list[Turn] = []  # noqa: RUF012 (msgspec copies it)
    watches: list[Watch] = []  # noqa: RUF012


class _Origin(msgspec.Struct, tag_field="event", tag="end"):
    """What the lines of every release have."""

    job: str


class Journal:
    """Failures are not kept, so the next run tries those files again."""

    def __init__(self, path: Path, job: str, inputs: Sequence[Input]) -> None:
        self._path, self._job = path, job
        self._earlier: dict[str, list[_Line]] = {}
        self._written: set[str] = set()
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            if not stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                raise StreamidError(f"{path} is not a regular file; to pipe results, use --json")
            self._lock(self._descriptor)
            if not os.fstat(self._descriptor).st_nlink:  # it was replaced just before the lock was taken
                raise StreamidError(f"{path} is being written by another run")
            os.ftruncate(self._descriptor, self._read())
            os.fchmod(self._descriptor, 0o600)
            self._forget_changed(inputs)
        except BaseException:
            self.close()
            raise

    def holds(self, file: Input) -> bool:
        """A pipe brings other audio each time."""
        return file.size is not None and file.name in self._earlier and self._earlier[file.name][0].stamp == file.stamp

    def complete(self, inputs: Sequence[Input], fresh: Iterator[Result]) -> Iterator[Result]:
        """A result for every input, given those of the inputs that it does not hold."""
        for file in inputs:
            yield _result(self._earlier[file.name]) if self.holds(file) else self._append(next(fresh), file.stamp)

    def close(self) -> None:
        os.close(self._descriptor)

    def _lock(self, descriptor: int) -> None:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError, PermissionError:
            raise StreamidError(f"{self._path} is being written by another run") from None

    def _append(self, result: Result, stamp: str) -> Result:
        if result.path not in self._written and not result.failure:
            self._written.add(result.path)
            turns, watches = by_stream(result.turns), by_stream(result.watches)
            lines = [
                _Line(
                    *msgspec.structs.astuple(end),
                    file=result.path,
                    streams=len(result.events),
                    job=self._job,
                    stamp=stamp,
                    turns=turns.pop(end.stream, []),
                    watches=watches.pop(end.stream, []),
                )
                for end in result.events
            ]
            _write(self._descriptor, lines)
        return result

    def _forget_changed(self, inputs: Sequence[Input]) -> None:
        """The lines of a file that has changed would name the speaker of another recording."""
        changed = {file.name for file in inputs if file.stamp and file.name in self._earlier and not self.holds(file)}
        if not changed:
            return
        self._earlier = {name: lines for name, lines in self._earlier.items() if name not in changed}
        target = self._path.resolve()
        descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".streamid-")
        try:
            self._lock(descriptor)
            for lines in self._earlier.values():
                _write(descriptor, lines)
            os.fsync(descriptor)
            Path(temporary).replace(target)
            descriptor, self._descriptor = self._descriptor, descriptor
        finally:
            os.close(descriptor)
            Path(temporary).unlink(missing_ok=True)

    def _read(self) -> int:
        """Returns how many bytes belong to whole results."""
        decoder, group, whole = msgspec.json.Decoder(_Line), list[_Line](), 0
        with open(self._descriptor, "rb", closefd=False) as file:
            for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                # A power cut can leave zeros in place of the last bytes. Zeros alone could be a silent recording.
                start = text.rstrip(b"\0")[: len(_LINE_START)]
                torn = not text.endswith(b"\n") and len(text) < MAX_LINE_BYTES and _LINE_START.startswith(start)
                if torn and (number > 1 or start.startswith(b'{"')):
                    break
                try:
                    line = decoder.decode(text) if msgspec.json.decode(text, type=_Origin).job == self._job else None
                except ValueError, RecursionError:
                    raise StreamidError(
                        f"--output would overwrite {self._path}, whose line {number} was not written by --output; "
                        "name another file"
                    ) from None
                if line is None:
                    raise StreamidError(f"{self._path} was made with other voices or options; name another file")
                group = [*group, line] if group and group[0].file == line.file else [line]
                if len(group) == line.streams:
                    self._earlier[line.file], group, whole = group, [], file.tell()
        return whole


def _write(descriptor: int, lines: list[_Line]) -> None:
    content = msgspec.json.Encoder().encode_lines(lines)
    while content:
        content = content[os.write(descriptor, content) :]


def _result(lines: list[_Line]) -> Result:
    ends: list[End | Failure] = [End(*(getattr(line, name) for name in End.__struct_fields__)) for line in lines]
    turns, watches = [turn for line in lines for turn in line.turns], [each for line in lines for each in line.watches]
    return Result(lines[0].file, ends, turns, watches)
