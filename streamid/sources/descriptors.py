"""Room for many open sockets or files."""

import contextlib
import resource

SPARE = 256  # for everything else that the process opens

_wanted: dict[str, int] = {}


def allow_open_files(purpose: str, count: int) -> None:
    """The usual soft limit is 1,024, or 256 on macOS. If it cannot be raised, opening fails and says so."""
    _wanted[purpose] = count
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    total = sum(_wanted.values()) + SPARE
    wanted = total if hard == resource.RLIM_INFINITY else min(total, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
