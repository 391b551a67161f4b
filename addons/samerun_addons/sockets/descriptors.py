"""Shares out the process's descriptors, so that it runs out of room for clients before it runs out of descriptors.

A client is admitted only if there is room for its service's connection too. The last descriptors are never given to
traffic: most are for files and lookups, and a few for clients that are accepted only to be told that there is no room.
"""

import resource
import sys
import threading
import time
from collections.abc import Callable

_RESERVED = 128
_QUIET = 60.0  # seconds between warnings


def limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


def _reserved() -> int:
    return min(_RESERVED, limit() // 2)


def shortage() -> str:
    return f"clients were turned away at the limit of {limit():,} open files; raise it, as with `ulimit -Hn`"


def warning(say: Callable[[str], None]) -> Callable[[], None]:
    """A function to call for each client that is turned away. It says so once a minute at most."""
    quiet_until = 0.0

    def warn() -> None:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _QUIET
            say(shortage())

    return warn


class Share:
    """Descriptors for one purpose."""

    def __init__(self, size: Callable[[], int]) -> None:
        self._size, self._taken, self._lock = size, 0, threading.Lock()

    @property
    def is_used_up(self) -> bool:
        return self._taken >= self._size()

    def take(self, count: int) -> bool:
        with self._lock:
            fits = self._taken + count <= self._size()
            if fits:
                self._taken += count
        return fits

    def give_back(self, count: int) -> None:
        with self._lock:
            self._taken -= count


for_traffic = Share(lambda: limit() - _reserved())
for_refusals = Share(lambda: _reserved() // 4)
