"""glibc keeps what a burst of large bodies, or the encoding of a large run, once took, unless it is told not to."""

import ctypes
import time

from samerun import threads
from samerun_cassettes.limits import MIB

_TRIM_EVERY = 10.0
_THRESHOLD = 4 * MIB  # at 1 MiB, ordinary runs cause four times the page faults
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def give_back() -> None:
    """Now, since what one thread has freed is of no use to another."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def keep_giving_back() -> None:
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    # Left alone, these grow with the largest block that is freed. Then up to 64 MiB stays at the end of each thread's
    # heap, where `malloc_trim` does not reach.
    libc.mallopt(_M_MMAP_THRESHOLD, _THRESHOLD)
    libc.mallopt(_M_TRIM_THRESHOLD, _THRESHOLD)

    def trim() -> None:
        while True:
            time.sleep(_TRIM_EVERY)
            give_back()

    threads.start(trim)
