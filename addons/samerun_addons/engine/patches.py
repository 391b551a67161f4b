"""Every change that samerun makes to mitmproxy. Each checks its target first, since a patch that misses is silent.

| When | Function | Holds for |
|---|---|---|
| Before mitmproxy is imported | `leave_out_unused` | samerun's own commands |
| As `http` is imported | `mend_protocols` | the embedded engine and mitmdump |
| As `server` is imported | `tune_embedded` | the embedded engine |

The first must not load mitmproxy, and every command imports this file, so each function imports what it patches.
"""

import re
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from samerun_cassettes.errors import SamerunError

if TYPE_CHECKING:
    from mitmproxy.connection import Connection

_HTTP = "mitmproxy.proxy.layers.http"
# mitmproxy names their classes in annotations, in `isinstance`, and on the way to QUIC, which `connect` never takes.
_UNUSED = ("mitmproxy.options", "mitmproxy.proxy.layers.dns", f"{_HTTP}._http3", "mitmproxy.proxy.layers.quic")
_REFUSED_STREAM = 7

retiring: "WeakSet[Connection]" = WeakSet()  # connections whose service takes no new request on them


def _misfit(target: str) -> SamerunError:
    from mitmproxy.version import VERSION

    return SamerunError(
        f"samerun cannot run on mitmproxy {VERSION}: it changes {target}, which is not there. "
        "Install samerun again, so that it gets the versions that it asks for"
    )


def _require(module: str, *paths: str) -> None:
    """Each path, such as `Class.name`, must be in the module. An attribute that `__init__` names counts."""
    for path in paths:
        *owners, name = path.split(".")
        try:
            owner: Any = import_module(module)
            for part in owners:
                owner = getattr(owner, part)
            if hasattr(owner, name) or name in owner.__init__.__code__.co_names:
                continue
        except (ImportError, AttributeError):
            pass
        raise _misfit(f"{module}.{path}")


class _Absent:
    """Every class of a module that was left out."""

    def __init__(self, *arguments: object) -> None:
        raise NotImplementedError("samerun does not load this part of mitmproxy")


class _LeftOut(ModuleType):
    def __getattr__(self, name: str) -> type:
        if not name[0].isupper():
            raise AttributeError(name)
        return _Absent


def leave_out_unused() -> None:
    """Saves a third of mitmproxy's import. It holds for every importer, so it is only for a process of samerun's own.

    Its targets cannot be seen until mitmproxy is loaded, so `tune_embedded` checks them.
    """
    for name in _UNUSED:
        sys.modules.setdefault(name, _LeftOut(name))


def mend_protocols() -> None:
    """Takes what real clients and services send, and mitmproxy does not."""
    _require(_HTTP, "HttpLayer.make_stream", "HttpLayer.event_to_child", "HttpLayer.get_connection")  # see `http`
    _require(_HTTP, "GetHttpConnection.connection_spec_matches")  # see `route`
    _take_any_path()
    _take_any_name()
    _take_hints_and_trailers()
    _outlive_goaway()
    _bound_buffers()


def _take_any_path() -> None:
    """curl sends a path such as /é as it was typed. mitmproxy takes that inside a tunnel, but not in a whole URL."""
    _require("mitmproxy.net.http.http1", "read_request_head")
    import string
    from urllib.parse import quote_from_bytes

    from mitmproxy import http
    from mitmproxy.net.http import http1

    absolute = re.compile(rb"(\S+ https?://[^/\s]+)(/\S*)( .*)")
    read = http1.read_request_head

    def read_request_head(lines: list[bytes]) -> http.Request:
        if lines[0].isascii() or not (line := absolute.fullmatch(lines[0])):
            return read(lines)
        start, path, end = line.groups()
        request = read([start + quote_from_bytes(path, safe=string.punctuation).encode() + end, *lines[1:]])
        request.data.path = path
        return request

    http1.read_request_head = read_request_head


def _take_any_name() -> None:
    """mitmproxy decodes `xn--` names by rules of 2003, which refuse today's `straße`. Here they stay as they came."""
    _require("mitmproxy.net.http.url", "parse_authority", "is_valid_host")
    _require("mitmproxy.net.check", "is_valid_host")
    from mitmproxy.net import check as checks
    from mitmproxy.net.http import url

    parse: Any = url.parse_authority
    is_valid: Any = checks.is_valid_host

    def is_valid_host(host: str | bytes) -> bool:
        name = host.encode(errors="replace") if isinstance(host, str) and host.isascii() else host
        return bool(is_valid(re.sub(rb"(?i)xn--", b"xnxx", name) if isinstance(name, bytes) else name))

    def parse_authority(authority: str | bytes, check: bool) -> Any:
        return parse(authority.decode() if isinstance(authority, bytes) and authority.isascii() else authority, check)

    checks.is_valid_host = url.is_valid_host = is_valid_host  # type: ignore[attr-defined]
    url.parse_authority = parse_authority


