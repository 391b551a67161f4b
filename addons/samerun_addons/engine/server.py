"""Serves a socket that is already listening, without mitmproxy's `Master` and addons. Each client gets a `Driver`."""

import asyncio
import select
import socket
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from samerun_addons.engine import hangups, patches
from samerun_addons.engine.driver import Driver
from samerun_addons.engine.heads import Target
from samerun_addons.engine.hooks import Hooks
from samerun_addons.engine.http import Setup
from samerun_addons.engine.link import READ
from samerun_addons.engine.tls import Tls
from samerun_addons.exchange import Addon
from samerun_addons.sockets import delays, descriptors
from samerun_addons.sockets.accepting import Acceptor
from samerun_addons.upstream import Destination, Upstream

_EMPTYING_QUEUE = 1.0  # seconds in which to accept the clients that came before the proxy had loaded
_TO_GIVE_TOKEN = 30.0  # seconds in which a client has to finish a head, where a token is needed
_TO_BE_REFUSED = 2.0  # seconds for which a client may stay when there is no room for it

patches.tune_embedded()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio reports a stream's reset as an error if the collector frees its future before its protocol."""
    if not (type(context.get("future")) is asyncio.Future and isinstance(context.get("exception"), OSError)):
        loop.default_exception_handler(context)


class _Hooks(Hooks):
    def __init__(self, setup: Setup, tls: Tls) -> None:
        self.setup = setup
        self.tls_start_client, self.tls_start_server = tls.start_client, tls.start_server


def _drop_if_silent(driver: Driver) -> None:
    if not driver.has_asked:
        driver.abort()


class Listening:
    """One socket that is being served."""

    def __init__(self, listener: socket.socket, setup: Setup, tls: Tls) -> None:
        self._setup, self._tls = setup, tls
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(_report)
        self._buffer = memoryview(bytearray(READ))
        self._serving: dict[asyncio.Task[None], Driver] = {}
        queue = select.poll()
        queue.register(listener, select.POLLIN)
        self._queued_until = time.monotonic() + _EMPTYING_QUEUE if queue.poll(0) else 0.0
        self._acceptor = Acceptor(
            listener, self._accept, setup.on_full, lambda: not descriptors.for_refusals.is_used_up
        )

    async def adopt(self, client: socket.socket, seen: bytes, destination: Destination) -> None:
        """Serves a connection that was meant for another address, and from which `seen` has been read."""
        setup = self._setup
        tunnel = None if destination.is_proxy else Target(destination.host, destination.port, tls=False)
        setup = replace(setup, tunnel=tunnel, upstream=setup.upstream.toward(destination, seen), own_servers=None)
        delays.send_at_once(client)
        if serving := self._start(client, setup, seen):
            await serving

    def _accept(self, client: socket.socket) -> None:
        self._start(client, self._setup, b"")

    def _start(self, client: socket.socket, setup: Setup, seen: bytes) -> "asyncio.Task[None] | None":
        was_queued = time.monotonic() < self._queued_until
        share, count = descriptors.for_traffic, 2 if setup.addon.may_connect else 1
        if not share.take(count):
            setup.on_full()
            setup, share = replace(setup, is_full=True), descriptors.for_refusals
            count = 1 if share.take(1) else 0  # an adopted client has its descriptor either way
        try:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # there is no idle timeout to find dead ones
            driver = Driver(client, _Hooks(setup, self._tls), self._buffer, seen)
        except OSError:  # it was reset while it waited in the queue
            share.give_back(count)
            client.close()
            if was_queued:
                setup.on_gave_up()
            return None
        driver.hung_up_in_queue = was_queued and hangups.has_finished_sending(client)
        task = self._loop.create_task(self._serve(driver, setup))
        self._serving[task] = driver
        task.add_done_callback(self._serving.pop)
        task.add_done_callback(lambda _: share.give_back(count))
        return task

    async def _serve(self, driver: Driver, setup: Setup) -> None:
        deadline = None
        if setup.is_full:
            deadline = self._loop.call_later(_TO_BE_REFUSED, driver.abort)
        elif setup.token:
            deadline = self._loop.call_later(_TO_GIVE_TOKEN, _drop_if_silent, driver)
        try:
            setup.on_accept()
            await self._loop.connect_accepted_socket(lambda: driver.link, driver.link.socket)
            await driver.done
        finally:
            driver.abort()
            if deadline:
                deadline.cancel()

    def stop_accepting(self) -> None:
        self._acceptor.close()

    async def close(self, linger: float = 0.05) -> None:
        """Hangs up on everyone, after a moment in which to read what a client sent just before it went."""
        for _ in range(4):  # one turn of the loop each to accept, wrap and start a connection that is in the queue
            await asyncio.sleep(0)
        self.stop_accepting()
        for timeout in (linger, 1):
            if self._serving:
                await asyncio.wait(list(self._serving), timeout=timeout)
            for driver in self._serving.values():
                driver.abort()


class Engine:
    def __init__(self, authority: Path, upstream: Upstream | None = None) -> None:
        """With no `upstream`, the environment's proxy and trust are not read."""
        self._upstream = upstream or Upstream({})
        self._tls = Tls(authority, self._upstream)

    async def listen(self, listener: socket.socket, addon: Addon, **setup: Any) -> Listening:
        """Serves `addon` on the socket. `setup` takes the other fields of `Setup`."""
        return Listening(listener, Setup(addon, self._upstream, **setup), self._tls)
