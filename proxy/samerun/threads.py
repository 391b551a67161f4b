"""Background threads that take no signal, and that never keep the process alive: a disk or a store may hang."""

import asyncio
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")

_BUSY = 50  # items a second
_BATCH = 0.05  # seconds


def start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # a thread inherits the mask
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    start(run)
    return asyncio.wrap_future(result)


class Room:
    """Bytes that several threads take and give back."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self._lock = threading.Lock()

    def fits(self, size: int) -> bool:
        return self.used + size <= self.limit

    def take(self, size: int) -> None:
        with self._lock:
            self.used += size

    def give(self, size: int) -> None:
        self.take(-size)


class Inbox(Generic[T]):
    """Items for one thread. Waking it costs more than a small item does, so under load it takes them in batches."""

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._some, self._urgent = threading.Event(), threading.Event()
        self._second = self._taken = 0
        self._is_busy = False

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: T, *, urgent: bool = False) -> None:
        self._items.append(item)
        if not self._some.is_set():
            self._some.set()
        if urgent and not self._urgent.is_set():
            self._urgent.set()

    def take(self, timeout: float) -> Iterator[T]:
        """What has come, which is nothing if the time ran out."""
        if self._is_busy:
            self._urgent.wait(_BATCH)
        self._some.wait(timeout)
        self._some.clear()
        self._urgent.clear()
        if self._second != (second := int(time.monotonic())):
            self._is_busy, self._second, self._taken = self._taken > _BUSY, second, 0
        for _ in range(len(self._items)):
            self._taken += 1
            yield self._items.popleft()
