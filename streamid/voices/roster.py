"""Who is in a models folder. It reads again only the speakers who have changed, and goes on past damaged ones."""

import logging
import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from streamid.errors import StreamidError
from streamid.voices.index import MIN_SPEAKERS, Index
from streamid.voices.profile import Speaker

log = logging.getLogger(__name__)

RECORDING = re.compile(r"[0-9a-f]{24}\.(flac|wav)")


class Listing(NamedTuple):
    id: str
    stamp: str  # of its speaker.json
    name: str
    groups: str  # a line each
    version: str


class Roster:
    def __init__(self, folder: Path, index: Index) -> None:
        """`folder` holds a folder for each speaker."""
        self._folder, self._index = folder, index
        self._listings: dict[str, Listing] | None = None  # by id
        self._revision: str | None = None  # at which they were known to be right
        self._reported: set[str] = set()
        self.by_name: dict[str, Listing] = {}
        self.damaged: dict[str, str] = {}  # id: what is wrong

    def refresh(self, revision: Hashable, thorough: bool) -> bool:
        """True if it had to list the folder. Only a thorough one notices a file that was changed in place."""
        if self._listings is None or (self._revision != repr(revision) and not thorough and self._index.exists()):
            self._revision = next((stored for (stored,) in self._index.read("select revision from folder")), None)
            rows = self._index.read("select id, stamp, name, groups, version from speakers")
            self._listings = {row[0]: Listing._make(row) for row in rows}
            self._name()
        if listed := thorough or self._revision != repr(revision):
            ids = [name for name in os.listdir(self._folder) if name[0] != "."] if revision else []  # noqa: PTH208
            if fresh := len(ids) >= MIN_SPEAKERS and not self._index.exists():
                self._index.create()
            self.damaged = {}
            self.update(dict.fromkeys([*ids, *self._listings]), everything=fresh)
            self.settle(revision)
        return listed

    def update(self, ids: Iterable[str], everything: bool = False) -> None:
        """These speakers may have been added, changed or removed."""
        assert self._listings is not None
        listings, changed, gone = self._listings, [], []
        for each in ids:
            before = listings.get(each)
            if (listing := self._listing(each, before)) is not before or (everything and listing):
                if listing:
                    listings[each] = listing
                    changed.append(listing)
                else:
                    del listings[each]
                    gone.append((each,))
                if before and self.by_name.get(before.name) is before:
                    del self.by_name[before.name]
        if changed or gone:
            self._index.write(
                ("replace into speakers values (?, ?, ?, ?, ?)", changed),
                ("delete from speakers where id = ?", gone),
                ("delete from embeddings where id = ?", gone),
                ("delete from embeddings where id = ? and version != ?", [(each.id, each.version) for each in changed]),
            )
        self.by_name |= {listing.name: listing for listing in changed}
        if len(self.by_name) != len(listings):
            self._name()

    def settle(self, revision: Hashable) -> None:
        """The listings are right as of this revision. None says that they may not be."""
        if self._revision != (settled := None if revision is None else repr(revision)):
            self._revision = settled
            # An index that was emptied under us holds only our latest changes, and must not pass for whole.
            vouch = "insert into folder select ? where ? = (select count(*) from speakers)"
            self._index.write(("delete from folder", [()]), (vouch, [(settled, len(self._listings or ()))]))

    def has_id(self, speaker_id: str) -> bool:
        return speaker_id in self.damaged or speaker_id in (self._listings or ())

    def unchanged_since(self, revision: Hashable) -> bool:
        return self._revision == repr(revision)

    def report(self, speaker_id: str, problem: str) -> None:
        self.damaged[speaker_id] = problem
        if problem not in self._reported:
            self._reported.add(problem)
            log.warning(
                "Leaving out a speaker: %s. Mend that, or run `streamid speakers remove %s`", problem, speaker_id
            )

    def _listing(self, speaker_id: str, before: Listing | None) -> Listing | None:
        try:
            status = os.stat(f"{self._folder}/{speaker_id}/speaker.json")  # noqa: PTH116 (a Path costs more than the call)
            stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
            if before and before.stamp == stamp:
                return before
            profile = Speaker.read(self._folder / speaker_id).profile
            return Listing(speaker_id, stamp, profile.name, "\n".join(profile.groups), profile.version)
        except FileNotFoundError, NotADirectoryError:  # removed just now, or not ours, such as a NAS's @eaDir
            folder = self._folder / speaker_id
            if folder.is_symlink() and not folder.exists():
                self.report(speaker_id, f"{folder} is a link that leads nowhere")
            elif any(RECORDING.fullmatch(path.name) for path in folder.glob("*")):
                self.report(speaker_id, f"{folder} has lost its speaker.json")
        except (StreamidError, OSError) as error:
            if before or re.fullmatch(r"[0-9a-f]{16}", speaker_id) or isinstance(error, StreamidError):
                self.report(speaker_id, str(error))
        return None

    def _name(self) -> None:
        assert self._listings is not None
        self.by_name = {}
        for listing in sorted(self._listings.values()):
            if (first := self.by_name.setdefault(listing.name, listing)) is not listing:
                self.report(
                    listing.id, f"{self._folder / listing.id} and {self._folder / first.id} both hold {first.name}"
                )
