"""Decides which run a call joins, and when a run has ended. It does no I/O and reads no clock.

Invariants:
- A call that carries an id joins no run of another id.
- A run that may hold another's call, or may lack one of its own, is inexact.
"""

import ipaddress
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from samerun_cassettes.model import Shared

ANYWHERE = ""  # the address of a service that is known only by name

NO_ID = "calls that had no run id were grouped by their client's address"
OVERLAP = "calls with no run id came while several runs were in flight, and any of them may be this one's"
NO_CALLS = "it has no calls, and calls that named no ingress request came while it was in flight"
LATE = "it continues a run of the same id that had ended"
SHARED = "two ingress requests with the same id were in flight at once"
CUT = "it grew too large or too old for one cassette, and goes on in another"

_REMEMBERED = 50_000


@lru_cache(1024)
def place_of(host: str) -> str:
    """The address under which a host's calls come. All of loopback is one place."""
    try:
        return "loopback" if ipaddress.ip_address(host).is_loopback else host
    except ValueError:
        return "loopback" if host == "localhost" else ANYWHERE


@dataclass(eq=False, slots=True)
class Flight:
    """A run that has not ended."""

    id: str
    kind: Literal["named", "ingress", "stray"]  # a stray run gathers calls that have no id
    inexact: str = ""
    trace: str = ""
    places: set[str] = field(default_factory=set)
    quiet_since: float | None = None  # None while a call, or its ingress request, is open
    is_open: bool = True  # whether calls may still join it
    has_calls: bool = False
    overlapped: int = 0  # calls with no id that may be this run's or another's
    unclaimed_before: int = 0


class Routed(NamedTuple):
    """Where a call goes: among a run's own, among the shared calls, or both."""

    flight: Flight | None
    has_id: bool = True
    shared: Shared = ""


class Roster:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self._new_id = new_id
        self._flights: dict[Flight, None] = {}
        self._by_id: dict[str, Flight] = {}
        self._by_trace: dict[str, Flight] = {}
        self._by_place: dict[str, dict[Flight, None]] = {}
        self._ended: OrderedDict[str, str] = OrderedDict()  # a run's id, by itself and by its trace id
        self._unclaimed = 0  # calls that joined no ingress run

    def __len__(self) -> int:
        return len(self._flights)

    def named(self, run_id: str) -> Flight | None:
        return self._by_id.get(run_id)

    def at(self, place: str) -> list[Flight]:
        """The runs that a call with no id from this place could belong to."""
        return list(self._by_place.get(place, {}) | self._by_place.get(ANYWHERE, {}))

    def is_from_ingress(self, run_id: str) -> bool:
        flight = self._by_id.get(run_id)
        return flight is not None and flight.kind == "ingress"

    def join(self, run_id: str, trace: str, place: str) -> Routed:
        """Routes a call. `trace` counts only if an ingress request brought the same one."""
        flight = self._by_id.get(run_id) or self._by_trace.get(trace)
        if flight is None:
            run_id = run_id or self._ended.get(trace, "")
            flight = self._by_id.get(run_id)
        if flight is None and run_id:
            flight = self._start(Flight(run_id, "named", LATE if run_id in self._ended else ""))
        routed = Routed(flight) if flight else self._guess(place)
        if routed.flight:
            routed.flight.has_calls = True
            self._enter(routed.flight, place)
        if routed.flight is None or routed.flight.kind != "ingress":
            self._unclaimed += 1
        return routed

    def ingress(self, run_id: str, trace: str, place: str) -> Flight:
        """Starts the run of a request to the service at `place`."""
        flight = Flight(run_id or trace or self._new_id(), "ingress", trace=trace, unclaimed_before=self._unclaimed)
        if other := self._by_id.get(flight.id) or self._by_trace.get(trace):
            flight.inexact = other.inexact = SHARED
        self._enter(self._start(flight), place)
        return flight

    def idle(self, now: float, idle: float) -> list[Flight]:
        return [one for one in self._flights if one.quiet_since is not None and now - one.quiet_since >= idle]

    def cut(self, flight: Flight) -> None:
        """No more calls join this run, which ends when its open ones have."""
        flight.inexact = flight.inexact or CUT
        self._close(flight)

    def end(self, flight: Flight) -> None:
        if flight.kind == "ingress" and not flight.has_calls and self._unclaimed > flight.unclaimed_before:
            flight.inexact = flight.inexact or NO_CALLS
        del self._flights[flight]
        self._close(flight)

    def _guess(self, place: str) -> Routed:
        here = self.at(place)
        known = [flight for flight in here if flight.kind != "stray"]
        if len(known) == 1 and known[0].kind == "ingress":
            return Routed(known[0], has_id=False)
        if len(known) == len(here) == 1:
            known[0].inexact = known[0].inexact or NO_ID
            return Routed(known[0], has_id=False)
        for flight in known:
            flight.inexact = flight.inexact or OVERLAP
            flight.overlapped += 1
        if known and all(flight.kind == "ingress" for flight in known):
            return Routed(None, has_id=False, shared="overlap")
        # It may be the work of an agent that names no run, whose failure is worth keeping too.
        strays = next((flight for flight in here if flight.kind == "stray"), None)
        strays = strays or self._start(Flight(self._new_id(), "stray", NO_ID))
        return Routed(strays, has_id=False, shared="overlap" if known else "process")

    def _start(self, flight: Flight) -> Flight:
        self._flights[flight] = None
        self._by_id[flight.id] = flight
        if flight.trace:
            self._by_trace[flight.trace] = flight
        return flight

    def _enter(self, flight: Flight, place: str) -> None:
        flight.quiet_since = None
        flight.places.add(place)
        self._by_place.setdefault(place, {})[flight] = None

    def _close(self, flight: Flight) -> None:
        for index, key in ((self._by_id, flight.id), (self._by_trace, flight.trace)):
            if index.get(key) is flight:
                del index[key]
                self._ended[key] = flight.id
                self._ended.move_to_end(key)
        while len(self._ended) > _REMEMBERED:
            self._ended.popitem(last=False)
        was_open, flight.is_open = flight.is_open, False
        for place in flight.places if was_open else ():
            del self._by_place[place][flight]
            if not self._by_place[place]:
                del self._by_place[place]
