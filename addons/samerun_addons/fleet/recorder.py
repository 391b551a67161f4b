"""The record addon for many runs. Every request is forwarded first, so nothing after that can fail it."""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

import msgspec

from samerun_addons import refusals
from samerun_addons import run_id as carrying
from samerun_addons.exchange import Exchange, Watcher
from samerun_addons.fleet.archive import INGRESS_STEP, Archive, Draft, Origin, Receipt, Surroundings
from samerun_addons.fleet.command_calls import CommandCalls, CommandRules
from samerun_addons.fleet.control import Control, Route, RouteAnswer, json_answer, refusal
from samerun_addons.fleet.ids import id_of, trace_of
from samerun_addons.fleet.meter import Meter
from samerun_addons.fleet.overlaps import Overlaps
from samerun_addons.fleet.router import LATE, OpenRun, Routed, RunRouter, address_of
from samerun_addons.fleet.sessions import Sessions, SessionTurns
from samerun_addons.recording.capture import Capture
from samerun_addons.recording.raw_call import RawCall
from samerun_addons.recording.recorder import watch_skipped
from samerun_addons.recording.tee import RawTee
from samerun_cassettes.config import Config, StoreTier, header_named, seconds
from samerun_cassettes.ingress import value_at
from samerun_cassettes.model import Headers, Outcome, Request
from samerun_cassettes.privacy import tiers

MOST_RUNS = 10_000

_PATIENCE = 5.0  # seconds for which a control route waits for the disk
_REMEMBERED = 50_000
_CROWDED = 0.9  # of the room


class _Report(msgspec.Struct, forbid_unknown_fields=True):
    failed: bool | None = None
    labels: dict[str, str] = {}


@dataclass(slots=True)
class _Live:
    draft: Draft
    capture: Capture
    ingress: RawTee | None = None  # while the request that started the run is open
    answer_failed: bool | None = None
    report: _Report = field(default_factory=_Report)
    session: SessionTurns | None = None
    turn: int = 0
    earlier: tuple[str, ...] = ()


class _WhenAsked(Watcher):
    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def request_end(self) -> None:
        self._then()


class _Passing(Watcher):
    """Is in a set for as long as a call that is not recorded is open."""

    def __init__(self, among: set[Watcher]) -> None:
        self._among = among
        among.add(self)

    def response_end(self, trailers: Headers) -> None:
        self.left()

    def dropped(self, error: str) -> None:
        self.left()

    def left(self) -> None:
        self._among.discard(self)


def _must_be_cut(run: OpenRun, draft: Draft, is_crowded: bool) -> bool:
    """A run stays whole for as long as it can. Calls with no id are no one run, so nothing is gained by waiting."""
    if run.kind == "stray":
        return draft.is_orphan or draft.share_of_room > 1 / 4 or draft.share_of_life > 1 / 10
    return (is_crowded and draft.share_of_room > 1 / 4) or draft.share_of_life > 1 / 2


