"""mitmproxy's connection handler on a socket that is already listening, with no `Master` and none of its addons."""

import asyncio
import logging
import socket
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mitmproxy.proxy import commands, mode_specs, server

from samerun_addons.engine import patches
from samerun_addons.engine.connect import ConnectLayer
from samerun_addons.engine.hooks import Hooks
from samerun_addons.engine.http import Setup
from samerun_addons.engine.stream import SamerunWaitHook
from samerun_addons.engine.tls import Tls
from samerun_addons.exchange import Addon
from samerun_addons.upstream import Upstream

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

patches.tune_embedded()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio reports a reset connection as an error if the collector frees its future before its protocol."""
    if not (type(context.get("future")) is asyncio.Future and isinstance(context.get("exception"), OSError)):
        loop.default_exception_handler(context)


class _Hooks(Hooks):
    def __init__(self, setup: Setup, tls: Tls) -> None:
        self.setup = setup
        self.tls_start_client, self.tls_start_server = tls.start_client, tls.start_server


class _Handler(server.LiveConnectionHandler):
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, hooks: _Hooks) -> None:
        super().__init__(reader, writer, _OPTIONS, _MODE)
        self._hooks = hooks
        self.layer = ConnectLayer(self.layer.context, hooks.setup)
        patches.lift_limits(self)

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

    async def start(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(_report)
        self._server = await asyncio.start_server(self._accept, sock=listener, backlog=4096)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        accepted = writer.get_extra_info("socket")
        if writer.get_extra_info("peername") is None:  # it was reset while it waited in the queue
            writer.close()
            return
        accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # 40 ms stalls would reorder answers
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        handler = _Handler(reader, writer, self._hooks)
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
