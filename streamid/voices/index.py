"""A large folder's index, so that opening it does not read every speaker's files. It is derived, and safe to delete."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from streamid.voices import disk

MIN_SPEAKERS = 256  # fewer are read quickly enough without one
WAIT_SECONDS = 30

_SCHEMA = """
create table if not exists folder (revision text);
create table if not exists speakers (id text primary key, stamp text, name text, groups text, version text);
create table if not exists embeddings (id text primary key, version text, model text, wide blob, telephone blob);
"""

Change = tuple[str, Iterable[Sequence[Any]]]  # a statement, and its rows


class Index:
    """An index that cannot be read counts as empty, and one that cannot be changed is deleted."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "index.sqlite"

    def exists(self) -> bool:
        return self._path.exists()

    def create(self) -> None:
        with suppress(OSError):
            disk.write(self._path, b"")  # SQLite's journal takes this file's mode and owner

    def read(self, query: str, *parameters: object) -> list[Any]:
        with suppress(sqlite3.Error), closing(self._connect("ro")) as database:
            return database.execute(query, parameters).fetchall()
        return []

    def write(self, *changes: Change) -> None:
        if not self.exists():
            return
        try:
            with closing(self._connect("rw")) as database, database:
                database.executescript(f"pragma secure_delete = on; {_SCHEMA}")  # embeddings are biometric data
                for statement, rows in changes:
                    database.executemany(statement, rows)
        except sqlite3.Error:
            with suppress(OSError):
                self._path.unlink()

    def _connect(self, mode: str) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.absolute().as_uri()}?mode={mode}", timeout=WAIT_SECONDS, uri=True)
