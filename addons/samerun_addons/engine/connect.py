"""The first layer of a connection: answers a CONNECT, and puts TLS and HTTP behind it.

It opens no connection, but for a tunnel to the agent's own server, whose bytes pass untouched.
"""

from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import tcp, tls

from samerun_addons.engine import own
from samerun_addons.engine.heads import Target
from samerun_addons.engine.http import CHALLENGE, NO_ROOM, Http, Setup, caller_of
from samerun_addons.engine.pressure import Pressure
from samerun_addons.exchange import Caller
from samerun_cassettes.hosts import in_ascii

_LONGEST_HEAD = 64 * 1024
_TLS_HANDSHAKE = 0x16
_HTTP2 = b"PRI * HT"
_CONNECT = b"CONNECT "


class ConnectLayer(layer.Layer):
    def __init__(self, context: Context, setup: Setup, pressure: Pressure | None = None) -> None:
        """In mitmdump, which has the sockets, there is no `pressure`."""
        super().__init__(context)
        self._setup, self.pressure = setup, pressure
        self._seen = b""
        self._target = setup.origin
        self._caller: Caller | None = None
        if setup.tunnel:
            self._target, self._caller = setup.tunnel, Caller(context.client.peername[0])
            context.server.address = (setup.tunnel.host, setup.tunnel.port)
        self._inner: layer.Layer | None = None
        self._broken = False
        self.http: Http | None = None

    @property
    def has_asked(self) -> bool:
        """Whether the client has been given a tunnel, or has finished the head of a request."""
        return self._caller is not None or bool(self.http and self.http.has_had_request)

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._broken:
            return
        try:
            yield from self._inner.handle_event(event) if self._inner else self._handle_event(event)
        except Exception as error:  # mitmproxy would log it, and leave the client hanging
            self._broken = True
            self._setup.addon.fault(error)
            yield commands.CloseConnection(self.context.client)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.context.client)
        elif isinstance(event, events.DataReceived):
            self._seen = (self._seen + event.data).lstrip(b"\r\n")
            if self._target is None and self._seen.startswith(_CONNECT):
                yield from self._connect()
            elif len(self._seen) >= len(_CONNECT):
                yield from self._enter()

    def _connect(self) -> layer.CommandGenerator[None]:
        head, blank, rest = self._seen.partition(b"\r\n\r\n")
        if not blank:
            if len(head) > _LONGEST_HEAD:
                yield from self._refuse("431 Request Header Fields Too Large")
            return
        try:
            request = http1.read_request_head(head.split(b"\r\n"))
        except ValueError:
            yield from self._refuse("400 Bad Request")
            return
        self._caller = caller_of(self.context, request)
        if not self._setup.admits(self._caller):
            yield from self._refuse("407 Proxy Authentication Required\r\n" + ": ".join(CHALLENGE))
            return
        if self._setup.is_full:
            yield from self._refuse(f"503 {NO_ROOM}")
            return
        self._target, self._seen = Target(in_ascii(request.host), request.port, tls=False), b""
        self.context.server.address = (self._target.host, request.port)
        yield commands.SendData(self.context.client, b"HTTP/1.1 200 Connection established\r\n\r\n")
        if ip := self._setup.own_server(self._target):
            self.context.server.address = (own.MARK + ip, request.port)
            self._inner = tcp.TCPLayer(self.context, ignore=True)
            if self.pressure:
                self.pressure.is_tunnel = True
            yield from self._inner.handle_event(events.Start())
            if rest:
                yield from self._inner.handle_event(events.DataReceived(self.context.client, rest))
            return
        yield from self._handle_event(events.DataReceived(self.context.client, rest))

    def _enter(self) -> layer.CommandGenerator[None]:
        target, seen = self._target, self._seen
        if target and self._caller and seen[0] == _TLS_HANDSHAKE:
            self._inner = secure = tls.ClientTLSLayer(self.context)
            secure.child_layer = self.http = Http(
                self.context, self._setup, target._replace(tls=True), self._caller, self.pressure
            )
        elif seen[:3].isalpha():
            if seen.startswith(_HTTP2):
                self.context.client.alpn = b"h2"
            self._inner = self.http = Http(self.context, self._setup, target, self._caller, self.pressure)
        else:
            yield from self._refuse("400 Bad Request")
            return
        self._seen = b""
        yield from self._inner.handle_event(events.Start())
        yield from self._inner.handle_event(events.DataReceived(self.context.client, seen))

    def _refuse(self, status: str) -> layer.CommandGenerator[None]:
        self._broken = True
        if not status.startswith(("407", "503")):
            self._setup.on_garbled()
        answer = f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
        yield commands.SendData(self.context.client, answer.encode())
        yield commands.CloseConnection(self.context.client)