class FleetRecorder:
    may_connect = True

    def __init__(
        self, archive: Archive, config: Config, run_by: Sequence[str], token: str, port: int, metrics: Route
    ) -> None:
        routes = {"GET /metrics": metrics, "POST /runs/ID/end": self._reported, "POST /runs/ID/keep": self._keep}
        self.control = Control(routes, token, port, self._commands_of)
        self.runs: dict[OpenRun, _Live] = {}
        self._archive, self._config, self._run_by = archive, config, run_by
        self._router, self._meter = RunRouter(lambda: os.urandom(8).hex()), Meter()
        self._overlaps, self._sessions = Overlaps(archive), Sessions()
        self._restricted: OrderedDict[str, StoreTier] = OrderedDict()  # so that a run's later pieces are as private
        self._unrecorded: set[Watcher] = set()
        self._commands = CommandRules()

    @property
    def open_calls(self) -> int:
        recorded = len(self._overlaps.open) + sum(len(live.capture.open) for live in self.runs.values())
        return recorded + len(self._unrecorded)

    @property
    def open_ingress(self) -> int:
        return sum(live.ingress is not None for live in self.runs.values())

    def open(self, exchange: Exchange) -> None:
        if self.control.covers(exchange):
            self.control.open(exchange)
            return
        exchange.forward(headers=carrying.removed(exchange.request.headers))
        self._record(exchange, exchange)

    def _commands_of(self, exchange: Exchange) -> Watcher:
        named = partial(self._commands.add, address_of(exchange.caller.address))
        return CommandCalls(exchange, named, self._record, self.fault)

    def _record(self, exchange: Exchange, carrier: Exchange) -> None:
        """`carrier` has the call's ids in its headers."""
        rules = self._config.rules(exchange.request)
        tier = tiers.of_host(rules)
        if rules.skip:
            exchange.watch(_Passing(self._unrecorded))
        is_wanted = rules.skip and self._config.keep_rules(exchange.request)
        if rules.skip and not (is_wanted or tiers.is_restricted(tier)):
            return
        run_id, address = id_of(carrier, ["header"]), address_of(exchange.caller.address)
        if not self._router.is_from_ingress(run_id):
            run_id = id_of(carrier, self._run_by)
        if is_wanted:
            self._keep_for_skipped(exchange, run_id, trace_of(carrier), address)
            if not tiers.is_restricted(tier):
                return
        routed = self._router.join(run_id, trace_of(carrier), address)
        owners = self._router.at(address) if routed.shared or not routed.run else [routed.run]
        for owner in owners:
            self._restrict(owner, tier)
        if not rules.skip:
            quoted = tiers.strictest(*map(self._restriction, owners))  # it may quote what any of them has read
            self._watch(exchange, routed, Origin(address, quoted, time.monotonic(), routed.shared, routed.has_id))
        elif routed.run and self._live(routed.run):
            self._quiet(routed.run)

    def ingress(self, exchange: Exchange, address: str, service: str) -> None:
        rules = self._config.rules(exchange.request)
        if rules.skip:
            exchange.forward()
            exchange.watch(_Passing(self._unrecorded))
            return
        try:
            run = self._router.ingress(id_of(exchange, ["header", *self._run_by]), trace_of(exchange), address)
            exchange.set_answer_header(carrying.HEADER, carrying.header_value(run.id))
            exchange.forward(headers=carrying.added(exchange.request.headers, run.id))
        finally:
            exchange.forward()  # which does nothing unless a fault came first
        self._restrict(run, tiers.of_host(rules))
        if live := self._live(run):
            live.ingress = RawTee(exchange.request, live.capture.started, lambda call: self._answered(run, call))
            self._meter.around(exchange).watch(live.ingress)
            if source := self._config.ingress.session:
                exchange.watch(_WhenAsked(lambda: self._join_session(run, service, source, exchange.request)))
        else:
            exchange.watch(_Passing(self._unrecorded))

    def fault(self, error: Exception) -> None:
        self._archive.drop("call", refusals.describe(error))

    def tick(self) -> None:
        """Ends the runs that have been idle for long enough, and cuts those that cannot stay whole."""
        for run in self._router.idle(time.monotonic(), seconds(self._config.store.idle)):
            self._end(run, "idle")
        is_crowded = sum(live.draft.share_of_room for live in self.runs.values()) > _CROWDED
        for run, live in list(self.runs.items()):
            if run.is_open and not live.ingress and _must_be_cut(run, live.draft, is_crowded):
                self._router.cut(run)
            if not (run.is_open or live.ingress or live.capture.open):
                self._end(run, "cut")

    def stop(self) -> None:
        """Ends every run. One that has a call open is kept, since nobody will know how it would have ended."""
        for run in sorted(self.runs, key=lambda run: run.kind == "stray"):
            live = self.runs[run]
            if live.ingress or live.capture.open:
                live.draft.tally.wanted = "unfinished"
            if ingress := live.ingress:
                ingress.left()
            if run in self.runs:
                self._end(run, "shutdown")

    def _watch(self, exchange: Exchange, routed: Routed, origin: Origin) -> None:
        if routed.shared == "overlap":
            self._overlaps.watch(self._meter.around(exchange), origin)
        if routed.run and (live := self._live(routed.run)):
            live.capture.watch(self._meter.around(exchange), partial(live.draft.take, origin=origin))
        elif routed.run:
            exchange.watch(_Passing(self._unrecorded))

    def _keep_for_skipped(self, exchange: Exchange, run_id: str, trace: str, address: str) -> None:
        """With no id, `keep_if` holds for each run that may have made the call. It makes none of them inexact."""
        runs = [self._router.join(run_id, trace, address).run] if run_id else self._router.suspects(trace, address)
        for run in runs:
            if run and (live := self._live(run)):
                watch_skipped(exchange, live.draft.tally.saw)
                self._quiet(run)

    def _join_session(self, run: OpenRun, service: str, source: str, head: Request) -> None:
        live = self.runs.get(run)
        if live is None or live.ingress is None:
            return
        # A session's tier holds from its next call on, so this is the one body that is read here.
        if session_id := value_at(source, head if header_named(source) else live.ingress.request):
            live.session = session = self._sessions.get(service, session_id)
            live.earlier = session.turns
            session.add(live.draft.token)
            live.turn = session.count
            self._restrict(run, session.tier)
            self._restrict(run, live.draft.tally.tier.current)

    def _has_room(self) -> bool:
        if len(self.runs) >= MOST_RUNS:
            self._archive.drop("call", f"{MOST_RUNS} runs are in flight, which is the limit")
        elif not self._archive.has_room:
            self._archive.drop("call", "the spool is not keeping up")
        else:
            return True
        return False

    def _live(self, run: OpenRun) -> _Live | None:
        if run not in self.runs:
            if not self._has_room():
                self._router.end(run)  # so that the rest of the run is known to be only a part
                return None
            draft = self._archive.begin(run.id)
            draft.tally.tier.restrict(self._restriction(run))
            self.runs[run] = _Live(draft, Capture(draft.lose, lambda: self._quiet(run)))
        return self.runs[run]

    def _restriction(self, run: OpenRun) -> StoreTier:
        return self._restricted.get(run.id, "full")

    def _restrict(self, run: OpenRun, tier: StoreTier) -> None:
        if not tiers.is_restricted(tier):
            return
        if live := self.runs.get(run):
            live.draft.tally.tier.restrict(tier)
            if live.session:
                live.session.tier = tiers.strictest(live.session.tier, tier)
        self._restricted[run.id] = tiers.strictest(self._restriction(run), tier)
        if len(self._restricted) > _REMEMBERED:
            self._restricted.popitem(last=False)

    def _quiet(self, run: OpenRun) -> None:
        live = self.runs.get(run)
        if live and not (live.ingress or live.capture.open):
            run.quiet_since = time.monotonic()

    def _answered(self, run: OpenRun, result: RawCall | Exception | None) -> None:
        live = self.runs[run]
        live.ingress = None
        if isinstance(result, Exception):  # the request goes on unrecorded, so the run has to end by idling
            live.draft.lose(refusals.describe(result))
            self._quiet(run)
            return
        if result:
            live.draft.take(INGRESS_STEP, result)
            # The archive applies `fail_if` to the body, which is not decoded here.
            if self._config.ingress.fails(result.head.response, result.head.end == "dropped", by_body=False):
                live.answer_failed = True
            elif result.head.end == "complete":
                live.answer_failed = False
        self._end(run, "ingress")

    def _end(self, run: OpenRun, how: str) -> Future[Receipt]:
        live, addresses = self.runs.pop(run), frozenset(run.addresses)
        self._router.end(run)
        live.capture.stop()
        said = [one for one in (live.answer_failed, live.report.failed) if one is not None]
        failed = live.draft.tally.failed(any(said) if said else None)
        if live.draft.tally.wanted == "unfinished":  # a call that the recorder itself cut off is no failure of the run
            failed = any(said) or None
        outcome = Outcome(None, failed, run.inexact)
        around = Surroundings(
            live.capture.started, time.monotonic(), addresses, run.overlapped, live.turn, live.earlier
        )._replace(commands=self._commands.at(addresses))
        return live.draft.end(outcome, how, live.report.labels, around, self._overlaps.open_calls)

    def _end_cut_pieces(self, run_id: str) -> None:
        """Those that still have a call open. A report is about them too."""
        for run in [run for run in self.runs if run.id == run_id and not run.is_open]:
            self._end(run, "cut")

    async def _reported(self, run_id: str, body: bytes) -> RouteAnswer:
        report = msgspec.json.decode(body.strip() or b"{}", type=_Report)
        self._end_cut_pieces(run_id)
        if run := self._router.named(run_id):
            live = self.runs[run]
            failed = live.report.failed if report.failed is None else live.report.failed or report.failed
            live.report = _Report(failed, live.report.labels | report.labels)
            if live.ingress:  # the service reports before it answers, and the answer belongs in the cassette
                return json_answer(202, {"run": run_id, "pending": True})
            ended = self._end(run, "reported")
            if run.inexact != LATE:  # else the report is meant for the run that these calls came after, too
                return await self._receipt(run_id, ended)
        revised = self._archive.revise(run_id, report.failed, False, report.labels, self._overlaps.open_calls)
        return await self._receipt(run_id, revised)

    async def _keep(self, run_id: str, body: bytes) -> RouteAnswer:
        run = self._router.named(run_id)
        if run is None:
            self._end_cut_pieces(run_id)
            return await self._receipt(run_id, self._archive.revise(run_id, None, True, {}, self._overlaps.open_calls))
        tally = self.runs[run].draft.tally
        tally.wanted = "asked"
        is_kept = tiers.may_store(tally.tier.current)
        return json_answer(200, {"run": run_id, "kept": is_kept, "failed": None, "in_flight": True})

    async def _receipt(self, run_id: str, coming: "Future[Receipt] | Future[Receipt | None]") -> RouteAnswer:
        waiting: asyncio.Future[Receipt | None] = asyncio.wrap_future(coming)  # type: ignore[arg-type]
        try:
            receipt = await asyncio.wait_for(asyncio.shield(waiting), _PATIENCE)
        except TimeoutError:
            return json_answer(202, {"run": run_id, "pending": True})
        if receipt is None:
            return refusal(404, "no run of this id is in flight or held here; it may be past its hold time")
        fields = {name: value for name, value in receipt._asdict().items() if name != "lost" or value}
        return json_answer(200, {"run": run_id, **fields})


class Ingress:
    """The addon of a reverse proxy before one service."""

    may_connect = True

    def __init__(self, recorder: FleetRecorder, host: str, port: int) -> None:
        self._recorder, self._address, self._service = recorder, address_of(host), f"{host}:{port}"

    def open(self, exchange: Exchange) -> None:
        self._recorder.ingress(exchange, self._address, self._service)

    def fault(self, error: Exception) -> None:
        self._recorder.fault(error)