def _take_hints_and_trailers() -> None:
    """Over HTTP/1, mitmproxy takes a 103 for the answer, and raises on trailers.

    Here a request's trailers are passed on. An answer's are left out, and so is a 103.
    """
    _require(_HTTP, "Http1Server.read_body", "Http1Client.send")
    _require(_HTTP, "Http1Client.read_headers", "Http1Client.read_body")
    _require(f"{_HTTP}._http1", "Http1Connection.buf", "ChunkedReader.read_eof", "ReceiveBuffer._data")
    import h11
    from mitmproxy import http
    from mitmproxy.proxy import commands, events, layer
    from mitmproxy.proxy.layers import http as proto
    from mitmproxy.proxy.layers.http import _base, _events, _http1

    interim = re.compile(rb"HTTP/1\.1 1(?!01)\d\d.*?\r\n\r\n", re.DOTALL)

    class WithoutTrailers:
        def __init__(self, reader: Any) -> None:
            self._reader, self.read_eof = reader, reader.read_eof
            self.trailers: list[tuple[bytes, bytes]] = []

        def __call__(self, buffer: Any) -> Any:
            event = self._reader(buffer)
            if not isinstance(event, h11.EndOfMessage):
                return event
            self.trailers = event.headers.raw_items()
            return h11.EndOfMessage()

    class Http1Server(_http1.Http1Server):
        def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
            if isinstance(self.body_reader, _http1.ChunkedReader):  # type: ignore[attr-defined]
                self.body_reader = WithoutTrailers(self.body_reader)  # type: ignore[assignment]
            reader: object = self.body_reader
            return (
                self._with_trailers(event, reader) if isinstance(reader, WithoutTrailers) else super().read_body(event)
            )

        def _with_trailers(self, event: events.Event, reader: WithoutTrailers) -> layer.CommandGenerator[None]:
            for command in super().read_body(event):
                if reader.trailers:  # the command is then the request's end
                    trailers, reader.trailers = http.Headers(reader.trailers), []
                    yield _base.ReceiveHttp(_events.RequestTrailers(self.stream_id, trailers))
                yield command

    class Http1Client(_http1.Http1Client):
        _trailers = b""

        def send(self, event: _events.HttpEvent) -> layer.CommandGenerator[None]:
            if isinstance(event, _events.RequestTrailers):
                self._trailers = bytes(event.trailers)
                return
            is_end, trailers = isinstance(event, _events.RequestEndOfMessage), self._trailers
            self._trailers = b""
            for command in super().send(event):
                if is_end and isinstance(command, commands.SendData) and command.data == b"0\r\n\r\n":
                    command.data = b"0\r\n%s\r\n" % trailers
                yield command

        def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
            while bytes(self.buf._data[9:10]) == b"1" and (hint := interim.match(bytes(self.buf))):
                self.buf.maybe_extract_at_most(hint.end())
            yield from super().read_headers(event)

        def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
            if isinstance(self.body_reader, _http1.ChunkedReader):  # type: ignore[attr-defined]
                self.body_reader = WithoutTrailers(self.body_reader)  # type: ignore[assignment]
            # Run to its end first: the connection must be free again before a pipelined request can ask for it.
            yield from list(super().read_body(event))

    proto.Http1Server, proto.Http1Client = Http1Server, Http1Client  # type: ignore[attr-defined]


def _outlive_goaway() -> None:
    """Load balancers retire an HTTP/2 connection every so many requests or minutes.

    mitmproxy takes any GOAWAY for the end, and fails the calls in flight. Here they finish, and new ones go elsewhere.
    """
    _require(_HTTP, "Http2Client")
    _require(f"{_HTTP}._http2", "Http2Connection.h2_conn", "Http2Connection.streams")
    _require("h2.connection", "H2Connection._frame_dispatch_table")
    from hyperframe.frame import GoAwayFrame, RstStreamFrame
    from mitmproxy.proxy.context import Context
    from mitmproxy.proxy.layers import http as proto
    from mitmproxy.proxy.layers.http import _http2

    class Http2Client(_http2.Http2Client):
        def __init__(self, context: Context) -> None:
            super().__init__(context)
            self._receivers: dict[type, Any] = self.h2_conn._frame_dispatch_table
            self._end = self._receivers[GoAwayFrame]
            self._receivers[GoAwayFrame] = self._retire

        def _retire(self, frame: GoAwayFrame) -> Any:
            if frame.error_code:
                return self._end(frame)
            retiring.add(self.conn)
            never_answered = [number for number in self.streams if number > frame.last_stream_id]
            events = []
            for number in never_answered:
                events += self._receivers[RstStreamFrame](RstStreamFrame(number, _REFUSED_STREAM))[1]
            return [], events

    proto.Http2Client = Http2Client  # type: ignore[attr-defined]


