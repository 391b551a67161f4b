"""The calls that had no run id while several runs were in flight. Each is written once, however many runs it overlaps.

They lie in a row of journals, of which the oldest is deleted when no held run can need it, or when room is short.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from samerun.spool.journal import HELD, Called, Journal, framed
from samerun.spool.sharing import SharedCall
from samerun.threads import Room
from samerun_addons.fleet.router import ANYWHERE
from samerun_cassettes import limits
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call
from samerun_cassettes.privacy.credentials import Scrubber

MOST_CALLS = 100_000

_SEGMENT = 4 * limits.MIB
_SEGMENT_SECONDS = 60


class Packed(NamedTuple):
    """Where a call lies in the store."""

    name: str
    started: float  # the time at which that pack's clock starts
    step: int


@dataclass(eq=False, slots=True)
class Logged:
    journal: Journal
    position: int
    size: int
    address: str
    started: float
    ended: float
    secrets: tuple[bytes, ...]
    packed: Packed | None = None

    def call(self) -> Call:
        return self.journal.call_at(self.position)

    def overlaps(self, addresses: Collection[str], started: float, ended: float) -> bool:
        return self.started <= ended and self.ended >= started and (self.address in addresses or ANYWHERE in addresses)


@dataclass(slots=True)
class _Segment:
    journal: Journal
    began: float
    ended: float = 0.0
    calls: list[Logged] = field(default_factory=list)


def log_call(shared: SharedCall, journal: Journal, config: Config) -> Logged:
    scrubber = Scrubber(config)
    frame = framed(Called(0, scrubber.call(shared.call)))
    ended = shared.started + shared.call.took
    return Logged(
        journal, journal.append(frame), len(frame), shared.address, shared.started, ended, (*scrubber.values,)
    )


class OverlapLog:
    def __init__(self, new_journal: Callable[[], Journal], room: Room, config: Config) -> None:
        self._new_journal, self._room, self._config = new_journal, room, config
        self._segments: deque[_Segment] = deque()
        self._size = self._calls = 0

    def add(self, shared: SharedCall, now: float) -> int:
        """Raises OSError. Gives how many calls were dropped, so that the log takes at most half of the room."""
        last = self._segments[-1] if self._segments else None
        largest = min(_SEGMENT, self._room.limit // 16)
        if last is None or last.journal.size > largest or now - last.began > _SEGMENT_SECONDS:
            last = _Segment(self._new_journal(), now)
            last.journal.mark(HELD)
            self._segments.append(last)
        logged = log_call(shared, last.journal, self._config)
        last.calls.append(logged)
        last.ended = now
        self._room.take(logged.size)
        self._size += logged.size
        self._calls += 1
        dropped = 0
        while self._size > self._room.limit // 2 or self._calls > MOST_CALLS:
            dropped += self._delete_oldest()
        return dropped

    def during(self, addresses: Collection[str], started: float, ended: float) -> Iterator[Logged]:
        for segment in self._segments:
            if segment.ended >= started:
                yield from (call for call in segment.calls if call.overlaps(addresses, started, ended))

    def forget(self, before: float) -> None:
        while self._segments and self._segments[0].ended < before:
            self._delete_oldest()

    def _delete_oldest(self) -> int:
        segment = self._segments.popleft()
        segment.journal.delete()
        self._room.give(segment.journal.size)
        self._size -= segment.journal.size
        self._calls -= len(segment.calls)
        return len(segment.calls)
