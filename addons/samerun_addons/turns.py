"""Lets overlapping answers end a gap apart while they are recorded.

An agent's threads take answers that end within milliseconds of each other in any order, which the proxy cannot see.
If that order goes into a prompt, no replay could give it back. So the last bytes of such an answer wait their turn.
"""

import math
import time
from collections.abc import Callable

from samerun_cassettes.matching.order import GAP

LONGEST_WAIT = 1.5  # with more answers than this in line, the next does not wait at all


class Turns:
    def __init__(self) -> None:
        self._ended = self._booked = -math.inf

    def ticket(self) -> Callable[[], float]:
        """For a call that starts now. It gives how long the call's end has yet to wait; ask until that is 0."""
        started, is_booked = time.monotonic(), False

        def delay() -> float:
            nonlocal is_booked
            now = time.monotonic()
            before = self._ended if is_booked else max(self._ended, self._booked)
            wait = before + GAP - now if before > started else 0
            if wait > LONGEST_WAIT:
                return 0
            if wait <= GAP / 10:
                self._ended = now
                return 0
            if not is_booked:
                self._booked, is_booked = now + wait, True
            return wait

        return delay
