"""Runs the layers of one client: gives them what happens on its sockets, and carries out their commands.

mitmproxy's layers do no I/O. Its own handler has a task for each socket and each hook, lets a full socket stop every
other, and knows nothing of HTTP/2's windows. Here an event is handled in the callback that brings it. One that arises
meanwhile waits in `_events`, since a layer cannot be entered twice.

The layers hear once that a connection has closed, whoever closed it. When the client's has, all others are closed.
`done` is set when the last socket is, which may be later: what was written is sent first.
"""

import asyncio
import errno
import os
import socket
import time
from collections import deque
from functools import partial
from types import SimpleNamespace
from typing import Any

from mitmproxy.connection import Client, Connection, ConnectionState
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from samerun_addons.engine import hangups, own
from samerun_addons.engine.buffers import LONGEST_HEAD, Window
from samerun_addons.engine.connect import ConnectLayer
from samerun_addons.engine.hooks import Hooks
from samerun_addons.engine.link import Link
from samerun_addons.engine.pressure import Pressure
from samerun_addons.engine.stream import SamerunWaitHook
from samerun_addons.sockets import delays, descriptors, outgoing

# All that the layers read. Nothing comes from mitmproxy's own configuration.
_OPTIONS: Any = SimpleNamespace(
    http2_ping_keepalive=58,
    http_connect_send_host_header=True,
    normalize_outbound_headers=True,
    proxy_debug=False,
    validate_inbound_headers=True,
)
_LINGER = 60.0  # seconds in which a service has to take the last of what it was sent