def _bound_buffers() -> None:
    """mitmproxy takes a head of any length, and over HTTP/2 all that a peer can send. See `buffers`."""
    _require(_HTTP, "Http1Server", "Http1Client", "Http2Server", "Http2Client")
    _require(f"{_HTTP}._http1", "Http1Connection.stream_id", "Http1Connection.state", "Http1Connection.done")
    _require(f"{_HTTP}._http2", "Http2Client.our_stream_id", "Http2Client.their_stream_id", "Http2Client.stream_queue")
    _require(
        f"{_HTTP}._http_h2", "BufferedH2Connection.stream_buffers", "BufferedH2Connection.acknowledge_received_data"
    )
    from mitmproxy.proxy.layers import http as proto

    from samerun_addons.engine.buffers import Http1Buffers, Http2Buffers

    for bounds, names in (Http1Buffers, ("Http1Server", "Http1Client")), (Http2Buffers, ("Http2Server", "Http2Client")):
        for name in names:
            setattr(proto, name, type(name, (bounds, getattr(proto, name)), {}))


def tune_embedded() -> None:
    """Silences mitmproxy and speeds it up. Also checks what `leave_out_unused` changes."""
    import logging
    from importlib.machinery import PathFinder

    from mitmproxy import http

    for name in _UNUSED:
        if not PathFinder.find_spec(name, import_module(name.rpartition(".")[0]).__path__):
            raise _misfit(name)

    logging.getLogger("mitmproxy").addHandler(logging.NullHandler())  # its messages quote traffic
    logging.getLogger("mitmproxy").propagate = False
    if __debug__:  # mitmproxy then checks the type of every field of every message, which is slow
        _require("mitmproxy.http", "MessageData.__post_init__")
        http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]
    _find_headers_quickly()
    _know_connections_by_identity()
    _keep_http1_for_http2()


def _know_connections_by_identity() -> None:
    """A connection is a key on every event's way. mitmproxy compares ids, for copies that the engine never makes."""
    _require("mitmproxy.connection", "Connection.__hash__")
    from mitmproxy import connection

    base: Any = connection.Connection
    base.__hash__, base.__eq__ = object.__hash__, object.__eq__


def _keep_http1_for_http2() -> None:
    """For an HTTP/2 client, mitmproxy hangs up on an HTTP/1 service after each call. `http` uses the connection again.

    Not so in mitmdump, where a sixth connection to a service waits for one of the five to close.
    """
    _require(_HTTP, "Http1Client.mark_done")
    from copy import copy

    from mitmproxy.proxy import layer
    from mitmproxy.proxy.layers import http as proto

    base: Any = proto.Http1Client  # type: ignore[attr-defined]

    class Http1Client(base):  # type: ignore[misc]
        request: Any

        def mark_done(self, **which: bool) -> layer.CommandGenerator[None]:
            if self.request.is_http2 and getattr(self.context.layers[0], "pressure", None):
                self.request = copy(self.request)
                self.request.data = copy(self.request.data)
                self.request.http_version = "HTTP/1.1"  # as it was sent
            return super().mark_done(**which)  # type: ignore[no-any-return]

    proto.Http1Client = Http1Client  # type: ignore[attr-defined]


def _find_headers_quickly() -> None:
    """mitmproxy looks for a dozen headers in each call, with a function call for each field and an exception a miss."""
    _require("mitmproxy.http", "Headers.get_all", "Headers.get", "Headers.__contains__")
    from mitmproxy import http

    def get_all(self: http.Headers, name: str | bytes) -> list[str]:
        wanted = (name.encode("utf-8", "surrogateescape") if isinstance(name, str) else name).lower()
        return [value.decode("utf-8", "surrogateescape") for key, value in self.fields if key.lower() == wanted]

    def get(self: http.Headers, key: str | bytes, default: Any = None) -> Any:
        values = get_all(self, key)
        return ", ".join(values) if values else default

    def make(self: http.Headers, fields: Any = (), **more: Any) -> None:
        if more:
            check_and_make(self, fields, **more)
        else:
            self.fields = tuple([(name, value) for name, value in fields])

    headers: Any = http.Headers
    check_and_make, headers.__init__ = headers.__init__, make
    headers.get_all, headers.get, headers.__contains__ = get_all, get, lambda self, key: bool(get_all(self, key))
