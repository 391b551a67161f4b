"""The forwarding process's end of the worker: it queues jobs, sends them, and starts the worker again if it dies.

One thread starts a worker and writes jobs to it until it is gone, and then starts the next. Another reads its replies.
Either may wait for ever, and the event loop waits for neither.

| When a worker dies | What happens |
|---|---|
| Jobs that are still in the queue | They wait for the next worker |
| Its held runs, and calls that it was not known to have written | They are counted as dropped |
| Receipts that it owed | They say `dropped` |
| Its journals and its outbox | The next worker stores them, as after any crash |
"""

import itertools
import pickle
import subprocess
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from samerun import threads
from samerun.spool.draft import JOB, Bounds, Intake
from samerun.spool.jobs import Conclude, Job, Revise, Write
from samerun.spool.messages import Answer, AskStatus, Failed, Ready, Start, Status, Stop, Task, ToWorker
from samerun.spool.monitor import Monitor
from samerun_addons.fleet.archive import OverlapCall, Receipt
from samerun_cassettes.aside import python_running
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError, reason

_LONGEST_PAUSE = 8.0  # before the next worker. It doubles while each dies sooner than this
_LAST_WORDS = 2.0  # seconds past its deadline in which a worker may still report


class _Worker:
    """One process, and what it owes."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            python_running("samerun.spool.worker"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.process.stdin and self.process.stdout
        self.jobs: IO[bytes] = self.process.stdin
        self.replies: IO[bytes] = self.process.stdout
        self.owed: dict[int, ToWorker] = {}
        self.calls_sent = 0
        self.failure = ""
        self.is_gone = False


class WorkerLink(Intake):
    def __init__(
        self, store: str, config: Config, monitor: Monitor, labels: dict[str, str], spool: Path | None, bounds: Bounds
    ) -> None:
        """It does not wait for the worker: `started` does."""
        super().__init__(config, monitor, labels, bounds)
        self.started: Future[Ready] = Future()  # or SamerunError, and then no other worker is tried
        self.status = Status()
        self.is_up = False
        self._start = Start(store, config, spool, bounds)
        self._queue = threads.Inbox[ToWorker | None]()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[Any]] = {}
        self._worker: _Worker | None = None
        self._closing = threading.Event()
        self._deadline = 0.0
        self._thread = threads.start(self._supervise)

    @property
    def pid(self) -> int:
        """Of the latest worker."""
        return self._worker.process.pid if self._worker else 0

    def send(self, job: Job, size: int, receipt: "Future[Any] | None" = None) -> None:
        self.backlog.take(size)
        self._queue.put(Task(job, size, self._number(receipt) if receipt else 0), urgent=bool(receipt))

    def share_of_room(self, token: str) -> float:
        return self.status.shares_of_room.get(token, 0.0)

    def refresh(self) -> Future[None]:
        """Is done once `status` and the monitor's counts cover every job so far, or at once if that is far off."""
        done: Future[None] = Future()
        if self.is_up and self.has_room:
            self.backlog.take(JOB)
            self._queue.put(AskStatus(self._number(done)), urgent=True)
        else:
            done.set_result(None)
        return done

    def close(self, patience: float) -> None:
        """Stores what it can in this many seconds. Held runs are let go."""
        self._deadline = time.monotonic() + patience
        self._closing.set()
        self._queue.put(Stop(self._deadline), urgent=True)
        self._thread.join(patience + _LAST_WORDS)
        if self._thread.is_alive() and self._worker:
            self.monitor.error("spool", "the spool did not take the last calls before the recorder stopped")
            self._worker.process.kill()
            self._thread.join(_LAST_WORDS)

    def _number(self, future: "Future[Any]") -> int:
        number = next(self._numbers)
        self._waiting[number] = future
        return number

    def _supervise(self) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            why = self._run_worker()
            if not self.started.done():
                self.started.set_exception(SamerunError(why))
                return
            if not why or (self._closing.is_set() and time.monotonic() > self._deadline):
                return
            self.monitor.error("worker", f"{why}; traffic flows, and another worker is started")
            pause = 0.0 if time.monotonic() - began > _LONGEST_PAUSE else min(2 * pause or 0.25, _LONGEST_PAUSE)
            if self._closing.wait(pause):
                time.sleep(0.25)
                self._queue.put(Stop(self._deadline), urgent=True)  # the first may have gone to the dead one

    def _run_worker(self) -> str:
        """Gives why the worker ended; empty if it was told to."""
        try:
            self._worker = worker = _Worker()
        except OSError as error:
            return f"cannot start the worker process: {reason(error)}"
        reader = threads.start(lambda: self._read(worker))
        with suppress(OSError):
            self._feed(worker)
        reader.join()
        code = worker.process.wait()
        for pipe in (worker.jobs, worker.replies):
            with suppress(OSError):
                pipe.close()
        if code == 0:
            return ""
        self._count_losses(worker)
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        return worker.failure or f"the worker process {ending}"

    def _feed(self, worker: _Worker) -> None:
        pickle.dump(self._start, worker.jobs)
        while not worker.is_gone:
            worker.jobs.flush()
            if not self.is_up:  # a worker that cannot start is given nothing to lose
                time.sleep(0.01)
                continue
            for message in self._queue.take(0.5):
                if message is not None:
                    self._write(worker, message)
                del message  # or the last call would stay in memory until the next
                if worker.is_gone:
                    return

    def _write(self, worker: _Worker, message: ToWorker) -> None:
        if not isinstance(message, Stop) and message.number:
            worker.owed[message.number] = message
        if isinstance(message, Task) and isinstance(message.job, Write | OverlapCall):
            worker.calls_sent += 1
        try:
            pickle.dump(message, worker.jobs)  # in frames of 64 KiB, between which other threads run
        finally:
            if not isinstance(message, Stop):
                self.backlog.give(message.size if isinstance(message, Task) else JOB)

    def _read(self, worker: _Worker) -> None:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._received(worker, pickle.load(worker.replies))
        self.is_up, worker.is_gone = False, True
        self._queue.put(None, urgent=True)  # wakes the thread that feeds it

    def _received(self, worker: _Worker, reply: Ready | Failed | Status | Answer) -> None:
        if isinstance(reply, Ready):
            self.is_up = True
            if not self.started.done():
                self.started.set_result(reply)
        elif isinstance(reply, Failed):
            worker.failure = reply.why
        else:
            if isinstance(reply, Status):
                self.status = reply
                for (name, label), amount in reply.counts.items():
                    self.monitor.count(name, label, amount)
            if worker.owed.pop(reply.number, None):
                self._waiting.pop(reply.number).set_result(reply.receipt if isinstance(reply, Answer) else None)

    def _count_losses(self, worker: _Worker) -> None:
        self.monitor.count("dropped", "call", worker.calls_sent - self.status.calls_done)
        self.monitor.count("dropped", "held run", self.status.runs_held)
        self.status = Status()
        self.deaths += 1
        for number, message in worker.owed.items():
            receipt = None
            if isinstance(message, Task) and isinstance(job := message.job, Conclude | Revise):
                receipt = Receipt(False, job.outcome.failed if isinstance(job, Conclude) else job.failed, dropped=True)
                self.monitor.count("dropped", "kept run")
            self._waiting.pop(number).set_result(receipt)
