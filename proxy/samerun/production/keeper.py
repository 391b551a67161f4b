"""Writes runs down as they happen, and decides at the end of each whether it is kept, or held for a while.

Invariants:
- The event loop only queues work here. Journals, scrubbers and held runs belong to the one thread that does it.
- Whatever does not fit is dropped and counted: first held runs, oldest first, and then new calls.
- A run's receipt is given only when a restart would find the run.
"""

import math
import os
import pickle
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from samerun.production import journal, spool
from samerun.production.courier import Courier
from samerun.production.events import Events
from samerun.production.holding import Holding
from samerun.production.journal import Begun, Called, Ended, InMemory, Journal, OnDisk, framed
from samerun.production.packer import Packer, Parcel
from samerun.runs import threads
from samerun_addons.fleet.recorder import INGRESS_STEP, Receipt
from samerun_addons.refusals import describe
from samerun_cassettes import limits
from samerun_cassettes.config import Config, StoreTier, seconds
from samerun_cassettes.errors import LimitError, reason
from samerun_cassettes.model import Call, Outcome, Request, Run
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.recording import new_run
from samerun_cassettes.shelf import size_of
from samerun_cassettes.store import names, policy
from samerun_cassettes.store.base import Store
from samerun_cassettes.store.sealing import Sealer

MOST_HELD = 20_000

_JOB = 1024  # what a job with no call in it counts for


class Bounds(NamedTuple):
    spool: int = 2048 * limits.MIB  # half for journals, and half for the outbox
    memory: int = 96 * limits.MIB  # for journals that may not touch the disk
    queue: int = 64 * limits.MIB


@dataclass(eq=False, slots=True)
class _Written:
    """A run as the keeper's thread knows it."""

    run: Run
    token: str
    journal: Journal
    scrubber: Scrubber | None
    dormant: bytes = b""  # the scrubber of a held run, pickled to a fraction of its size; it never leaves memory
    known_at_first: int | None = None
    records: int = 0
    lost: int = 0
    tier: StoreTier = "full"
    outcome: Outcome = Outcome()  # noqa: RUF009 (it is frozen)


class _Verdict(NamedTuple):
    outcome: Outcome
    labels: dict[str, str]
    tier: StoreTier
    calls: int
    how: str  # what ended the run
    why: policy.Reason  # it is kept
    is_empty: bool


class Draft:
    """A run as the event loop knows it."""

    def __init__(self, keeper: "Keeper", written: _Written) -> None:
        self.tally = policy.Tally(keeper.config)
        self._keeper, self._written = keeper, written
        self._started, self._lost = time.monotonic(), 0

    @property
    def is_oversized(self) -> bool:
        life = names.lifetime(self._keeper.config.store.retain, "full")
        is_old = time.monotonic() - self._started > max(life / 10, 60)
        return is_old or self._written.journal.size > self._keeper.room.limit // 4

    def asked(self, request: Request) -> None:
        self.tally.asked(request)

    def add(self, step: int, call: Call) -> None:
        if step != INGRESS_STEP:
            self.tally.add(step, call)
        if self.tally.tier == "none":
            return
        if self._keeper.has_room:
            self._keeper.submit(lambda: self._keeper.write(self._written, step, call), size_of(call))
        else:
            self.lose("the spool is not keeping up")

    def lose(self, why: str) -> None:
        self._lost += 1
        self._keeper.drop("call", why)

    def end(self, outcome: Outcome, how: str, labels: dict[str, str]) -> Future[Receipt]:
        receipt: Future[Receipt] = Future()
        keeper, tally = self._keeper, self.tally
        is_empty = not (tally.calls or self._lost or outcome.failed or tally.wanted)  # a health probe, say
        why = "" if is_empty else tally.reason(self._written.run.id, outcome.failed)
        verdict = _Verdict(replace(outcome, lost=self._lost), labels, tally.tier, tally.calls, how, why, is_empty)
        keeper.events.count("runs", names.ending_of(outcome))
        keeper.submit(lambda: keeper.conclude(self._written, verdict, receipt.set_result), urgent=bool(why))
        if not why:
            receipt.set_result(Receipt(False, outcome.failed))
        return receipt


