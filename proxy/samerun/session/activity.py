"""Whether an agent is at work, or only waiting. A replay holds its next answer until the agent has taken the last.

A write to a local socket wakes its reader at once, and from then on some thread of the agent can run until the answer
has been dealt with. Threads are looked at one by one, so work could pass unseen from a later one to an earlier one.
But then one has run, and the processes' CPU time has grown.
"""

import math
import os
import time
from contextlib import suppress

from samerun.intercept import proc

_MOST_THREADS = 128  # to look at more would take longer than the gap between two answers
_FAMILY_GOOD_FOR = 0.5  # seconds


def _can_run(thread: str) -> bool:
    """It is on a core, or waits for one or for a disk."""
    with open(f"{thread}/stat", "rb", buffering=0) as file:
        return file.read(128).rpartition(b") ")[2][:1] in (b"R", b"D")


def _threads(pid: int) -> list[str]:
    with suppress(OSError):
        return [f"/proc/{pid}/task/{name}" for name in os.listdir(f"/proc/{pid}/task")]
    return []


def _cpu_time(pid: int) -> int:
    with suppress(OSError):
        return time.clock_gettime_ns(~pid << 3 | 2)  # Linux's id for the CPU clock of another process
    return 0


class Activity:
    def __init__(self, pid: int) -> None:
        self._family, self._found_at = [pid], -math.inf

    def is_busy(self) -> bool:
        """False where that cannot be seen: without /proc, or among too many threads."""
        family = self._processes()
        before = list(map(_cpu_time, family))
        threads = [thread for pid in family for thread in _threads(pid)]
        if not 0 < len(threads) <= _MOST_THREADS:
            return False
        for thread in threads:
            with suppress(OSError):  # it has ended
                if _can_run(thread):
                    return True
        return list(map(_cpu_time, family)) != before

    def _processes(self) -> list[int]:
        if time.monotonic() - self._found_at > _FAMILY_GOOD_FOR:
            del self._family[1:]
            for pid in self._family:
                self._family += proc.children(pid)
            self._found_at = time.monotonic()
        return self._family
