"""Writes runs down as they happen, and holds each for a while after its end, kept or not.

A held run may yet be reported failed, be given labels, or be an earlier turn of a run that is kept. To keep a run is to
write a second, whole journal of it, which the encoder then owns.

Invariants:
- Jobs are only queued here. Journals, scrubbers and held runs belong to the one thread that does them.
- An orphan is a run whose first calls went to a writer that has died. Only that one knew the credentials which they
  showed, and which later calls may quote, so no more of the run is written.
- Whatever does not fit is dropped and counted: first held runs, oldest first, and then new calls.
- A receipt says `kept` only once every piece of the run is in the outbox, and counts the calls that it lacks.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from samerun import threads
from samerun.spool import directory, journal, sharing
from samerun.spool.assembly import Assembly
from samerun.spool.draft import JOB, Bounds, Intake
from samerun.spool.encoder import Encoder, KeptRun
from samerun.spool.held import HeldRuns
from samerun.spool.jobs import Conclude, Job, Revise, Write
from samerun.spool.journal import Called, InMemory, Journal, OnDisk, Record, begun, framed
from samerun.spool.monitor import Monitor
from samerun.spool.overlap_log import OverlapLog
from samerun.spool.process_calls import ProcessCalls
from samerun.spool.receipts import Account, Ledger, Stored
from samerun.spool.sharing import SharedCall
from samerun.spool.spooled_run import SpooledRun
from samerun.spool.uploader import Uploader
from samerun_addons.fleet.archive import INGRESS_STEP, OverlapCall, Receipt
from samerun_addons.recording.raw_call import RawCall
from samerun_addons.refusals import describe
from samerun_cassettes import ingress, limits
from samerun_cassettes.aside import WORTH_IT, Aside
from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config, seconds
from samerun_cassettes.errors import LimitError, reason
from samerun_cassettes.model import Call, Kept
from samerun_cassettes.privacy import tiers
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.store import names
from samerun_cassettes.store.base import Store
from samerun_cassettes.store.encoding import FileEncoder

MOST_HELD = 20_000
LONGEST_TURN = 600  # overlap calls stay this many seconds beyond the hold time, for a run that was long in flight

_ORPHAN = "its run began before the worker died"


def _why(error: Exception) -> str:
    return f"cannot write to the spool: {reason(error)}" if isinstance(error, OSError) else describe(error)


def _scrubbed_frame(scrubber: Scrubber, step: int, call: Call) -> tuple[Scrubber, bytearray]:
    return scrubber, framed(Called(step, scrubber.call(call)))


class SpoolWriter(Intake):
    def __init__(
        self,
        store: Store,
        config: Config,
        monitor: Monitor,
        labels: dict[str, str],
        folder: Path | None,
        bounds: Bounds,
        aside: Aside | None = None,
    ) -> None:
        """Raises SamerunError. Takes over whatever an earlier recorder left in the spool.

        `aside` takes large calls, for a writer in a process that forwards.
        """
        super().__init__(config, monitor, labels, bounds)
        self._bounds, self._aside = bounds, aside
        file_encoder = FileEncoder(config)
        self.spool = directory.Spool(directory.home_of(store, folder))
        self.on_disk = tiers.may_wait_on_disk(config) and not self.spool.problem
        if self.spool.problem:
            monitor.error("spool", f"{self.spool.problem}; runs wait in memory, so give another with --spool DIR")
        self.room = threads.Room(bounds.spool // 2 if self.on_disk else bounds.memory)
        self.uploader = Uploader(store, self.spool, config, monitor, bounds.spool // 2, bounds.most_living)
        self.encoder = Encoder(file_encoder, self.uploader, config, monitor, self.room)
        self.in_flight: dict[str, SpooledRun] = {}  # by token
        self.calls_done = 0  # written or not
        self.credentials_removed = 0  # from the runs that have ended
        self.held = HeldRuns[SpooledRun]()
        self._hold_time = min(seconds(config.store.hold), names.lifetime(config.store.retain, "full"))
        self._process_calls = ProcessCalls(config)
        self._overlap = OverlapLog(lambda: self._new_journal(names.new_token()), self.room, config)
        self._ledger = Ledger(MOST_HELD)
        self._jobs = threads.Inbox[tuple[Callable[[], None], int] | None]()
        for token, size in self.spool.journals.items():
            self.room.take(size)
            self.encoder.pack(
                KeptRun(token, OnDisk(self.spool.folder, token, size), config.store.tier, is_inherited=True)
            )
        self._thread = threads.start(self._work)

    def send(self, job: Job, size: int, receipt: "Future[Any] | None" = None) -> None:
        self.submit(lambda: self._do(job, receipt or Future()), size, urgent=bool(receipt))

    def share_of_room(self, token: str) -> float:
        spooled = self.in_flight.get(token)
        return spooled.journal.size / max(self.room.limit, 1) if spooled else 0.0

    def submit(self, job: Callable[[], None], size: int = JOB, *, urgent: bool = False) -> None:
        self.backlog.take(size)
        self._jobs.put((job, size), urgent=urgent)

    def close(self, patience: float) -> None:
        """Stores what it can in this many seconds. Held runs are let go."""
        deadline = time.monotonic() + patience
        self._jobs.put(None, urgent=True)
        self._thread.join(patience)
        if self._thread.is_alive():
            self.monitor.error("spool", "the spool did not take the last calls before the recorder stopped")
        elif self._aside:
            self._aside.close()
        self.encoder.close(deadline)
        self.uploader.close(deadline)
        if self.uploader.waiting:
            waiting = f"{len(self.uploader.waiting)} cassettes wait in {self.spool.folder}"
            self.monitor.say(f"warning: {waiting}; the next recorder for this store sends them")
        self.spool.close()

    def _work(self) -> None:
        while True:
            self._release(time.time())
            self._overlap.forget(time.monotonic() - self._hold_time - LONGEST_TURN)
            for item in self._jobs.take(0.5):
                if item is None:
                    self._release(math.inf)
                    self._overlap.forget(math.inf)
                    return
                try:
                    item[0]()
                except Exception as error:
                    self.drop("kept run", describe(error))
                self.backlog.give(item[1])
                del item  # or the last call would stay in memory until the next

    def _do(self, job: Job, receipt: "Future[Any]") -> None:
        if isinstance(job, Conclude):
            self._conclude(job, receipt.set_result)
        elif isinstance(job, Revise):
            self._revise(job, receipt.set_result)
        else:
            if isinstance(job, Write):
                self._take(job)
            else:
                self._take_overlap(job)
            self.calls_done += 1

    def _release(self, now: float) -> None:
        for spooled in self.held.take_expired(now):
            self._forget(spooled)

    def _new_journal(self, token: str) -> Journal:
        return OnDisk(self.spool.folder, token) if self.on_disk else InMemory()

    def _spooled(self, job: Write | Conclude) -> SpooledRun | None:
        """None for an orphan."""
        if not job.sent_before:
            self.in_flight[job.token] = SpooledRun(
                job.run, job.token, self._new_journal(job.token), Scrubber(self.config)
            )
        return self.in_flight.get(job.token)

    def _take(self, job: Write) -> None:
        spooled = self._spooled(job)
        try:
            call = job.call.decoded() if isinstance(job.call, RawCall) else job.call
            if job.origin:
                call, shared = sharing.of_own_call(call, job.origin, job.token, self.config)
                if shared:
                    self._share(shared)
            if job.step is not None and spooled:
                self._write(spooled, job.step, call)
            elif job.step is not None:
                self.drop("call", _ORPHAN)
        except Exception as error:
            if spooled:
                spooled.lost += 1
            self.drop("call", _why(error))

    def _take_overlap(self, job: OverlapCall) -> None:
        try:
            for shared in sharing.of_overlap_call(job.call.decoded(), job.origin, self.config):
                self._share(shared)
        except Exception as error:
            self.drop("call", _why(error))

    def _write(self, spooled: SpooledRun, step: int, call: Call) -> None:
        assert spooled.scrubber
        if step == INGRESS_STEP:
            spooled.answer_failed = self.config.ingress.fails(call.response, dropped=False)
            call = spooled.scrubber.call(call)
            labels = ingress.labels_of(self.config.ingress.labels, call.request)
            spooled.run = replace(spooled.run, labels=spooled.run.labels | labels)
            frame = framed(Called(step, call))
        elif self._aside and size_of(call) > WORTH_IT:
            spooled.scrubber, frame = self._aside.run(_scrubbed_frame, spooled.scrubber, step, call)
        else:
            _, frame = _scrubbed_frame(spooled.scrubber, step, call)
        if spooled.known_at_first is None:
            spooled.known_at_first = len(spooled.scrubber.values)
        self._make_room(len(frame))
        if not spooled.journal.size:
            self._append(spooled.journal, framed(begun(spooled.scrubber.run(spooled.run))))
        self._append(spooled.journal, frame)
        spooled.records += 1
        spooled.has_ingress |= step == INGRESS_STEP
        self.monitor.count("calls")

    def _share(self, shared: SharedCall) -> None:
        try:
            dropped = self._process_calls.add(shared)
            if shared.kind == "overlap" and tiers.may_share_overlap(self.config.store.tier, shared.tier):
                self._make_room(size_of(shared.call))
                dropped += self._overlap.add(shared, time.monotonic())
                self.monitor.count("calls")
            if dropped:
                self.monitor.drop("shared call", "shared calls have passed their bound, so the oldest go", dropped)
        except Exception as error:
            self.drop("shared call", _why(error))

    def _conclude(self, conclusion: Conclude, give: Callable[[Receipt], None]) -> None:
        """Only a run that is kept is given a receipt here."""
        spooled = self._spooled(conclusion)
        if spooled is None:
            self._conclude_orphan(conclusion, give)
            return
        del self.in_flight[spooled.token]
        assert spooled.scrubber
        run_id, outcome, tier = spooled.run.id, conclusion.outcome, conclusion.tier
        if spooled.answer_failed:
            outcome = replace(outcome, failed=True, kept="failed" if tiers.may_store(tier) else "")
        self.monitor.count("runs", names.ending_of(outcome))
        spooled.run = replace(spooled.run, labels=spooled.run.labels | conclusion.labels)
        if commands := conclusion.surroundings.commands:
            spooled.run = replace(spooled.run, process=replace(spooled.run.process, commands=dict(commands)))
        spooled.tier, spooled.surroundings = tier, conclusion.surroundings
        spooled.outcome = replace(outcome, lost=outcome.lost + spooled.lost)
        self.credentials_removed += spooled.scrubber.removed
        spooled.secrets, spooled.scrubber = tuple(spooled.scrubber.values), None
        self.monitor.say(
            f"run={run_id!r} outcome={names.ending_of(outcome)} calls={conclusion.calls} lost={spooled.outcome.lost} "
            f"ended={conclusion.how} exact={'no' if outcome.inexact else 'yes'} tier={tier} kept={outcome.kept or 'no'}"
        )
        if not outcome.inexact:
            self._ledger.begin(run_id)
        pieces = self.held.pieces(run_id)  # of this run, from before a pause or a cut
        for piece in pieces:
            piece.tier = tiers.strictest(piece.tier, tier)
            if not tiers.may_store(tier):
                self._discard(self.held.take(piece))
            elif outcome.kept and outcome.inexact and not piece.is_kept:
                self._keep(piece, "related", conclusion.open_calls)
        if outcome.kept:
            self._keep(spooled, outcome.kept, conclusion.open_calls)
            self._account(spooled, [*pieces, spooled] if outcome.inexact else [spooled]).when_settled(give)
        if not tiers.may_store(tier) or (conclusion.is_empty and not outcome.kept):
            self._discard(spooled)
            self._ledger.enter(run_id, Account(outcome.failed, {}))
        else:
            self._hold(spooled)

    def _conclude_orphan(self, conclusion: Conclude, give: Callable[[Receipt], None]) -> None:
        """Whatever its journal held has been stored as unfinished."""
        run_id, outcome = conclusion.run.id, conclusion.outcome
        self.monitor.count("runs", names.ending_of(outcome))
        self._ledger.let_go(run_id, conclusion.calls)
        if outcome.kept:
            self.drop("kept run", "it began before the worker died")
            lost = Future[Stored]()
            lost.set_result(Stored(False))
            account = Account(outcome.failed, {}, [lost])
            self._ledger.enter(run_id, account)
            account.when_settled(give)

    def _revise(self, report: Revise, give: Callable[[Receipt | None], None]) -> None:
        self._release(time.time())
        run_id = report.run_id
        pieces = self.held.pieces(run_id)
        if not pieces:
            self._answer_from_ledger(run_id, report, give)
            return
        # The outcome is that of the ingress request, if there is one, and not of calls that came after its answer.
        main = next((piece for piece in reversed(pieces) if piece.has_ingress), pieces[-1])
        for piece in pieces:
            before = (piece.run, piece.outcome)
            piece.run = replace(piece.run, labels=piece.run.labels | report.labels)
            if piece is main and report.failed is not None and not piece.outcome.failed:
                piece.outcome = replace(piece.outcome, failed=report.failed)
            why: Kept = "failed" if report.failed else piece.outcome.kept or ("asked" if report.wanted else "")
            if why and (not piece.is_kept or before != (piece.run, piece.outcome)):
                if piece is main:
                    self.monitor.say(f"run={run_id!r} outcome={names.ending_of(main.outcome)} kept={why} (it was held)")
                self._keep(piece, why, report.open_calls)
        self._account(main, pieces).when_settled(give)

    def _answer_from_ledger(self, run_id: str, report: Revise, give: Callable[[Receipt | None], None]) -> None:
        if account := self._ledger.account(run_id):
            is_news = (report.failed and not account.failed) or not report.labels.items() <= account.labels.items()
            account.when_settled(give, is_report_lost=bool(account.pieces) and is_news)
        else:
            give(None)

    def _account(self, main: SpooledRun, pieces: Sequence[SpooledRun]) -> Account:
        """How the run stands now. That is remembered if it is kept."""
        if main.stored is None:
            return Account(main.outcome.failed, {})
        gone = self._ledger.gone(main.run.id) + sum(piece.records for piece in pieces if not piece.stored)
        account = Account(main.outcome.failed, main.run.labels, [one.stored for one in pieces if one.stored], gone)
        self._ledger.enter(main.run.id, account)
        return account

    def _keep(self, spooled: SpooledRun, why: Kept, open_calls: Sequence[OverlapCall]) -> None:
        if not spooled.revision:
            self.monitor.count("runs_kept", why)
        spooled.outcome = replace(spooled.outcome, kept=why)
        spooled.stored = stored = Future[Stored]()
        try:
            kept = self._assembled(spooled, open_calls)
        except Exception as error:
            self.drop("kept run", _why(error))
            stored.set_result(Stored(False))
            return
        self._mark_held(spooled)  # before the encoder can finish, or a restart would store it again, as unfinished
        kept.stored = stored
        self.encoder.pack(kept)

    def _assembled(self, spooled: SpooledRun, open_calls: Sequence[OverlapCall]) -> KeptRun:
        """The run's next revision."""
        earlier = [turn for token in spooled.surroundings.earlier if (turn := self.held.with_token(token))]
        earlier = [turn for turn in earlier if turn.has_ingress]
        unended = []
        for call, origin in open_calls:
            with suppress(LimitError):  # it then counts as missing
                unended.append(sharing.as_overlap(call.decoded(), origin))
        assembly = Assembly(spooled, earlier, self._process_calls, self._overlap, unended, self.config)
        if spooled.revision and assembly.lacked > spooled.lacked:
            token = names.revised(names.new_token())  # what it carried has gone since, so the earlier revision stays
        else:
            token = names.revised(spooled.revision or spooled.token)
        if assembly.unpacked:
            pack = self._filled(assembly.pack_token, assembly.pack_records, assembly.size)
            assembly.mark_packed()
            self.encoder.pack(KeptRun(assembly.pack_token, pack, "full"))
        kept = KeptRun(token, self._filled(token, assembly.records, assembly.size), spooled.tier)
        spooled.revision, spooled.lacked = token, assembly.lacked
        return kept

    def _filled(self, token: str, records: Callable[[], Iterator[Record]], size: int) -> Journal:
        """A whole journal; in memory if the disk will not take it."""
        notes = self._new_journal(token)
        try:
            notes.fill(map(framed, records()))
        except OSError as error:
            if size > self._bounds.memory:
                raise
            self.monitor.error("spool", _why(error))
            notes = InMemory()
            notes.fill(map(framed, records()))
        self.room.take(notes.size)
        return notes

    def _append(self, notes: Journal, frame: bytearray) -> None:
        notes.append(frame)
        self.room.take(len(frame))

    def _make_room(self, size: int) -> None:
        while not self.room.fits(size):
            if not self.held or size > self.room.limit:
                where = "; --spool-size makes it larger" if self.on_disk else " in memory"
                raise LimitError(f"runs in flight fill the {self.room.limit / limits.MIB:g} MiB of the spool{where}")
            self._evict("its room was needed before its hold time was over")

    def _mark_held(self, spooled: SpooledRun) -> OSError | None:
        try:
            spooled.journal.mark(journal.HELD)
        except OSError as error:
            return error
        return None

    def _hold(self, spooled: SpooledRun) -> None:
        if error := self._mark_held(spooled):
            self._let_go(spooled, _why(error))
            return
        if spooled.is_kept and not self.room.fits(0) and spooled.journal.size > self.room.limit // 4:
            self._discard(spooled)  # it is there twice now, and would push out every other held run before itself
            return
        self.held.add(spooled.run.id, spooled.token, spooled, time.time() + self._hold_time)
        if len(self.held) > MOST_HELD:
            self._evict(f"{MOST_HELD} runs are held, which is the limit")
        while self.held and not self.room.fits(0):
            self._evict("its room was needed before its hold time was over")

    def _evict(self, why: str) -> None:
        self._let_go(self.held.take_oldest(), why)

    def _let_go(self, spooled: SpooledRun, why: str) -> None:
        self._forget(spooled)
        if not spooled.revision:
            self.drop("held run", why)

    def _forget(self, spooled: SpooledRun) -> None:
        self._discard(spooled)
        if not spooled.is_kept:
            self._ledger.let_go(spooled.run.id, spooled.records + spooled.outcome.lost)

    def _discard(self, spooled: SpooledRun) -> None:
        spooled.journal.delete()
        self.room.give(spooled.journal.size)