class Keeper:
    def __init__(
        self, store: Store, config: Config, events: Events, labels: dict[str, str], folder: Path | None, bounds: Bounds
    ) -> None:
        """Raises SamerunError. Takes over whatever an earlier recorder left in the spool."""
        self.config, self.events, self._labels = config, events, labels
        sealer = Sealer(config)
        self.spool = spool.Spool(spool.home_of(store, folder))
        self.on_disk = policy.may_wait_on_disk(config) and not self.spool.problem
        if self.spool.problem:
            events.error("spool", f"{self.spool.problem}; runs wait in memory, so give another with --spool DIR")
        self.room = threads.Room(bounds.spool // 2 if self.on_disk else bounds.memory)
        self.backlog = threads.Room(bounds.queue)
        self.courier = Courier(store, self.spool, config, events, bounds.spool // 2)
        self.packer = Packer(sealer, self.courier, config, events, self.room)
        self.held = Holding[_Written]()
        self._settled: OrderedDict[str, Receipt] = OrderedDict()  # runs that are past changing
        self._jobs = threads.Inbox[tuple[Callable[[], None], int] | None]()
        for token, size in self.spool.journals.items():
            self.room.take(size)
            self.packer.pack(Parcel(token, OnDisk(self.spool.folder, token, size), config.store.tier))
        self._thread = threads.start(self._work)

    @property
    def has_room(self) -> bool:
        return self.backlog.fits(0)

    def begin(self, run_id: str) -> Draft:
        token = os.urandom(6).hex()
        notes = OnDisk(self.spool.folder, token) if self.on_disk else InMemory()
        return Draft(self, _Written(new_run(self._labels, run_id=run_id), token, notes, Scrubber(self.config.secrets)))

    def revise(self, run_id: str, failed: bool | None, wanted: bool) -> Future[Receipt | None]:
        receipt: Future[Receipt | None] = Future()
        if self.has_room:
            self.submit(lambda: self._revise(run_id, failed, wanted, receipt.set_result), urgent=True)
        else:
            receipt.set_exception(LimitError("the spool is not keeping up; try again"))
        return receipt

    def drop(self, what: str, why: str) -> None:
        self.events.drop(what, why)

    def submit(self, job: Callable[[], None], size: int = _JOB, *, urgent: bool = False) -> None:
        self.backlog.take(size)
        self._jobs.put((job, size), urgent=urgent)

    def close(self, patience: float) -> None:
        """Stores what it can in this many seconds. Held runs are let go."""
        deadline = time.monotonic() + patience
        self._jobs.put(None, urgent=True)
        self._thread.join(patience)
        if self._thread.is_alive():
            self.events.error("spool", "the spool did not take the last calls before the recorder stopped")
        self.packer.close(deadline)
        self.courier.close(deadline)
        if self.courier.waiting:
            waiting = f"{len(self.courier.waiting)} cassettes wait in {self.spool.folder}"
            self.events.say(f"warning: {waiting}; the next recorder for this store sends them")
        self.spool.close()

    def _work(self) -> None:
        while True:
            self._release(time.time())
            for item in self._jobs.take(0.5):
                if item is None:
                    self._release(math.inf)
                    return
                try:
                    item[0]()
                except Exception as error:
                    self.drop("kept run", describe(error))
                self.backlog.give(item[1])

    def _release(self, now: float) -> None:
        for written in self.held.take_expired(now):
            self._discard(written)

    def write(self, written: _Written, step: int, call: Call) -> None:
        assert written.scrubber
        try:
            frame = framed(Called(step, written.scrubber.call(call)))
            if written.known_at_first is None:
                written.known_at_first = len(written.scrubber.values)
            self._make_room(len(frame))
            self._append(written, frame)
            written.records += 1
            self.events.count("calls")
        except Exception as error:
            written.lost += 1
            why = f"cannot write to the spool: {reason(error)}" if isinstance(error, OSError) else describe(error)
            self.drop("call", why)

    def conclude(self, written: _Written, verdict: _Verdict, give: Callable[[Receipt], None]) -> None:
        """Only a run that is kept is given a receipt here."""
        assert written.scrubber
        run_id, outcome = written.run.id, verdict.outcome
        written.run = written.scrubber.run(replace(written.run, labels=written.run.labels | verdict.labels))
        written.tier, written.outcome = verdict.tier, replace(outcome, lost=outcome.lost + written.lost)
        if written.known_at_first in (None, len(written.scrubber.values)):
            written.scrubber = None  # it has nothing to add to what it did
        self.events.say(
            f"run={run_id!r} outcome={names.ending_of(outcome)} calls={verdict.calls} lost={written.outcome.lost} "
            f"ended={verdict.how} exact={'no' if outcome.inexact else 'yes'} tier={verdict.tier} "
            f"kept={verdict.why or 'no'}"
        )
        for earlier in self.held.pieces(run_id):  # pieces of this run from before a pause
            earlier.tier = policy.stricter(earlier.tier, verdict.tier)
            if verdict.tier == "none":
                self._discard(self.held.take(earlier))
            elif verdict.why and outcome.inexact:
                self._keep(self.held.take(earlier), "related", lambda receipt: None)
        if verdict.why:
            self._keep(written, verdict.why, give)
        elif verdict.tier == "none" or verdict.is_empty:
            self._discard(written)
            self._settle(run_id, Receipt(False, outcome.failed))
        else:
            self._hold(written)

    def _revise(self, run_id: str, failed: bool | None, wanted: bool, give: Callable[[Receipt | None], None]) -> None:
        self._release(time.time())
        pieces = self.held.pieces(run_id)
        if not pieces:
            give(self._settled.get(run_id))
            return
        last = pieces[-1]
        if failed is not None:
            last.outcome = replace(last.outcome, failed=failed)
        if not (failed or wanted):
            give(Receipt(False, last.outcome.failed))
            return
        why: policy.Reason = "failed" if failed else "asked"
        self.events.say(f"run={run_id!r} outcome={names.ending_of(last.outcome)} kept={why} (it was held)")
        for piece in pieces:
            self._keep(self.held.take(piece), why, give if piece is last else lambda receipt: None)

    def _keep(self, written: _Written, why: policy.Reason, give: Callable[[Receipt], None]) -> None:
        if written.dormant:
            written.scrubber = pickle.loads(written.dormant)
        self.events.count("runs_kept", why)
        failed, ended = written.outcome.failed, Ended(written.run, written.outcome, written.records)
        self._settle(written.run.id, Receipt(True, failed))
        parcel = Parcel(written.token, written.journal, written.tier, ended)
        try:
            self._scrub_again(written)
            written.journal.mark(journal.RUN)
            self._append(written, framed(ended))
            is_safe = self.on_disk
        except OSError as error:
            self.events.error("spool", f"cannot write to the spool: {reason(error)}")
            parcel.scrubber, is_safe = written.scrubber, False
        if is_safe:
            give(Receipt(True, failed))
        else:
            parcel.done = lambda is_stored: give(Receipt(is_stored, failed, not is_stored))
        self.packer.pack(parcel)

    def _scrub_again(self, written: _Written) -> None:
        """Removes from the early calls what only a later one showed to be a credential, before that is forgotten."""

        def frames(scrubber: Scrubber) -> Iterator[bytes]:
            for record in written.journal.records():
                if isinstance(record, Called):
                    yield framed(Called(record.step, scrubber.call(record.call)))
                else:
                    yield framed(Begun(written.run))

        if written.scrubber:
            before = written.journal.size
            written.journal.rewrite(frames(written.scrubber))
            self.room.take(written.journal.size - before)
            written.scrubber = None

    def _append(self, written: _Written, frame: bytes) -> None:
        if not written.journal.size:
            run = written.scrubber.run(written.run) if written.scrubber else written.run
            written.journal.append(first := framed(Begun(run)))
            self.room.take(len(first))
        written.journal.append(frame)
        self.room.take(len(frame))

    def _make_room(self, size: int) -> None:
        while not self.room.fits(size):
            if not self.held or size > self.room.limit:
                where = "; --spool-size makes it larger" if self.on_disk else " in memory"
                raise LimitError(f"runs in flight fill the {self.room.limit / limits.MIB:g} MiB of the spool{where}")
            self._evict("its room was needed before its hold time was over")

    def _hold(self, written: _Written) -> None:
        try:
            written.journal.mark(journal.HELD)
        except OSError as error:
            self.drop("held run", f"cannot write to the spool: {reason(error)}")
            self._discard(written)
            return
        if written.scrubber:
            written.dormant, written.scrubber = pickle.dumps(written.scrubber), None
        times = self.config.store
        self.held.add(written.run.id, written, time.time() + min(seconds(times.hold), seconds(times.retain.full)))
        if len(self.held) > MOST_HELD:
            self._evict(f"{MOST_HELD} runs are held, which is the limit")

    def _evict(self, why: str) -> None:
        self._discard(self.held.take_oldest())
        self.drop("held run", why)

    def _discard(self, written: _Written) -> None:
        written.journal.delete()
        self.room.give(written.journal.size)

    def _settle(self, run_id: str, receipt: Receipt) -> None:
        self._settled[run_id] = receipt
        if len(self._settled) > MOST_HELD:
            self._settled.popitem(last=False)
