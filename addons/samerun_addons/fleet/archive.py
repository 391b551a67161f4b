"""What the record addon for many runs needs of whoever writes them down. No method here waits, or reads a body.

Times are `time.monotonic()`'s.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from samerun_addons.recording.raw_call import RawCall
from samerun_cassettes.config import StoreTier
from samerun_cassettes.model import Outcome, Shared
from samerun_cassettes.store.policy import Tally

INGRESS_STEP = 0


class Receipt(NamedTuple):
    kept: bool
    failed: bool | None = None
    dropped: bool = False  # it, or a report on it, was to be kept, and could not be
    lost: int = 0  # calls of a kept run that are in none of its cassettes


class Origin(NamedTuple):
    """Where a call came from, which decides whether other runs are given it too."""

    address: str
    tier: StoreTier  # the strictest of the runs that it may quote
    started: float
    shared: Shared = ""  # as the router sees it
    has_id: bool = True


class OverlapCall(NamedTuple):
    call: RawCall
    origin: Origin


OpenCalls = Callable[[], Sequence[OverlapCall]]  # those that have not ended, as they stand


class Surroundings(NamedTuple):
    """When and where a run took place, which decides the shared calls and the turns that it carries."""

    started: float = 0.0
    ended: float = 0.0
    addresses: frozenset[str] = frozenset()
    overlapped: int = 0  # calls with no id that started while it was in flight beside other runs
    turn: int = 0  # in its session, from 1; 0 if it has none
    earlier: tuple[str, ...] = ()  # the tokens of the turns before it
    commands: Mapping[str, str] = {}  # the rules under which its clients' subprocesses were recorded


class Draft(Protocol):
    """A run that is being written down."""

    token: str
    tally: Tally

    @property
    def share_of_room(self) -> float:
        """How much it takes of the room for runs in flight, from 0 to 1."""

    @property
    def share_of_life(self) -> float:
        """How far it has come toward its expiry, which counts from its start, or toward the most calls of a run."""

    @property
    def is_orphan(self) -> bool:
        """Whether its first calls went to a process that has died. Its later ones are then lost."""

    def take(self, step: int, call: RawCall, origin: Origin | None = None) -> None: ...

    def lose(self, why: str) -> None: ...

    def end(
        self, outcome: Outcome, how: str, labels: dict[str, str], surroundings: Surroundings, open_calls: OpenCalls
    ) -> Future[Receipt]:
        """The future is done once a kept run would survive the end of this process."""


class Archive(Protocol):
    @property
    def has_room(self) -> bool: ...

    def begin(self, run_id: str) -> Draft: ...

    def share(self, overlap: OverlapCall) -> None: ...

    def revise(
        self, run_id: str, failed: bool | None, wanted: bool, labels: dict[str, str], open_calls: OpenCalls
    ) -> Future[Receipt | None]:
        """Decides again on a run that has ended. None if nothing is known of it."""

    def drop(self, what: str, why: str) -> None: ...