class Driver:
    def __init__(self, sock: socket.socket, hooks: Hooks, buffer: memoryview, seen: bytes = b"") -> None:
        """`seen` has been read from the socket already. Raises OSError if the client has reset it."""
        self._client = Client(
            peername=sock.getpeername(),
            sockname=sock.getsockname(),
            timestamp_start=time.time(),
            state=ConnectionState.OPEN,
        )
        self._hooks, self._setup, self._buffer, self._seen = hooks, hooks.setup, buffer, seen
        self._loop = asyncio.get_running_loop()
        self._links: dict[Connection, Link] = {}
        self._opening: dict[Connection, tuple[commands.OpenConnection, asyncio.Task[None]]] = {}
        self._timers: dict[commands.RequestWakeup, asyncio.TimerHandle] = {}
        self._events: deque[events.Event] = deque()
        self._is_handling = False
        self._borrowed = 0  # descriptors for services, beyond the one that came with the client's
        self._half_closed: asyncio.Task[None] | None = None
        self._pressure = Pressure(self._client, self._links)
        self._layer = ConnectLayer(Context(self._client, _OPTIONS), self._setup, self._pressure)
        self.link = Link(self, self._client, sock, buffer)
        self.hung_up_in_queue = False
        self.done: asyncio.Future[None] = self._loop.create_future()

    @property
    def has_asked(self) -> bool:
        return self._layer.has_asked

    def abort(self) -> None:
        for link in self._links.values():
            link.transport.abort()

    # What happens on the sockets

    def made(self, link: Link) -> None:
        connection = link.connection
        self._links[connection] = link
        if link is self.link:
            self._handle(events.Start())
            if self._seen:
                link.owes_acknowledgement = True
                self.received(link, self._seen)
            return
        command, _ = self._opening.pop(connection)
        connection.state, connection.timestamp_tcp_setup = ConnectionState.OPEN, time.time()  # type: ignore[attr-defined]
        connection.peername = link.transport.get_extra_info("peername")
        connection.sockname = link.transport.get_extra_info("sockname")
        self._handle(events.OpenConnectionCompleted(command, None))
        if self.link.is_reported_closed:
            self._close(connection)

    def received(self, link: Link, data: bytes) -> None:
        self._handle(events.DataReceived(link.connection, data))
        if link.owes_acknowledgement:
            delays.acknowledge(link.socket)
        if link.handshake is not None:
            link.handshake = None if self._pressure.is_set_up(link.connection) else link.handshake + len(data)
            if (link.handshake or 0) > 2 * LONGEST_HEAD:  # a CONNECT's head, and TLS
                link.transport.abort()
        self._pressure.after_read(link)

    def ended(self, link: Link) -> None:
        if link is self.link and self._layer.http and self._layer.http.owed_since:
            self._half_closed = self._loop.create_task(self._outlast_half_close())
        else:
            self._stop_reading(link)

    def drained(self) -> None:
        self._handle()

    def lost(self, link: Link) -> None:
        link.connection.state = ConnectionState.CLOSED
        self._report_closed(link)
        del self._links[link.connection]
        if link is self.link:
            self._wind_up()
        self._handle()
        self._settle()

    async def _outlast_half_close(self) -> None:
        """mitmproxy takes any FIN for a hang-up, so it is not told of one until the client has had its answers."""
        http = self._layer.http
        assert http
        await hangups.outlast_half_close(self.link.socket, lambda: http.owed_since)
        self._stop_reading(self.link)

    def _stop_reading(self, link: Link) -> None:
        link.connection.state &= ~ConnectionState.CAN_READ
        self._report_closed(link)
        if link.connection.state is ConnectionState.CLOSED:
            self._close(link.connection)

    def _report_closed(self, link: Link) -> None:
        if link.is_reported_closed:
            return
        link.is_reported_closed = True
        if link is self.link and self.hung_up_in_queue and hangups.is_reset(link.socket):
            self._setup.on_gave_up()
        self._handle(events.ConnectionClosed(link.connection))

    def _wind_up(self) -> None:
        """The client's connection is over."""
        for pending in (*self._timers.values(), self._half_closed):
            if pending:
                pending.cancel()
        self._timers.clear()
        for connection in [*self._opening, *self._links]:
            if connection is not self._client:
                self._close(connection)

    def _settle(self) -> None:
        """Gives back the descriptors of services that have gone."""
        services = len(self._opening) + len(self._links) - (self._client in self._links)
        if (spare := self._borrowed - max(services - 1, 0)) > 0:
            self._borrowed -= spare
            descriptors.for_traffic.give_back(spare)
        if not (self._links or self._opening or self.done.done()):
            self.done.set_result(None)

    # What the layers ask for

    def _handle(self, *news: events.Event) -> None:
        self._events.extend(news)
        if self._is_handling:
            return
        self._is_handling = True
        try:
            while True:
                while self._events:
                    for command in self._layer.handle_event(self._events.popleft()):
                        self._carry_out(command)
                if self._pressure.is_on:
                    self._events += [Window(stream, to, size) for to, stream, size in self._pressure.ease()]
                if not self._events:
                    break
        except Exception as error:
            self._events.clear()
            self.abort()
            self._setup.addon.fault(error)
        finally:
            self._is_handling = False

    def _carry_out(self, command: commands.Command) -> None:
        if isinstance(command, commands.SendData):
            link = self._links.get(command.connection)
            if link and command.connection.state & ConnectionState.CAN_WRITE:
                link.write(command.data)
        elif isinstance(command, SamerunWaitHook):
            command.future.add_done_callback(lambda _: self._handle(events.HookCompleted(command)))
        elif isinstance(command, commands.StartHook):
            self._call_hook(command.name, *command.args())
            if command.blocking:
                self._events.append(events.HookCompleted(command))
        elif isinstance(command, commands.OpenConnection):
            self._open(command)
        elif isinstance(command, commands.CloseTcpConnection) and command.half_close:
            self._stop_writing(command.connection)
        elif isinstance(command, commands.CloseConnection):
            self._close(command.connection)
        elif isinstance(command, commands.RequestWakeup):
            if not self.link.transport.is_closing():
                self._timers[command] = self._loop.call_later(command.delay, self._wake, command)
        elif not isinstance(command, commands.Log):  # its messages quote traffic
            raise NotImplementedError(type(command).__name__)

    def _call_hook(self, name: str, *arguments: object) -> None:
        if method := getattr(self._hooks, name, None):
            try:
                method(*arguments)
            except Exception as error:
                self._setup.addon.fault(error)

    def _wake(self, command: commands.RequestWakeup) -> None:
        del self._timers[command]
        self._handle(events.Wakeup(command))

    def _stop_writing(self, connection: Connection) -> None:
        link = self._links.get(connection)
        if link and connection.state & ConnectionState.CAN_WRITE:
            connection.state &= ~ConnectionState.CAN_WRITE
            try:
                link.transport.write_eof()
            except OSError:
                connection.state = ConnectionState.CLOSED
            if connection.state is ConnectionState.CLOSED:
                self._close(connection)

    def _close(self, connection: Connection) -> None:
        if connection in self._opening:
            self._opening[connection][1].cancel()
        link = self._links.get(connection)
        if link is None or link.transport.is_closing():
            return
        connection.state = ConnectionState.CLOSED
        self._report_closed(link)
        link.transport.close()
        if link is self.link:
            self._loop.call_soon(self._wind_up)  # after the layers, which may have a last word for a service
        elif link.transport.get_write_buffer_size():
            self._loop.call_later(_LINGER, link.transport.abort)

    def _open(self, command: commands.OpenConnection) -> None:
        is_first = not self._opening and len(self._links) <= 1
        has_room = is_first or descriptors.for_traffic.take(1)
        self._borrowed += has_room and not is_first
        task = self._loop.create_task(self._connect(command.connection, has_room))
        self._opening[command.connection] = (command, task)
        task.add_done_callback(partial(self._failed_to_open, command))

    async def _connect(self, server: Any, has_room: bool) -> None:
        host, port = server.address
        server.timestamp_start = time.time()
        if not has_room:
            self._setup.on_full()
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        if self._setup.own_servers and host.startswith(own.MARK):
            sock = await self._setup.own_servers.connect(host.removeprefix(own.MARK), port)
            delays.send_at_once(sock)
        else:
            self._call_hook("server_connect", ServerConnectionHookData(client=self._client, server=server))
            if server.error:
                raise OSError(f"Connection killed: {server.error}")
            sock = await outgoing.connect(host, port)
        await self._loop.create_connection(lambda: Link(self, server, sock, self._buffer), sock=sock)

    def _failed_to_open(self, command: commands.OpenConnection, task: "asyncio.Task[None]") -> None:
        error = "connection cancelled" if task.cancelled() else str(task.exception() or "") or "cannot connect"
        if self._opening.pop(command.connection, None):  # else it is open, and `made` has said so
            command.connection.error = error
            self._handle(events.OpenConnectionCompleted(command, error))
            self._settle()
