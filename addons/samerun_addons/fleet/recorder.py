"""The record addon for many runs. Every request is forwarded first, so nothing after that can fail it."""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec

from samerun_addons import refusals
from samerun_addons import run_id as wire_id
from samerun_addons.exchange import Exchange
from samerun_addons.fleet.control import Answer, Control, Route, json_answer, refusal
from samerun_addons.fleet.ids import id_of, trace_of
from samerun_addons.fleet.meter import Meter
from samerun_addons.fleet.roster import Flight, Roster, place_of
from samerun_addons.recording.record import Capture, Sink
from samerun_addons.recording.tee import Tee
from samerun_cassettes.config import Config, StoreTier, seconds
from samerun_cassettes.model import Call, Outcome
from samerun_cassettes.store.policy import Tally, stricter

INGRESS_STEP = 0
MOST_RUNS = 10_000

_PATIENCE = 5.0  # seconds for which a control route waits for the disk
_REMEMBERED = 50_000


class Receipt(NamedTuple):
    kept: bool
    failed: bool | None = None
    dropped: bool = False  # it was to be kept, and could not be


class Draft(Sink, Protocol):
    """A run that is being written down. No method waits for the disk."""

    tally: Tally

    @property
    def is_oversized(self) -> bool: ...

    def end(self, outcome: Outcome, how: str, labels: dict[str, str]) -> Future[Receipt]:
        """The future is done once a kept run would survive the end of this process."""


class Archive(Protocol):
    @property
    def has_room(self) -> bool: ...

    def begin(self, run_id: str) -> Draft: ...

    def revise(self, run_id: str, failed: bool | None, wanted: bool) -> Future[Receipt | None]:
        """Decides again on a run that has ended. None if nothing is known of it."""

    def drop(self, what: str, why: str) -> None: ...


class _Report(msgspec.Struct, forbid_unknown_fields=True):
    failed: bool | None = None
    labels: dict[str, str] = {}


@dataclass(slots=True)
class _Live:
    draft: Draft
    capture: Capture
    ingress: Tee | None = None  # while the request that started the run is open
    answer_failed: bool | None = None
    report: _Report = field(default_factory=_Report)


