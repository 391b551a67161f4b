"""Lets a few overlapping answers end a gap apart while they are recorded.

An agent's threads take answers that end within milliseconds of each other in any order, which the proxy cannot see.
A replay reads that order from the next request where it can (`matching/taken.py`). For the rest, such as an agent that
keeps only the first result, the last bytes of an answer wait their turn: briefly, and not at all in a large crowd.
"""

import asyncio
import math
import time
from collections.abc import Callable

from samerun_cassettes.matching.order import GAP

LONGEST_WAIT = 0.06  # of any one answer
LARGEST_CROWD = 8  # more calls than this would share that time in gaps too short to settle anything


class Spacer:
    def __init__(self, open_calls: Callable[[], int]) -> None:
        self._open_calls = open_calls
        self._ended = self._booked = -math.inf
        self._crowd = 0  # the most calls that were open at once, since the last time that only one was

    def ticket(self) -> Callable[[], float]:
        """For a call that was just opened. It gives how long the call's end has yet to wait; ask until that is 0."""
        started, deadline, is_booked = time.monotonic(), math.inf, False
        self._crowd = max(self._crowd, self._open_calls()) if self._open_calls() > 1 else 1

        def delay() -> float:
            nonlocal deadline, is_booked
            if self._crowd > LARGEST_CROWD:
                return 0
            now, gap = time.monotonic(), min(GAP, LONGEST_WAIT / self._crowd)
            deadline = min(deadline, now + LONGEST_WAIT)
            before = max(min(self._ended, now), -math.inf if is_booked else self._booked)
            wait = min(before + gap, deadline) - now if before > started else 0
            if wait <= gap / 10:
                self._ended = math.inf
                asyncio.get_running_loop().call_soon(self._delivered)
                return 0
            if not is_booked:
                self._booked, is_booked = now + wait, True
            return wait

        return delay

    def _delivered(self) -> None:
        # The gap counts from here, since the call is stored before it is sent, and a busy machine may pause us between.
        self._ended = time.monotonic()
