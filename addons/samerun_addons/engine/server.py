"""mitmproxy's connection handler on a socket that is already listening, with no `Master` and none of its addons."""

import asyncio
import logging
import select
import socket
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mitmproxy.connection import ConnectionState
from mitmproxy.proxy import commands, events, mode_specs, server

from samerun_addons.engine import hangups, own, patches
from samerun_addons.engine.connect import ConnectLayer
from samerun_addons.engine.heads import Target
from samerun_addons.engine.hooks import Hooks
from samerun_addons.engine.http import Setup
from samerun_addons.engine.stream import SamerunWaitHook
from samerun_addons.engine.tls import Tls
from samerun_addons.exchange import Addon
from samerun_addons.upstream import Destination, Upstream

# All that the layers read. Nothing comes from mitmproxy's own configuration.
_OPTIONS: Any = SimpleNamespace(
    http2_ping_keepalive=58,
    http_connect_send_host_header=True,
    normalize_outbound_headers=True,
    proxy_debug=False,
    tcp_timeout=0,
    validate_inbound_headers=True,
)
_MODE = mode_specs.ProxyMode.parse("regular")
_EMPTYING_QUEUE = 1.0  # seconds in which to accept the clients that came before the proxy had loaded

patches.tune_embedded()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio reports a reset connection as an error if the collector frees its future before its protocol."""
    if not (type(context.get("future")) is asyncio.Future and isinstance(context.get("exception"), OSError)):
        loop.default_exception_handler(context)


class _Hooks(Hooks):
    def __init__(self, setup: Setup, tls: Tls) -> None:
        self.setup, self.tls = setup, tls
        self.tls_start_client, self.tls_start_server = tls.start_client, tls.start_server


class _Handler(server.LiveConnectionHandler):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, hooks: _Hooks) -> None:
        super().__init__(reader, writer, _OPTIONS, _MODE)
        self._hooks = hooks
        self._socket: socket.socket = writer.get_extra_info("socket")
        self.layer = self._first = ConnectLayer(self.layer.context, hooks.setup)
        self.hung_up_in_queue = False
        patches.lift_limits(self)

    async def server_event(self, event: events.Event) -> None:
        if isinstance(event, events.ConnectionClosed) and event.connection is self.client:
            await self._outlast_half_close()
            if self.hung_up_in_queue and hangups.is_reset(self._socket):
                self._hooks.setup.on_gave_up()
        await super().server_event(event)

    async def open_connection(self, command: commands.OpenConnection) -> None:
        connection, servers = command.connection, self._hooks.setup.own_servers
        host, port = connection.address or ("", 0)
        if not (servers and host.startswith(own.MARK)):
            await super().open_connection(command)
            return
        connection.timestamp_start = time.time()
        try:
            sock = await servers.connect(host.removeprefix(own.MARK), port)
            reader, writer = await asyncio.open_connection(sock=sock)
        except OSError as error:
            connection.error = str(error) or "cannot connect"
            await self.server_event(events.OpenConnectionCompleted(command, connection.error))
            return
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.state = ConnectionState.OPEN
        connection.peername, connection.sockname = writer.get_extra_info("peername"), sock.getsockname()
        self.transports[connection] = server.ConnectionIO(asyncio.current_task(), reader, writer)
        await self.server_event(events.OpenConnectionCompleted(command, None))
        try:
            await self.handle_connection(connection)
        finally:
            connection.timestamp_end = time.time()

    async def _outlast_half_close(self) -> None:
        """mitmproxy takes any FIN for a hang-up, so it is not told of one until the client has had its answers."""
        http = self._first.http
        if http is None or self.client.state is not ConnectionState.CAN_WRITE:
            return
        self.client.state = ConnectionState.OPEN
        try:
            await hangups.outlast_half_close(self._socket, lambda: http.owed_since)
            self.client.state &= ~ConnectionState.CAN_READ
        except asyncio.CancelledError:  # this is how mitmproxy closes a connection, and its task ends next
            self.client.state = ConnectionState.CLOSED

    async def handle_hook(self, hook: commands.StartHook) -> None:
        if isinstance(hook, SamerunWaitHook):
            await self._hooks.samerun_wait(hook.future)
        elif method := getattr(self._hooks, hook.name, None):
            try:
                method(*hook.args())
            except Exception as error:
                self._hooks.setup.addon.fault(error)

    def log(self, message: str, level: int = logging.INFO, exc_info: Any = None) -> None:
        pass

    def close(self) -> None:
        for transport in self.transports.values():
            if transport.handler:
                transport.handler.cancel("closing")
            if isinstance(transport.writer, asyncio.StreamWriter):
                transport.writer.transport.abort()


class Listening:
    """One socket that is being served."""

    def __init__(self, hooks: _Hooks) -> None:
        self._hooks = hooks
        self._handlers: dict[_Handler, asyncio.Task[Any] | None] = {}
        self._server: asyncio.Server | None = None
        self._queued_until = 0.0

    async def start(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(_report)
        queue = select.poll()
        queue.register(listener, select.POLLIN)
        if queue.poll(0):
            self._queued_until = time.monotonic() + _EMPTYING_QUEUE
        self._server = await asyncio.start_server(self._accept, sock=listener, backlog=4096)

    async def adopt(self, client: socket.socket, seen: bytes, destination: Destination) -> None:
        """Serves a connection that was meant for another address, and from which `seen` has been read."""
        loop, reader, setup = asyncio.get_running_loop(), asyncio.StreamReader(), self._hooks.setup
        reader.feed_data(seen)
        transport, protocol = await loop.connect_accepted_socket(lambda: asyncio.StreamReaderProtocol(reader), client)
        tunnel = None if destination.is_proxy else Target(destination.host, destination.port, tls=False)
        setup = replace(setup, tunnel=tunnel, upstream=setup.upstream.toward(destination, seen), own_servers=None)
        await self._accept(
            reader, asyncio.StreamWriter(transport, protocol, reader, loop), _Hooks(setup, self._hooks.tls)
        )

    async def _accept(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, hooks: _Hooks | None = None
    ) -> None:
        accepted = writer.get_extra_info("socket")
        was_queued = time.monotonic() < self._queued_until
        if writer.get_extra_info("peername") is None:  # it was reset while it waited in the queue
            if was_queued:
                self._hooks.setup.on_gave_up()
            writer.close()
            return
        self._hooks.setup.on_accept()
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # 40 ms stalls would reorder answers
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        handler = _Handler(reader, writer, hooks or self._hooks)
        handler.hung_up_in_queue = was_queued and hangups.has_finished_sending(accepted)
        self._handlers[handler] = asyncio.current_task()
        try:
            await handler.handle_client()
        finally:
            del self._handlers[handler]

    def stop_accepting(self) -> None:
        if self._server:
            self._server.close()

    async def close(self, linger: float = 0.05) -> None:
        """Hangs up on everyone, after a moment in which to read what a client sent just before it went."""
        for _ in range(4):  # one turn of the loop each to accept, wrap and start a connection that is in the queue
            await asyncio.sleep(0)
        self.stop_accepting()
        for timeout in (linger, 1):
            if tasks := [task for task in self._handlers.values() if task]:
                await asyncio.wait(tasks, timeout=timeout)
            for handler in self._handlers:
                handler.close()


class Engine:
    def __init__(self, authority: Path, upstream: Upstream | None = None) -> None:
        """With no `upstream`, the environment's proxy and trust are not read."""
        self._upstream = upstream or Upstream({})
        self._tls = Tls(authority, self._upstream)

    async def listen(self, listener: socket.socket, addon: Addon, **setup: Any) -> Listening:
        """Serves `addon` on the socket. `setup` takes the other fields of `Setup`."""
        listening = Listening(_Hooks(Setup(addon, self._upstream, **setup), self._tls))
        await listening.start(listener)
        return listening
