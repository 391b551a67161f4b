"""The HTTP layer of one client connection. It makes a `Stream` of each request."""

import base64
import hmac
import string
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from urllib.parse import quote_from_bytes

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.net.http.validate import validate_headers
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as proto
from mitmproxy.proxy.layers.http import _events

from samerun_addons.engine import own, patches
from samerun_addons.engine.buffers import TOO_LONG, Http1Buffers, Window
from samerun_addons.engine.heads import Target, request_headers
from samerun_addons.engine.pressure import Pressure
from samerun_addons.engine.stream import Stream
from samerun_addons.exchange import Addon, Caller, Exchange, reply
from samerun_addons.upstream import Upstream
from samerun_cassettes.hosts import in_ascii
from samerun_cassettes.model import Headers, Request

patches.mend_protocols()

CHALLENGE = ("proxy-authenticate", 'Basic realm="samerun"')
NO_ROOM = "Too Many Connections"


@dataclass(frozen=True)
class Setup:
    """What one listening socket serves."""

    addon: Addon
    upstream: Upstream = field(default_factory=lambda: Upstream({}))
    token: str = ""  # if set, the password that a client must give to be proxied
    origin: Target | None = None  # if set, this is a reverse proxy for that service
    tunnel: Target | None = None  # if set, the connection is taken as if it had begun with a CONNECT to there
    own_servers: own.OwnServers | None = None
    is_full: bool = False  # if set, there was no room for this client, so only the proxy's own routes are served
    on_full: Callable[[], None] = lambda: None  # a client or a call has been refused for want of descriptors
    on_accept: Callable[[], None] = lambda: None  # a client has connected, and has not been answered yet
    on_untrusted: Callable[[str], None] = lambda host: None  # a client gave up on the certificate for this host
    on_garbled: Callable[[], None] = lambda: None  # a client sent something that is not valid HTTP, and got a 400
    on_gave_up: Callable[[], None] = lambda: None  # a client tired of waiting for the proxy to start

    def own_server(self, target: Target) -> str | None:
        return self.own_servers.find(target.host, target.port) if self.own_servers else None

    def admits(self, caller: Caller) -> bool:
        return not self.token or hmac.compare_digest(caller.password.encode(), self.token.encode())


def caller_of(context: Context, request: http.Request) -> Caller:
    scheme, _, login = request.headers.get("proxy-authorization", "").partition(" ")
    try:
        user, _, password = base64.b64decode(login if scheme.lower() == "basic" else "").decode().partition(":")
    except ValueError:
        user = password = ""
    return Caller(context.client.peername[0], user, password)


@dataclass
class _Refusal:
    """Stands in for the addon, for a request that it is not to see."""

    status: int
    reason: str
    headers: Headers = ()
    may_connect = False

    def open(self, exchange: Exchange) -> None:
        reply(exchange, self.status, self.reason, b"", (("connection", "close"), *self.headers))

    def fault(self, error: Exception) -> None:
        raise error


