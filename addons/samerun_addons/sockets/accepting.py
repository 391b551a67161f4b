"""Accepts clients. With no descriptor for one, it leaves them in the kernel's queue and tries again shortly.

asyncio's own server then logs a traceback for each client in the queue, every second.
"""

import asyncio
import socket
from collections.abc import Callable

from samerun_addons.sockets import delays

_AT_A_TIME = 64  # so that a crowd does not hold up the clients that are being served
_REST = 0.05  # seconds


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        take: Callable[[socket.socket], None],
        on_full: Callable[[], None] = lambda: None,
        has_room: Callable[[], bool] = lambda: True,
    ) -> None:
        """Takes over the listener. `on_full` is called each time that a client has to wait."""
        self._listener, self._take, self._on_full, self._has_room = listener, take, on_full, has_room
        self._loop, self._descriptor = asyncio.get_running_loop(), listener.fileno()
        self._resting: asyncio.TimerHandle | None = None
        self._is_closed = False
        listener.setblocking(False)
        self._watch()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            if self._resting:
                self._resting.cancel()
            self._loop.remove_reader(self._descriptor)
            self._listener.close()

    def _watch(self) -> None:
        self._loop.add_reader(self._descriptor, self._accept)

    def _rest(self) -> None:
        self._loop.remove_reader(self._descriptor)
        self._resting = self._loop.call_later(_REST, self._watch)
        self._on_full()

    def _accept(self) -> None:
        for _ in range(_AT_A_TIME):
            if not self._has_room():
                self._rest()
                return
            try:
                client, _address = self._listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:
                self._rest()
                return
            client.setblocking(False)
            delays.send_at_once(client)
            self._take(client)
