"""Takes encoded cassettes from the outbox to the store, for as long as it takes, and deletes what has expired."""

import queue
import threading
import time
from contextlib import suppress

from samerun import threads
from samerun.spool.directory import Spool
from samerun.spool.monitor import Monitor
from samerun_addons.refusals import describe
from samerun_cassettes.config import Config
from samerun_cassettes.errors import LimitError
from samerun_cassettes.store import names
from samerun_cassettes.store.base import Store, StoreError
from samerun_cassettes.store.names import StoredFile

_THREADS = 4  # a bucket's round trip is longer than the time between two kept runs
_LONGEST_PAUSE = 8.0
_COLLECT_EVERY = 600
_REMEMBERED = 20_000


class Uploader:
    def __init__(
        self, store: Store, spool: Spool, config: Config, monitor: Monitor, limit: int, most_living: int | None
    ) -> None:
        self._most_living = most_living
        self.room = threads.Room(limit)
        self.waiting: dict[StoredFile, int] = {}
        self.is_failing = False
        self._store, self._outbox, self._config, self._monitor = store, spool.outbox, config, monitor
        self._queue: queue.SimpleQueue[StoredFile] = queue.SimpleQueue()
        self._lock = threading.Lock()
        # The revision of each run's file that was stored last.
        self._latest: dict[tuple[names.Identity, names.Kind], StoredFile] = {}
        self._closed, self._collected = threading.Event(), threading.Event()
        for entry, size in spool.in_outbox.items():
            self._enqueue(entry, size)
        threads.start(lambda: self._begin(set(spool.in_outbox)))

    def send(self, entry: StoredFile, data: bytes) -> None:
        """Returns once the cassette is safe. Raises StoreError if it may be later, and LimitError if never."""
        if entry in self.waiting:
            return
        if not self.room.fits(len(data)):
            raise LimitError("the outbox is full, since the store is down or too slow; --spool-size makes it larger")
        try:
            self._outbox.put(entry, data)
        except StoreError as error:
            self._monitor.error("spool", str(error))
            self._put(entry, data)
        else:
            self._enqueue(entry, len(data))

    def close(self, deadline: float) -> None:
        """Waits for the outbox to empty, unless the store is failing. What is left goes after the next start."""
        while (self.waiting or not self._collected.is_set()) and not self.is_failing and time.monotonic() < deadline:
            time.sleep(0.005)
        self._closed.set()

    def _begin(self, inherited: set[StoredFile]) -> None:
        if inherited:  # the process that left these may have died in the middle of writing them
            with suppress(StoreError):
                self._store.tidy(inherited)
        for _ in range(_THREADS):
            threads.start(self._carry)
        self._collect()

    def _enqueue(self, entry: StoredFile, size: int) -> None:
        self.room.take(size)
        self.waiting[entry] = size
        self._queue.put(entry)

    def _put(self, entry: StoredFile, data: bytes) -> None:
        self._store.put(entry, data)
        self._delete_older_revisions(entry)
        self._monitor.count("stored", entry.tier)
        self._monitor.count("stored_bytes", entry.tier, len(data))

    def _delete_older_revisions(self, entry: StoredFile) -> None:
        """Readers pass over them, and collection deletes any that are missed here."""
        key = (entry.identity, entry.tier)
        with self._lock:
            other = self._latest.pop(key, entry)
            older, self._latest[key] = sorted([other, entry], key=lambda one: one.token)
            if len(self._latest) > _REMEMBERED:
                del self._latest[next(iter(self._latest))]
        if other != entry:
            with suppress(StoreError):
                self._store.delete(older)

    def _deliver(self, entry: StoredFile) -> None:
        if entry.is_expired(self._config):
            self._monitor.drop("cassette", "it expired before the store would take it")
        elif not (self._outbox.root / entry.key).exists():
            self._monitor.drop("cassette", "it was deleted from the spool")
        else:
            self._put(entry, self._outbox.get(entry))
        self._outbox.delete(entry)
        self.room.give(self.waiting.pop(entry))

    def _carry(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                entry = self._queue.get(timeout=1)
            except queue.Empty:
                continue
            try:
                self._deliver(entry)
                self.is_failing, pause = False, 0.0
            except Exception as error:
                self._monitor.error("store", f"{describe(error)}; kept runs wait in {self._outbox.location}")
                self.is_failing, pause = True, min(2 * pause or 0.25, _LONGEST_PAUSE)
                self._queue.put(entry)

    def _collect(self) -> None:
        shortest = min(names.lifetime(self._config.store.retain, tier) for tier in names.KINDS)
        every, last = min(shortest / 10, _COLLECT_EVERY), -float("inf")
        while True:
            if abs(time.time() - last) >= every:
                last = time.time()
                with suppress(StoreError):  # a spool that fails is reported where it is written to
                    self._outbox.collect(self._config)  # even while every carrier hangs on the store
                try:
                    for entry in self._store.collect(self._config, self._most_living):
                        self._monitor.count("expired", entry.tier)
                except Exception as error:
                    self._monitor.error("store", describe(error))
                self._collected.set()
            if self._closed.wait(1):
                return