class FleetRecorder:
    may_connect = True

    def __init__(
        self, archive: Archive, config: Config, run_by: Sequence[str], token: str, port: int, metrics: Route
    ) -> None:
        routes = {"GET /metrics": metrics, "POST /runs/ID/end": self._reported, "POST /runs/ID/keep": self._keep}
        self.control = Control(routes, token, port)
        self.runs: dict[Flight, _Live] = {}
        self._archive, self._config, self._run_by = archive, config, run_by
        self._roster, self._meter = Roster(lambda: os.urandom(8).hex()), Meter()
        self._restricted: OrderedDict[str, StoreTier] = OrderedDict()  # so that a run's later pieces are as private

    @property
    def open_calls(self) -> int:
        return sum(len(live.capture.open) for live in self.runs.values())

    @property
    def open_ingress(self) -> int:
        return sum(live.ingress is not None for live in self.runs.values())

    def open(self, exchange: Exchange) -> None:
        if self.control.covers(exchange):
            self.control.open(exchange)
            return
        exchange.forward(headers=wire_id.removed(exchange.request.headers))
        rules = self._config.rules(exchange.request)
        if rules.skip and rules.tier in (None, "full"):
            return
        run_id, place = id_of(exchange, self._run_by), place_of(exchange.caller.address)
        flight = self._roster.join(run_id, trace_of(exchange), place)
        if rules.tier:
            for owner in self._roster.at(place) if flight.kind == "stray" else [flight]:
                self._restrict(owner, rules.tier)
        live = self._live(flight)
        if rules.skip:
            self._quiet(flight)
        elif live:
            live.capture.watch(self._meter.around(exchange))

    def ingress(self, exchange: Exchange, place: str) -> None:
        exchange.forward()  # with the run header, which the service may pass on to its calls
        rules = self._config.rules(exchange.request)
        if rules.skip:
            return
        flight = self._roster.ingress(id_of(exchange, ["header"]), trace_of(exchange), place)
        self._restrict(flight, rules.tier)
        if live := self._live(flight):
            live.ingress = Tee(exchange.request, live.capture.started, lambda call: self._answered(flight, call))
            self._meter.around(exchange).watch(live.ingress)

    def fault(self, error: Exception) -> None:
        self._archive.drop("call", refusals.describe(error))

    def tick(self) -> None:
        """Ends the runs that have been idle for long enough."""
        for flight in self._roster.idle(time.monotonic(), seconds(self._config.store.idle)):
            self._end(flight, "idle")
        for flight, live in self.runs.items():
            if flight.places and not live.ingress and live.draft.is_oversized:
                self._roster.cut(flight)

    def stop(self) -> None:
        for flight in sorted(self.runs, key=lambda flight: flight.kind == "stray"):
            if ingress := self.runs[flight].ingress:
                ingress.left()
            if flight in self.runs:
                self._end(flight, "shutdown")

    def _has_room(self) -> bool:
        if len(self.runs) >= MOST_RUNS:
            self._archive.drop("call", f"{MOST_RUNS} runs are in flight, which is the limit")
        elif not self._archive.has_room:
            self._archive.drop("call", "the spool is not keeping up")
        else:
            return True
        return False

    def _live(self, flight: Flight) -> _Live | None:
        if flight not in self.runs:
            if not self._has_room():
                self._roster.end(flight)  # so that the rest of the run is known to be only a part
                return None
            draft = self._archive.begin(flight.id)
            draft.tally.tier = stricter(draft.tally.tier, self._restricted.get(flight.id))
            self.runs[flight] = _Live(draft, Capture(draft, lambda: self._quiet(flight)))
        return self.runs[flight]

    def _restrict(self, flight: Flight, tier: StoreTier | None) -> None:
        if live := self.runs.get(flight):
            live.draft.tally.tier = stricter(live.draft.tally.tier, tier)
        if tier and tier != "full":
            self._restricted[flight.id] = stricter(tier, self._restricted.get(flight.id))
            if len(self._restricted) > _REMEMBERED:
                self._restricted.popitem(last=False)

    def _quiet(self, flight: Flight) -> None:
        live = self.runs.get(flight)
        if live and not (live.ingress or live.capture.open):
            flight.quiet_since = time.monotonic()

    def _answered(self, flight: Flight, result: Call | Exception | None) -> None:
        live = self.runs[flight]
        live.ingress = None
        if isinstance(result, Exception):  # the request goes on unrecorded, so the run has to end by idling
            live.draft.lose(refusals.describe(result))
            self._quiet(flight)
            return
        if result:
            live.draft.add(INGRESS_STEP, result)
            if result.end == "dropped" or (result.response and result.response.status >= 500):
                live.answer_failed = True
            elif result.end == "complete":
                live.answer_failed = False
        self._end(flight, "ingress")

    def _end(self, flight: Flight, how: str) -> Future[Receipt]:
        live = self.runs.pop(flight)
        self._roster.end(flight)
        live.capture.stop()
        said = [one for one in (live.answer_failed, live.report.failed) if one is not None]
        failed = live.draft.tally.failed(any(said) if said else None)
        if failed and flight.strays and (strays := self.runs.get(flight.strays)):
            strays.draft.tally.wanted = strays.draft.tally.wanted or "related"
        return live.draft.end(Outcome(None, failed, flight.inexact), how, live.report.labels)

    async def _reported(self, run_id: str, body: bytes) -> Answer:
        report = msgspec.json.decode(body.strip() or b"{}", type=_Report)
        flight = self._roster.named(run_id)
        if flight is None:
            return await self._receipt(run_id, self._archive.revise(run_id, report.failed, wanted=False))
        live = self.runs[flight]
        live.report = report
        if live.ingress:  # the service reports before it answers, and the answer belongs in the cassette
            return json_answer(202, {"run": run_id, "pending": True})
        return await self._receipt(run_id, self._end(flight, "reported"))

    async def _keep(self, run_id: str, body: bytes) -> Answer:
        flight = self._roster.named(run_id)
        if flight is None:
            return await self._receipt(run_id, self._archive.revise(run_id, None, wanted=True))
        tally = self.runs[flight].draft.tally
        tally.wanted = "asked"
        return json_answer(200, {"run": run_id, "kept": tally.tier != "none", "failed": None, "in_flight": True})

    async def _receipt(self, run_id: str, coming: "Future[Receipt] | Future[Receipt | None]") -> Answer:
        waiting: asyncio.Future[Receipt | None] = asyncio.wrap_future(coming)  # type: ignore[arg-type]
        try:
            receipt = await asyncio.wait_for(asyncio.shield(waiting), _PATIENCE)
        except TimeoutError:
            return json_answer(202, {"run": run_id, "pending": True})
        if receipt is None:
            return refusal(404, "no run of this id is in flight or held here; it may be past its hold time")
        return json_answer(200, {"run": run_id, **receipt._asdict()})


class Ingress:
    """The addon of a reverse proxy before one service."""

    may_connect = True

    def __init__(self, recorder: FleetRecorder, host: str) -> None:
        self._recorder, self._place = recorder, place_of(host)

    def open(self, exchange: Exchange) -> None:
        self._recorder.ingress(exchange, self._place)

    def fault(self, error: Exception) -> None:
        self._recorder.fault(error)