class Http(proto.HttpLayer):
    def __init__(
        self, context: Context, setup: Setup, target: Target | None, caller: Caller | None, pressure: Pressure | None
    ) -> None:
        """Inside a tunnel, the target and the caller are those of its CONNECT."""
        super().__init__(context, proto.HTTPMode.regular)
        self._setup, self._target, self._caller = setup, target, caller
        self._pressure, self.has_had_request = pressure, False
        if pressure:
            pressure.http = self

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionEvent) and event.connection not in self.connections:
            return
        # What one event sends goes out as one write, and only after the watchers have heard all of it.
        batch: list[commands.SendData] = []
        for command in self._open_window(event) if isinstance(event, Window) else super()._handle_event(event):
            if batch and not (isinstance(command, commands.SendData) and command.connection is batch[0].connection):
                yield commands.SendData(batch[0].connection, b"".join([part.data for part in batch]))
                batch.clear()
            if isinstance(command, commands.SendData):
                batch.append(command)
                continue
            if isinstance(command, commands.Log) and (
                "Bad HTTP request line" in command.message or command.message == TOO_LONG
            ):
                self._setup.on_garbled()  # mitmproxy has answered it, and no stream is made
            yield command
        if batch:
            yield commands.SendData(batch[0].connection, b"".join([part.data for part in batch]))

    def _open_window(self, window: Window) -> layer.CommandGenerator[None]:
        if window.sender.connected and window.sender in self.connections:
            yield from self.event_to_child(self.connections[window.sender], window)

    @property
    def owed_since(self) -> float | None:
        """When the HTTP/1 request that has yet to be answered in full was whole, if there is one."""
        times = (stream.owed_since for stream in self.streams.values() if isinstance(stream, Stream))
        return next(filter(None, times), None)

    def make_stream(self, stream_id: int) -> layer.CommandGenerator[None]:
        self.streams[stream_id] = None  # type: ignore[assignment]  # a Stream needs the head, which comes next
        yield from ()

    def event_to_child(self, child: layer.Layer | None, event: events.Event) -> layer.CommandGenerator[None]:
        if child is None:
            assert isinstance(event, _events.RequestHeaders)
            child = self.streams[event.stream_id] = self._open(event)  # type: ignore[assignment]
        return super().event_to_child(child, event)

    def get_connection(self, event: proto.GetHttpConnection, *, reuse: bool = True) -> layer.CommandGenerator[None]:
        # mitmproxy keeps dead connections, and answers every later request with the error of a failed one.
        in_use = {getattr(stream, "server", None) for stream in self.streams.values()} | {self.context.client}
        for server in [server for server in self.connections if server.error or server.timestamp_end]:
            if server not in in_use and server not in self.waiting_for_establishment:
                del self.connections[server]
        if self.context.client.alpn == b"h2" and (idle := self._idle_http1(event, in_use)):
            stream = self.command_sources.pop(event)
            yield from self.event_to_child(stream, proto.GetHttpConnectionCompleted(event, (idle, None)))
            return
        for command in super().get_connection(event, reuse=reuse):
            if self.context.client.alpn == b"h2" and not self.context.client.tls:
                for server in self.waiting_for_establishment:
                    server.alpn = b"h2"  # with no TLS there is nothing to negotiate with
            yield command

    def _idle_http1(self, wanted: proto.GetHttpConnection, in_use: Container[object]) -> Connection | None:
        """For an HTTP/2 client, mitmproxy would open another."""
        for server, outermost in self.connections.items():
            if server.connected and server not in in_use and server not in self.waiting_for_establishment:
                end = outermost.context.layers[-1]
                if isinstance(end, Http1Buffers) and end.only_stream is None and wanted.connection_spec_matches(server):
                    return server
        return None

    def _open(self, head: _events.RequestHeaders) -> Stream:
        request, setup = head.request, self._setup
        self.has_had_request = True
        caller = self._caller or caller_of(self.context, request)
        proxy = Target(*self.context.client.sockname[:2], tls=False)
        target = self._target or (
            Target(in_ascii(request.host), request.port, request.scheme == "https") if request.host else proxy
        )
        direct, proxied = target == proxy, bool(self._target or (request.host and not request.is_http2))
        addon, upstream = setup.addon, setup.upstream
        if not _is_valid(request) or not self.context.client.connected:
            addon = _Refusal(400, "Bad Request")
            setup.on_garbled()
        elif not (direct or self._target or setup.admits(caller)):
            addon = _Refusal(407, "Proxy Authentication Required", (CHALLENGE,))
        elif setup.is_full and not direct:
            addon = _Refusal(503, NO_ROOM)
        elif not (self._target or target.tls) and (ip := setup.own_server(target)):
            addon, upstream = own.PassOn(), own.way_to(ip)
        headers = request_headers(request, target)
        path = quote_from_bytes(request.data.path, safe=string.punctuation.replace("#", ""))
        asked = Request(request.method, target.url(path if path.startswith("/") else f"/{path}"), headers)
        return Stream(
            self.context, head, request=asked, target=target, caller=caller, direct=direct, proxied=proxied,
            addon=addon, upstream=upstream, pressure=self._pressure,
        )  # fmt: skip


def _is_valid(request: http.Request) -> bool:
    try:
        validate_headers(request)
    except ValueError:
        return False
    return request.method != "CONNECT" and request.scheme in ("", "http", "https")
