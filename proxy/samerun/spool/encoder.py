"""Encodes kept runs: the compression, shaping and encryption that most runs never need."""

import queue
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from samerun import threads
from samerun.spool import memory
from samerun.spool.journal import Begun, Called, InMemory, Journal, NewerJournalError
from samerun.spool.monitor import Monitor
from samerun.spool.receipts import Stored
from samerun.spool.uploader import Uploader
from samerun_addons.fleet.archive import INGRESS_STEP
from samerun_addons.refusals import describe
from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config, StoreTier
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.privacy import tiers
from samerun_cassettes.privacy.credentials import scrubbed
from samerun_cassettes.store import names
from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.encoding import FileEncoder
from samerun_cassettes.store.names import Kind

_MOST_WAITING = 50_000
_PAUSE = 1.0
_LARGE = 16 * limits.MIB


@dataclass
class KeptRun:
    token: str
    journal: Journal
    tier: StoreTier
    is_inherited: bool = False  # another process left it
    stored: Future[Stored] = field(default_factory=Future)
    since: float = field(default_factory=lambda: time.time())
    sent: dict[Kind, Stored] = field(default_factory=dict)


class Encoder:
    def __init__(
        self, file_encoder: FileEncoder, uploader: Uploader, config: Config, monitor: Monitor, room: threads.Room
    ) -> None:
        self._file_encoder, self._uploader, self._config, self._monitor, self._room = (
            file_encoder,
            uploader,
            config,
            monitor,
            room,
        )
        self._queue: queue.SimpleQueue[KeptRun | None] = queue.SimpleQueue()
        self._is_closing = False
        self._thread = threads.start(self._work)

    @property
    def waiting(self) -> int:
        return self._queue.qsize()

    def pack(self, kept: KeptRun) -> None:
        if not kept.is_inherited and self.waiting >= _MOST_WAITING:
            self._monitor.drop("kept run", f"{_MOST_WAITING} runs are waiting to be encoded")
            self._finish(kept, Stored(False))
        else:
            self._queue.put(kept)

    def close(self, deadline: float) -> None:
        self._is_closing = True
        self._queue.put(None)
        self._thread.join(max(deadline - time.monotonic(), 0))
        for _ in range(self.waiting):
            self._leave(self._queue.get())
        self._queue.put(None)

    def _work(self) -> None:
        while kept := self._queue.get():
            stored = Stored(False)
            try:
                stored = self._encode(kept)
            except NewerJournalError:
                self._monitor.error("spool", "a newer samerun left a run in the spool; it stays there for that release")
                continue
            except (OSError, StoreError) as error:
                why = str(error) if isinstance(error, StoreError) else f"cannot read the spool: {error.strerror}"
                self._monitor.error("spool", why)
                if time.time() - kept.since < names.lifetime(self._config.store.retain, "full"):
                    self._retry(kept)
                    continue
                self._monitor.drop("kept run", "it expired before it could be written anywhere")
            except Exception as error:
                self._monitor.drop("kept run", describe(error))
            self._finish(kept, stored)

    def _retry(self, kept: KeptRun) -> None:
        if self._is_closing:
            self._leave(kept)
        else:
            self._queue.put(kept)
            time.sleep(_PAUSE)

    def _leave(self, kept: KeptRun | None) -> None:
        """The process is ending. A journal on disk is encoded after the next start."""
        if kept:
            is_safe = bool(kept.journal.size) and not isinstance(kept.journal, InMemory)
            if not is_safe:
                self._monitor.drop("kept run", "it could not be written before the recorder stopped")
            kept.stored.set_result(Stored(is_safe))

    def _finish(self, kept: KeptRun, stored: Stored) -> None:
        kept.journal.delete()
        self._room.give(kept.journal.size)
        kept.stored.set_result(stored)

    def _encode(self, kept: KeptRun) -> Stored:
        if kept.journal.size > _LARGE:
            memory.give_back()  # what the writer took to assemble it
        cassette, kinds = self._read(kept)
        if cassette is None:
            self._monitor.drop("kept run", "its recorder died before it had written one whole call")
            return Stored(False)
        if kept.is_inherited and not kept.sent and "shared" not in kinds:
            self._note_recovery(cassette)
        for tier in kinds:
            entry = self._file_encoder.entry(cassette, kept.token, tier)
            if tier in kept.sent:
                continue
            try:
                if entry.is_expired(self._config):
                    raise LimitError("it expired before it could be stored")
                for file in self._file_encoder.files(cassette, kept.token, tier):
                    self._uploader.send(file.entry, file.data)
                kept.sent[tier] = Stored(True, file.lost)
            except StoreError:
                raise
            except Exception as error:  # a run that cannot be shaped is still worth having in full
                self._monitor.drop("cassette", f"{tier} tier: {describe(error)}")
                kept.sent[tier] = Stored(False)
        return kept.sent[kinds[-1]] if kinds else Stored(False)

    def _note_recovery(self, cassette: Cassette) -> None:
        if cassette.outcome is None:
            self._monitor.count("runs", "unfinished")
            self._monitor.count("runs_kept", "unfinished")
        ending = names.ending_of(cassette.outcome)
        self._monitor.say(f"run={cassette.run.id!r} outcome={ending} calls={len(cassette.calls)} kept=recovered")

    def _read(self, kept: KeptRun) -> tuple[Cassette | None, tuple[Kind, ...]]:
        """The run, and the files to make of it under today's configuration, which may be stricter than it was."""
        run, ended, ingress, tier = None, None, None, kept.tier
        # A call list overflows to a temporary file, which a run that had to wait in memory must not touch.
        calls: CallList | list[Call] = [] if isinstance(kept.journal, InMemory) else CallList(parts=limits.PARTS)
        steps = []
        for record in kept.journal.records():
            if isinstance(record, Begun):
                run = record.run
            elif isinstance(record, Called):
                tier = tiers.strictest(tier, tiers.of_host(self._config.rules(record.call.request)))
                if record.step == INGRESS_STEP:
                    ingress = record.call
                else:
                    with suppress(LimitError):  # the count in its last record then says how many are lost
                        calls.append(record.call)
                        steps.append(record.step)
            else:
                ended = record
        if isinstance(calls, CallList):
            calls.sort(steps)
        else:
            calls = [calls[index] for index in sorted(range(len(steps)), key=steps.__getitem__)]
        if ended:
            lost = ended.outcome.lost + ended.records - len(calls) - (ingress is not None)
            cassette = Cassette(ended.run, calls, replace(ended.outcome, ingress=ingress, lost=lost))
        elif run and calls:
            cassette = Cassette(run, calls, None)
        else:
            return None, ()
        if kept.is_inherited:
            cassette = scrubbed(cassette, self._config)
        if ended and ended.is_pack:
            return cassette, ("shared",) if tiers.may_share_overlap(tier) else ()
        return cassette, tiers.files_for(tier)
