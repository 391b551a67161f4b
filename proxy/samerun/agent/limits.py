"""Each of an agent's connections takes two descriptors in samerun, which therefore raises its own soft limit.

What it starts gets the limit back: a program that uses `select` fails on a descriptor past 1,023.
"""

import resource
from contextlib import suppress
from functools import cache

_MACOS_MOST = 10240  # its hard limit reads as infinite, but a soft one may not be


@cache
def raise_descriptors() -> int | None:
    """Gives the soft limit that samerun was started with, or None if that is the one that it still has."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, _MACOS_MOST):
        if soft != resource.RLIM_INFINITY and wanted > soft:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return soft
    return None
