"""Where the calls of one run go, and the queue that keeps the large ones off the event loop.

A light call is handed over at once, so it is on disk before the agent has its end. A heavy one goes to a thread, and
so does whatever comes while that is busy: the sink hears everything in order, and from one thread at a time.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol

from samerun_addons import refusals
from samerun_addons.recording.raw_call import RawCall
from samerun_cassettes import limits
from samerun_cassettes.model import Call, Request

MOST_WAITING = 128 * limits.MIB


class Sink(Protocol):
    def asked(self, request: Request) -> None:
        """A host's tier holds for the run even if the call is skipped or lost, since its answer may be in a prompt."""

    def skipped(self, request: Request, status: int | None) -> None:
        """Tells of a skipped call that `keep_if` covers: as it starts, and again with its status."""

    def add(self, step: int, call: Call) -> None: ...

    def lose(self, why: str) -> None: ...


class SinkQueue:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._thread = ThreadPoolExecutor(1)  # which starts only when it is given work
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._size = 0

    def asked(self, request: Request) -> None:
        self._in_turn(partial(self._sink.asked, request))

    def skipped(self, request: Request, status: int | None) -> None:
        self._in_turn(partial(self._sink.skipped, request, status))

    def add(self, step: int, call: RawCall) -> None:
        self._in_turn(lambda: self._sink.add(step, call.decoded()), call.size, is_heavy=not call.is_light)

    def lose(self, why: str) -> None:
        self._in_turn(partial(self._sink.lose, why))

    def finish(self) -> None:
        """Returns once the sink has heard everything."""
        while self._waiting:
            self._wait_for_oldest()

    def _in_turn(self, work: Callable[[], None], size: int = 0, *, is_heavy: bool = False) -> None:
        # A recording that lacks a call cannot be replayed. So when the queue is full, the loop does wait.
        while self._waiting and (self._waiting[0][0].done() or self._size > MOST_WAITING):
            self._wait_for_oldest()
        if is_heavy or self._waiting:
            self._waiting.append((self._thread.submit(self._do, work), size))
            self._size += size
        else:
            self._do(work)

    def _wait_for_oldest(self) -> None:
        done, size = self._waiting.popleft()
        self._size -= size
        done.result()

    def _do(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._sink.lose(refusals.describe(error))
