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
def address_of(host: str) -> str:
    """The address under which a host's calls come. All of loopback is one address."""
    try:
        return "loopback" if ipaddress.ip_address(host).is_loopback else host
    except ValueError:
        return "loopback" if host == "localhost" else ANYWHERE


@dataclass(eq=False, slots=True)
class OpenRun:
    """A run that has not ended."""

    id: str
    kind: Literal["named", "ingress", "stray"]  # a stray run gathers calls that have no id
    inexact: str = ""
    trace: str = ""
    addresses: set[str] = field(default_factory=set)
    quiet_since: float | None = None  # None while a call, or its ingress request, is open
    is_open: bool = True  # whether calls may still join it
    has_calls: bool = False
    overlapped: int = 0  # calls with no id that may be this run's or another's
    unclaimed_before: int = 0


class Routed(NamedTuple):
    """Where a call goes: among a run's own, among the shared calls, or both."""

    run: OpenRun | None
    has_id: bool = True
    shared: Shared = ""


class RunRouter:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self._new_id = new_id
        self._runs: dict[OpenRun, None] = {}
        self._by_id: dict[str, OpenRun] = {}
        self._by_trace: dict[str, OpenRun] = {}
        self._by_address: dict[str, dict[OpenRun, None]] = {}
        self._ended: OrderedDict[str, str] = OrderedDict()  # a run's id, by itself and by its trace id
        self._unclaimed = 0  # calls that joined no ingress run

    def __len__(self) -> int:
        return len(self._runs)

    def named(self, run_id: str) -> OpenRun | None:
        return self._by_id.get(run_id)

    def at(self, address: str) -> list[OpenRun]:
        """The runs that a call with no id from this address could belong to."""
        return list(self._by_address.get(address, {}) | self._by_address.get(ANYWHERE, {}))

    def suspects(self, trace: str, address: str) -> list[OpenRun]:
        """The runs that may have made a call with no id. Unlike `join`, it changes none of them."""
        return [self._by_trace[trace]] if trace in self._by_trace else self.at(address)

    def is_from_ingress(self, run_id: str) -> bool:
        run = self._by_id.get(run_id)
        return run is not None and run.kind == "ingress"

    def join(self, run_id: str, trace: str, address: str) -> Routed:
        """Routes a call. `trace` counts only if an ingress request brought the same one."""
        run = self._by_id.get(run_id) or self._by_trace.get(trace)
        if run is None:
            run_id = run_id or self._ended.get(trace, "")
            run = self._by_id.get(run_id)
        if run is None and run_id:
            run = self._start(OpenRun(run_id, "named", LATE if run_id in self._ended else ""))
        routed = Routed(run) if run else self._guess(address)
        if routed.run:
            routed.run.has_calls = True
            self._enter(routed.run, address)
        if routed.run is None or routed.run.kind != "ingress":
            self._unclaimed += 1
        return routed

    def ingress(self, run_id: str, trace: str, address: str) -> OpenRun:
        """Starts the run of a request to the service at `address`."""
        run = OpenRun(run_id or trace or self._new_id(), "ingress", trace=trace, unclaimed_before=self._unclaimed)
        if other := self._by_id.get(run.id) or self._by_trace.get(trace):
            run.inexact = other.inexact = SHARED
        self._enter(self._start(run), address)
        return run

    def idle(self, now: float, idle: float) -> list[OpenRun]:
        return [one for one in self._runs if one.quiet_since is not None and now - one.quiet_since >= idle]

    def cut(self, run: OpenRun) -> None:
        """No more calls join this run, which ends when its open ones have."""
        run.inexact = run.inexact or CUT
        self._close(run)

    def end(self, run: OpenRun) -> None:
        if run.kind == "ingress" and not run.has_calls and self._unclaimed > run.unclaimed_before:
            run.inexact = run.inexact or NO_CALLS
        del self._runs[run]
        self._close(run)

    def _guess(self, address: str) -> Routed:
        here = self.at(address)
        known = [run for run in here if run.kind != "stray"]
        if len(known) == 1 and known[0].kind == "ingress":
            return Routed(known[0], has_id=False)
        if len(known) == len(here) == 1:
            known[0].inexact = known[0].inexact or NO_ID
            return Routed(known[0], has_id=False)
        for run in known:
            run.inexact = run.inexact or OVERLAP
            run.overlapped += 1
        if known and all(run.kind == "ingress" for run in known):
            return Routed(None, has_id=False, shared="overlap")
        # It may be the work of an agent that names no run, whose failure is worth keeping too.
        strays = next((run for run in here if run.kind == "stray"), None)
        strays = strays or self._start(OpenRun(self._new_id(), "stray", NO_ID))
        return Routed(strays, has_id=False, shared="overlap" if known else "process")

    def _start(self, run: OpenRun) -> OpenRun:
        self._runs[run] = None
        self._by_id[run.id] = run
        if run.trace:
            self._by_trace[run.trace] = run
        return run

    def _enter(self, run: OpenRun, address: str) -> None:
        run.quiet_since = None
        run.addresses.add(address)
        self._by_address.setdefault(address, {})[run] = None

    def _close(self, run: OpenRun) -> None:
        for index, key in ((self._by_id, run.id), (self._by_trace, run.trace)):
            if index.get(key) is run:
                del index[key]
                self._ended[key] = run.id
                self._ended.move_to_end(key)
        while len(self._ended) > _REMEMBERED:
            self._ended.popitem(last=False)
        was_open, run.is_open = run.is_open, False
        for address in run.addresses if was_open else ():
            del self._by_address[address][run]
            if not self._by_address[address]:
                del self._by_address[address]
