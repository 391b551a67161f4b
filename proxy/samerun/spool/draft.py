"""A run as the event loop knows it. It only counts, and queues work for the writer's thread."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from samerun.spool.monitor import Monitor
from samerun.spool.spooled_run import SpooledRun
from samerun.threads import Room
from samerun_addons.fleet.archive import INGRESS_STEP, OpenCalls, Receipt, SharedCall, Surroundings
from samerun_cassettes import limits
from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config, StoreTier
from samerun_cassettes.model import Call, Outcome, Request
from samerun_cassettes.privacy import tiers
from samerun_cassettes.store import names, policy

_NOWHERE = Surroundings()
_SHORTEST_LIFE = 120  # seconds; a shorter retention does not cut runs any finer


class Conclusion(NamedTuple):
    outcome: Outcome
    labels: dict[str, str]
    tier: StoreTier
    calls: int
    how: str  # what ended the run
    is_empty: bool
    surroundings: Surroundings
    open_calls: Sequence[SharedCall]


class Writer(Protocol):
    config: Config
    monitor: Monitor
    room: Room

    @property
    def has_room(self) -> bool: ...

    def submit(self, job: Callable[[], None], size: int = ..., *, urgent: bool = False) -> None: ...

    def write(self, spooled: SpooledRun, step: int, call: Call) -> None: ...

    def conclude(self, spooled: SpooledRun, conclusion: Conclusion, give: Callable[[Receipt], None]) -> None: ...


class Draft:
    def __init__(self, writer: Writer, spooled: SpooledRun) -> None:
        self.token, self.tally = spooled.token, policy.Tally(writer.config)
        self._writer, self._spooled = writer, spooled
        self._started, self._lost = time.monotonic(), 0
        self._was_given_work = False

    @property
    def share_of_room(self) -> float:
        return self._spooled.journal.size / max(self._writer.room.limit, 1)

    @property
    def share_of_life(self) -> float:
        life = max(names.lifetime(self._writer.config.store.retain, "full"), _SHORTEST_LIFE)
        return max((time.monotonic() - self._started) / life, self.tally.calls / (limits.PARTS * limits.CALLS))

    def asked(self, request: Request) -> None:
        self.tally.tier.asked(request)

    def skipped(self, request: Request, status: int | None) -> None:
        self.tally.saw(request, status)

    def add(self, step: int, call: Call) -> None:
        if step == INGRESS_STEP:
            self._was_given_work = bool(call.request.body) or "?" in call.request.url
        else:
            self.tally.add(step, call)
        if not tiers.may_store(self.tally.tier.current):
            return
        if self._writer.has_room:
            self._writer.submit(lambda: self._writer.write(self._spooled, step, call), size_of(call))
        else:
            self.lose("the spool is not keeping up")

    def lose(self, why: str) -> None:
        self._lost += 1
        self._writer.monitor.drop("call", why)

    def end(
        self,
        outcome: Outcome,
        how: str,
        labels: dict[str, str],
        surroundings: Surroundings = _NOWHERE,
        open_calls: OpenCalls = tuple,
    ) -> Future[Receipt]:
        receipt: Future[Receipt] = Future()
        writer, tally = self._writer, self.tally
        has_calls = tally.calls or self._lost or surroundings.overlapped
        # A health probe, say.
        is_empty = not (has_calls or self._was_given_work or surroundings.turn or outcome.failed or tally.wanted)
        why = "" if is_empty else tally.reason(self._spooled.run.id, outcome.failed)
        outcome = replace(outcome, lost=self._lost, kept=why)
        unended = open_calls() if why and surroundings.overlapped else ()
        conclusion = Conclusion(outcome, labels, tally.tier.current, tally.calls, how, is_empty, surroundings, unended)
        writer.monitor.count("runs", names.ending_of(outcome))
        writer.submit(lambda: writer.conclude(self._spooled, conclusion, receipt.set_result), urgent=bool(why))
        if not why:
            receipt.set_result(Receipt(False, outcome.failed))
        return receipt
