"""The worker: the process that decodes, scrubs, encodes and stores, so that forwarding never waits for any of that.

It reads jobs from its standard input, and answers on its standard output. `worker_link` is the other end.

Invariants:
- It reads only a little ahead of its writer, so calls wait in one queue, which is the forwarding process's.
- It takes no signal to stop: it ends when it is told to, after the drain.
- It dies with the forwarding process, so that the next recorder finds the spool unlocked.
"""

import gc
import os
import pickle
import select
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import IO

from samerun import threads
from samerun.spool import memory
from samerun.spool.messages import Answer, AskStatus, Failed, Ready, Start, Status, Stop, Task
from samerun.spool.monitor import Monitor
from samerun.spool.writer import SpoolWriter
from samerun_addons.fleet.archive import Receipt
from samerun_addons.refusals import describe
from samerun_cassettes import limits
from samerun_cassettes.store.opening import store_at

_READ_AHEAD = 4 * limits.MIB
_STATUS_EVERY = 0.25
_SMALL_SHARE = 1e-5  # of the room: as many runs as may be in flight take under a tenth of it together


class _Replies:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.RLock()
        self._counted = Counter[tuple[str, str]]()

    def send(self, message: Ready | Failed | Status | Answer) -> None:
        with self._lock, suppress(OSError):
            pickle.dump(message, self._pipe)
            self._pipe.flush()

    def answer(self, number: int, receipt: Future[Receipt | None]) -> None:
        self.send(Answer(number, receipt.result()))

    def status(self, writer: SpoolWriter, number: int = 0) -> None:
        with self._lock:
            shares = {token: writer.share_of_room(token) for token in list(writer.in_flight)}
            backlog, counts = writer.backlog.used, writer.monitor.snapshot()
            status = Status(
                number,
                counts - self._counted,
                writer.calls_done,
                {token: share for token, share in shares.items() if share > _SMALL_SHARE},
                runs_held=len(writer.held),
                runs_sealing=writer.encoder.waiting,
                backlog_bytes=backlog,
                spool_bytes=writer.room.used,
                outbox_bytes=writer.uploader.room.used,
                outbox_cassettes=len(writer.uploader.waiting),
            )
            self._counted = counts
            self.send(status)


def _die_with_parent(jobs: IO[bytes]) -> None:
    hang_up = select.poll()
    hang_up.register(jobs, select.POLLHUP)
    hang_up.poll()
    os._exit(1)


def _report_for_ever(writer: SpoolWriter, replies: _Replies) -> None:
    while True:
        time.sleep(_STATUS_EVERY)
        replies.status(writer)


def _take(task: Task, writer: SpoolWriter, replies: _Replies) -> None:
    receipt: Future[Receipt | None] | None = None
    if task.number:
        receipt = Future()
        receipt.add_done_callback(partial(replies.answer, task.number))
    writer.send(task.job, task.size, receipt)


def _serve(jobs: IO[bytes], replies: _Replies, monitor: Monitor) -> None:
    start: Start = pickle.load(jobs)
    bounds = start.bounds._replace(queue=_READ_AHEAD)
    writer = SpoolWriter(store_at(start.store), start.config, monitor, {}, start.spool, bounds)
    replies.send(Ready(writer.spool.folder if writer.on_disk else None))
    gc.freeze()
    gc.set_threshold(20_000)
    threads.start(partial(_report_for_ever, writer, replies))
    while not isinstance(message := pickle.load(jobs), Stop):
        if isinstance(message, AskStatus):  # behind the jobs, so that it counts them
            writer.submit(partial(replies.status, writer, message.number), 0, urgent=True)
        else:
            _take(message, writer, replies)
        del message
        while not writer.has_room:
            time.sleep(0.005)
    writer.close(message.deadline - time.monotonic())
    replies.status(writer)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    warnings.simplefilter("ignore")  # those on the configuration have been shown
    jobs, replies = sys.stdin.buffer, _Replies(os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # so that nothing that a library prints is taken for a reply
    threads.start(partial(_die_with_parent, jobs))
    memory.keep_giving_back()
    monitor, exit_code = Monitor(), 1
    try:
        _serve(jobs, replies, monitor)
        exit_code = 0
    except Exception as error:  # with no traceback, which could quote traffic
        replies.send(Failed(describe(error)))
    monitor.close()
    os._exit(exit_code)


if __name__ == "__main__":
    main()
