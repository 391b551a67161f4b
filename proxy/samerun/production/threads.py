"""Background threads that take no signal, and that never keep the process alive: a disk or a store may hang."""

import signal
import threading
from collections.abc import Callable


def start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # a thread inherits the mask
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return thread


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
