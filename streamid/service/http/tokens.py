"""The token that the daemon makes when `http.token` is not set, and one-time tickets for it."""

import functools
import hmac
import logging
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

from streamid.voices import disk

TICKET_SECONDS = 300

log = logging.getLogger(__name__)


def token_file() -> Path:
    """Not in the models folder, which is copied to other machines, and may be read-only."""
    return platformdirs.user_state_path("streamid") / "token"


@functools.cache
def made_token() -> str:
    from filelock import FileLock

    path, token = token_file(), secrets.token_urlsafe(24)
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name(".token.lock"), mode=0o600):  # two daemons may start at once
            with suppress(FileNotFoundError):
                kept = path.read_text("utf-8-sig", "replace").strip()
                if re.fullmatch(r"[!-~]{16,}", kept) and not path.stat().st_mode & 0o077:  # or others may have read it
                    return kept
            disk.replace(path, f"{token}\n".encode())
    except OSError as error:
        log.warning("Cannot keep a token in %s (%s). Set `http.token` to use the voice API", path, error.strerror)
    return token


def make_ticket(token: str) -> str:
    """Stands in for the token on a browser's command line, which every user of the machine can read."""
    return _signed(token, f"{int(time.time())}.{secrets.token_hex(8)}")


class Tickets:
    """Each is good once, and only soon after it was made."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._since = int(time.time())  # an earlier daemon may have taken older ones

    def redeem(self, ticket: str, token: str) -> bool:
        text = ticket.rpartition(".")[0]
        if not (ticket.isascii() and hmac.compare_digest(ticket, _signed(token, text))) or ticket in self._used:
            return False
        self._used.add(ticket)
        return int(text.partition(".")[0]) >= max(self._since, time.time() - TICKET_SECONDS)


def _signed(token: str, text: str) -> str:
    return f"{text}.{hmac.new(token.encode(), text.encode(), 'sha256').hexdigest()}"
