"""Lets overlapping answers end a gap apart while they are recorded.

An agent's threads take answers that end within milliseconds of each other in any order, which the proxy cannot see.
If that order goes into a prompt, no replay could give it back. So the last bytes of such an answer wait their turn.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable

from samerun_cassettes.matching.order import GAP

LONGEST_LINE = 75  # with more answers than this waiting, the next does not wait at all
WIDEST_GAP = 0.05


def gap() -> float:
    """The gap between overlapping answers. On an overloaded machine a thread waits longer for a core, so it widens."""
    return min(max(GAP * os.getloadavg()[0] / (os.cpu_count() or 1), GAP), WIDEST_GAP)


class Spacer:
    def __init__(self) -> None:
        self._ended = self._booked = -math.inf
        self._gap = gap()

    def _delivered(self) -> None:
        # The gap counts from here, since the call is stored before it is sent, and a busy machine may pause us between.
        self._ended = time.monotonic()

    def ticket(self) -> Callable[[], float]:
        """For a call that starts now. It gives how long the call's end has yet to wait; ask until that is 0."""
        started, is_booked = time.monotonic(), False

        def delay() -> float:
            nonlocal is_booked
            now = time.monotonic()
            before = max(min(self._ended, now), -math.inf if is_booked else self._booked)
            wait = before + self._gap - now if before > started else 0
            if wait > LONGEST_LINE * self._gap:
                return 0
            if wait <= self._gap / 10:
                self._ended = math.inf
                asyncio.get_running_loop().call_soon(self._delivered)
                return 0
            if not is_booked:
                self._booked, is_booked = now + wait, True
            return wait

        return delay
