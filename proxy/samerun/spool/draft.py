"""The spool as the event loop knows it. It only counts, and queues jobs for the writer.

Invariants:
- The queue is bounded in bytes. Once it is full, calls and reports are refused, and only the ends of runs are added.
- A call that is refused still counts toward its run's tier and outcome, and its run says that it lacks it.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from msgspec.structs import replace

from samerun.spool.jobs import Conclude, Job, Revise, Write
from samerun.spool.monitor import Monitor
from samerun.threads import Room
from samerun_addons.fleet.archive import INGRESS_STEP, OpenCalls, Origin, OverlapCall, Receipt, Surroundings
from samerun_addons.recording.raw_call import RawCall
from samerun_cassettes import limits
from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Call, Outcome, Process, Request, Run
from samerun_cassettes.privacy import tiers
from samerun_cassettes.recording import new_run
from samerun_cassettes.store import names, policy
from samerun_cassettes.workspace import Workspace

JOB = 1024  # what a job with no call in it counts for

_NOWHERE = Surroundings()
_SHORTEST_LIFE = 120  # seconds; a shorter retention does not cut runs any finer
_FULL = "the spool is not keeping up"


class Bounds(NamedTuple):
    spool: int = 2048 * limits.MIB  # half for journals, and half for the outbox
    memory: int = 96 * limits.MIB  # for journals that may not touch the disk
    queue: int = 64 * limits.MIB
    most_living: int | None = None  # files of each tier that a search for expired ones may pass over


def _size(open_calls: Sequence[OverlapCall]) -> int:
    return JOB + sum(one.call.size for one in open_calls)


class Intake(ABC):
    """An `Archive`, but for the way in which its jobs reach a writer."""

    def __init__(self, config: Config, monitor: Monitor, labels: dict[str, str], bounds: Bounds) -> None:
        self.config, self.monitor, self._labels = config, monitor, labels
        self.backlog = Room(bounds.queue)
        self.deaths = 0  # of writers

    @abstractmethod
    def send(self, job: Job, size: int, receipt: "Future[Any] | None" = None) -> None:
        """The job takes `size` of the backlog while it waits. One that has a receipt is not kept for a batch."""

    @abstractmethod
    def share_of_room(self, token: str) -> float: ...

    @property
    def has_room(self) -> bool:
        return self.backlog.fits(0)

    def begin(self, run_id: str, process: Process | None = None, workspace: Workspace | None = None) -> "Draft":
        return Draft(self, new_run(self._labels, run_id=run_id, process=process, workspace=workspace))

    def share(self, overlap: OverlapCall) -> None:
        if self.has_room:
            self.send(overlap, overlap.call.size)
        else:
            self.drop("shared call", _FULL)

    def revise(
        self,
        run_id: str,
        failed: bool | None,
        wanted: bool,
        labels: dict[str, str] | None = None,
        open_calls: OpenCalls = tuple,
    ) -> Future[Receipt | None]:
        receipt: Future[Receipt | None] = Future()
        if self.has_room:
            unended = open_calls() if failed or wanted else ()
            self.send(Revise(run_id, failed, wanted, labels or {}, unended), _size(unended), receipt)
        else:
            receipt.set_exception(LimitError(f"{_FULL}; try again"))
        return receipt

    def drop(self, what: str, why: str) -> None:
        self.monitor.drop(what, why)


class Draft:
    def __init__(self, intake: Intake, run: Run) -> None:
        self.token, self.tally = names.new_token(), policy.Tally(intake.config)
        self._intake, self._run, self._deaths = intake, run, intake.deaths
        self._started, self._sent, self._lost = time.monotonic(), 0, 0
        self._was_given_work = False
        self._answer: RawCall | None = None  # of the ingress

    @property
    def share_of_room(self) -> float:
        return self._intake.share_of_room(self.token)

    @property
    def share_of_life(self) -> float:
        life = max(names.lifetime(self._intake.config.store.retain, "full"), _SHORTEST_LIFE)
        return max((time.monotonic() - self._started) / life, self.tally.calls / (limits.PARTS * limits.CALLS))

    @property
    def is_orphan(self) -> bool:
        return bool(self._sent) and self._deaths != self._intake.deaths

    def asked(self, request: Request) -> None:
        self.tally.tier.asked(request)

    def skipped(self, request: Request, status: int | None) -> None:
        self.tally.saw(request, status)

    def add(self, step: int, call: Call) -> None:
        self.tally.add(step, call)
        self._write(step, call, size_of(call), None)

    def take(self, step: int, call: RawCall, origin: Origin | None = None) -> None:
        """As `add`, for a call that the writer is to decode."""
        if step == INGRESS_STEP:
            self._was_given_work = any(call.asked) or "?" in call.head.request.url
            self._answer = call
        else:
            self.tally.add(step, call.head)
        self._write(step, call, call.size, origin)

    def lose(self, why: str) -> None:
        self._lost += 1
        self._intake.drop("call", why)

    def end(
        self,
        outcome: Outcome,
        how: str,
        labels: dict[str, str],
        surroundings: Surroundings = _NOWHERE,
        open_calls: OpenCalls = tuple,
    ) -> Future[Receipt]:
        receipt: Future[Receipt] = Future()
        tally = self.tally
        has_calls = tally.calls or self._lost or surroundings.overlapped
        # A health probe, say.
        is_empty = not (has_calls or self._was_given_work or surroundings.turn or outcome.failed or tally.wanted)
        why = "" if is_empty else tally.reason(self._run.id, outcome.failed)
        outcome = replace(outcome, lost=self._lost, kept=why)
        is_needed = surroundings.overlapped and self._intake.has_room and (why or self._may_fail_by_body())
        unended = open_calls() if is_needed else ()
        tier, self._answer = tally.tier.current, None
        job = Conclude(
            self._run, self.token, self._sent, outcome, labels, tier, tally.calls, how, is_empty, surroundings, unended
        )
        self._intake.send(job, _size(unended), receipt if why else None)
        if not why:
            receipt.set_result(Receipt(False, outcome.failed))
        return receipt

    def _may_fail_by_body(self) -> bool:
        """Whether the writer may yet keep the run for what `fail_if` finds in its answer."""
        rules, answer = self._intake.config.ingress, self._answer
        if answer is None or all(rule.body is None for rule in rules.fail_if):
            return False
        return not answer.is_light or rules.fails(answer.decoded().response, dropped=False)

    def _write(self, step: int, call: Call | RawCall, size: int, origin: Origin | None) -> None:
        is_stored = tiers.may_store(self.tally.tier.current)
        if not self._intake.has_room:
            if is_stored:
                self.lose(_FULL)
        elif is_stored or origin:
            if not self._sent:
                self._deaths = self._intake.deaths
            self._intake.send(Write(self._run, self.token, self._sent, step if is_stored else None, call, origin), size)
            self._sent += 1
