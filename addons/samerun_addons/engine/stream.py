"""One request as a mitmproxy layer, in place of mitmproxy's own stream, which goes upstream when a hook fails.

The layer never pauses. What an addon asks for is queued as commands, and the queue is drained at the end of the event
being handled; if none is, a pending `SamerunWaitHook` is completed to make one.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as proto
from mitmproxy.proxy.layers.http import _events

from samerun_addons import refusals
from samerun_addons.engine.heads import Target, fields_of, headers_of, phrase_of
from samerun_addons.engine.http2 import GetConnection
from samerun_addons.exchange import Addon, Caller, Watcher
from samerun_addons.messages import grpc_status, is_grpc
from samerun_addons.upstream import Upstream
from samerun_cassettes.model import Headers, Request, header

# mitmproxy 12 names the ways to end a stream; 11 has numbers for them.
_KILL: Any = _events.ErrorCode.KILL if hasattr(_events, "ErrorCode") else 444
_CANCEL: Any = _events.ErrorCode.CANCEL if hasattr(_events, "ErrorCode") else 499
_UNAVAILABLE = 14

_FROM_SERVICE = (
    _events.ResponseHeaders,
    _events.ResponseData,
    _events.ResponseTrailers,
    _events.ResponseEndOfMessage,
    _events.ResponseProtocolError,
)
_FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection", b"expect")


@dataclass
class SamerunWaitHook(commands.StartHook):  # type: ignore[no-untyped-call]
    """Is completed when the future is. It also keeps mitmproxy's idle timeout off a held connection."""

    future: "asyncio.Future[None]"


class Stream(layer.Layer):
    """Implements `Exchange`."""

    def __init__(
        self,
        context: Context,
        head: _events.RequestHeaders,
        *,
        request: Request,
        target: Target,
        caller: Caller,
        direct: bool,
        proxied: bool,
        addon: Addon,
        upstream: Upstream,
    ) -> None:
        self.context, self.request, self.caller = context, request, caller
        self.direct, self.proxied = direct, proxied
        self.answered = False
        self.server: Connection | None = None
        self._id, self._head, self._target = head.stream_id, head, target
        self._addon, self._upstream = addon, upstream
        self._watchers: list[Watcher] = []
        self._out: deque[commands.Command] = deque()
        self._held: list[Any] | None = []  # the request's events, until they have somewhere to go or never will
        self._wait: asyncio.Future[None] | None = None
        self._trailers: Headers = ()
        self._added: Headers = ()
        self._failure: str | None = None
        self._forwarded = self._asked = self._finished = self._upgraded = self._closed = False
        self._in_handshake = False
        self._spacing: Callable[[], float] | None = None
        self._owed: float = math.inf  # bytes of a live answer whose length is known
        self._ending: list[events.Event] = []  # the last events of a live answer, while they wait their turn

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        raise NotImplementedError  # handle_event is replaced whole

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if not (self._closed or (self._spacing and self._holds_back(event, self._spacing))):
            self._take(event)
        while self._out:
            yield self._out.popleft()
        if not (self._closed or self._forwarded or self._wait) and (self._asked or self._head.request.is_http2):
            self._wait = asyncio.get_running_loop().create_future()
            yield self._without_pausing(SamerunWaitHook(self._wait))

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)

    def space_end(self, delay: Callable[[], float]) -> None:
        self._spacing = delay

    def forward(self, *, headers: Headers | None = None, body: bytes | None = None) -> None:
        if self._closed or self._forwarded or self._held is None:
            return
        request, (host, port, tls) = self._head.request, self._target
        fields = request.headers.fields if headers in (None, self.request.headers) else fields_of(headers or ()).fields
        request.headers.fields = tuple([pair for pair in fields if pair[0].lower() not in _FOR_THE_PROXY])
        if body is not None:
            request.headers.pop("transfer-encoding", None)
            request.headers["content-length"] = str(len(body))
            self._held = [_events.RequestData(self._id, body), _events.RequestEndOfMessage(self._id)]
        if not request.is_http2:
            request.data.authority = b""
        hop, via = self._upstream.hop(host, port, tls), None
        if hop and (tls or request.is_http2 or "upgrade" in request.headers):
            via = (hop.scheme, hop.address)
        elif hop:  # many proxies refuse to CONNECT to a plain port
            in_ascii = Target(host.encode("idna").decode(), port, tls)
            request.data.scheme, _, request.data.authority = in_ascii.url("").encode().partition(b"://")
            if hop.authorization:
                request.headers["proxy-authorization"] = hop.authorization
            (host, port), tls = hop.address, hop.scheme == "https"
        self._queue(self._without_pausing(GetConnection((host, port), tls, via)))  # type: ignore[arg-type]
        self._forwarded = True  # last, so that a fault above is a 599 and not a wait for nothing

    def set_answer_header(self, name: str, value: str) -> None:
        self._added += ((name, value),)

    def respond(self, status: int, reason: str, headers: Headers, *, empty: bool = False) -> None:
        fields, request = fields_of(headers), self._head.request
        has_body = status not in (101, 204, 304) and request.method != "HEAD"
        if has_body and request.http_version == "HTTP/1.1" and "content-length" not in fields:
            fields["content-length" if empty else "transfer-encoding"] = "0" if empty else "chunked"
        phrase = phrase_of(status, reason)
        self._held = None
        self._send_head(http.Response(b"HTTP/1.1", status, phrase, fields, None, None, time.time(), None), empty)

    def send(self, data: bytes) -> None:
        if data and not (self._closed or self._finished):
            self._tell("response_data", data)
            self._to_agent(_events.ResponseData(self._id, data))

    def finish(self, trailers: Headers = ()) -> None:
        if self._closed or self._finished:
            return
        self._finished = True
        self._tell("response_end", trailers)
        if self._upgraded:
            self._to_agent(_events.ResponseProtocolError(self._id, "closed", _KILL))
            self._abandon_service()
        else:
            if trailers and self._head.request.is_http2:
                lowered = tuple([(name.lower(), value) for name, value in trailers])
                self._to_agent(_events.ResponseTrailers(self._id, fields_of(lowered)))
            self._to_agent(_events.ResponseEndOfMessage(self._id))
        if self._asked:
            self._close()

    def drop(self, error: str = "") -> None:
        if not self._closed:
            self._tell("dropped", error)
            was_reset = "stream reset" in error and "REFUSED_STREAM" not in error
            if self._head.request.is_http2 and is_grpc(self.request) and not was_reset:
                # gRPC takes a reset stream for INTERNAL, but a lost connection for UNAVAILABLE, which it may retry.
                self._watchers = []
                status = grpc_status(_UNAVAILABLE, error)
                if not self.answered:  # with no head before it, the status leaves the call open to a retry
                    self.respond(200, "", (("content-type", "application/grpc"), *status), empty=True)
                    status = ()
                self.finish(status)
            else:
                self._to_agent(_events.ResponseProtocolError(self._id, error, _KILL))
            self._close()

    def _holds_back(self, event: events.Event, delay: Callable[[], float]) -> bool:
        """Whether the event is part of the end of a live answer, which is then taken when its turn has come."""
        if not isinstance(event, events.Wakeup):
            if not (isinstance(event, _FROM_SERVICE) and (self._ending or self._is_last(event))):
                return False
            self._ending.append(event)
            if len(self._ending) > 1:
                return True
            self.server = None  # its connection may go to another request meanwhile
        if wait := delay():
            self._queue(commands.RequestWakeup(wait))
        else:
            self._spacing = None
            for held in self._ending:
                self._take(held)
        return True

    def _is_last(self, event: events.Event) -> bool:
        """Whether the agent, given this event, would know that the answer is over."""
        if isinstance(event, _events.ResponseHeaders):
            length = event.response.headers.get("content-length", "")
            self._owed = 0 if event.end_stream else int(length) if length.isdecimal() else math.inf
            if event.response.status_code == 101:
                self._spacing = None
        elif isinstance(event, _events.ResponseData):
            self._owed -= len(event.data)
        is_over = self._owed <= 0 or isinstance(event, _events.ResponseEndOfMessage | _events.ResponseProtocolError)
        return is_over and self._asked and self._spacing is not None

    def _take(self, event: events.Event) -> None:
        if isinstance(event, _events.ResponseData):
            self.send(event.data)
        elif isinstance(event, _events.RequestData):
            self._to_service(event)
            self._tell("request_data", event.data)
        elif isinstance(event, _events.RequestHeaders):
            self._open()
        elif isinstance(event, _events.RequestEndOfMessage) and not self._asked:
            self._request_ended(event)
        elif isinstance(event, _events.ResponseHeaders):
            self._in_handshake = event.response.status_code == 101
            self._send_head(event.response, event.end_stream)
        elif isinstance(event, _events.ResponseEndOfMessage):
            # HTTP/1 ends a 101 twice: once after its head, and again when the connection closes.
            if not self._in_handshake:
                self.finish(self._trailers)
            self._in_handshake = False
        elif isinstance(event, proto.GetHttpConnectionCompleted):
            self._connected(*event.reply)
        elif isinstance(event, _events.RequestProtocolError | _events.RequestEndOfMessage):
            self._tell("left")
            self._abandon_service()
            self._to_agent(_events.ResponseProtocolError(self._id, "left", _KILL))
            self._close()
        elif isinstance(event, _events.ResponseProtocolError):
            self._fail(event.message)
        elif isinstance(event, _events.ResponseTrailers):
            self._trailers = headers_of(event.trailers)
        elif isinstance(event, _events.RequestTrailers):
            self._to_service(event)

    def _open(self) -> None:
        if header(self.request.headers, "expect").lower() == "100-continue":
            go_on = http.Response(b"HTTP/1.1", 100, b"Continue", http.Headers(), None, None, time.time(), None)
            self._to_agent(_events.ResponseHeaders(self._id, go_on))
        try:
            self._addon.open(self)
        except Exception as error:
            self._addon.fault(error)
            if not self._forwarded:
                refusals.fault(self, error)

    def _request_ended(self, event: _events.RequestEndOfMessage) -> None:
        self._to_service(event)
        self._asked = True
        self._tell("request_end")
        if self._finished:
            self._close()
        elif self._failure is not None:
            self.drop(self._failure)

    def _connected(self, server: Connection | None, error: str | None) -> None:
        if server is None:
            self._fail(error or "cannot connect")
            return
        request, held = self._head.request, self._held or []
        if (
            request.is_http2
            and server.alpn != b"h2"
            and not (self._head.end_stream or "content-length" in request.headers)
        ):
            request.headers["transfer-encoding"] = "chunked"
        self.server, self._held = server, None
        for event in (_events.RequestHeaders(self._id, request, self._head.end_stream), *held):
            self._to_service(event)

    def _fail(self, error: str) -> None:
        self.server, self._held, self._failure = None, None, error
        # The drop waits for the rest of the request, so that it is recorded whole. gRPC's may wait for the answer.
        is_duplex = "grpc" in header(self.request.headers, "content-type")
        if not self._finished and (self._asked or self.answered or is_duplex):
            self.drop(error)

    def _send_head(self, response: http.Response, empty: bool) -> None:
        if self._closed or self.answered:
            return
        self.answered = True
        self._tell("response_head", response.status_code, response.reason, headers_of(response.headers))
        for name, value in fields_of(self._added).fields if self._added else ():
            response.headers[name] = value
        self._to_agent(_events.ResponseHeaders(self._id, response, empty))
        if response.status_code == 101:
            self._upgraded = True
            self._to_agent(_events.ResponseEndOfMessage(self._id))

    def _tell(self, what: str, *details: object) -> None:
        for watcher in tuple(self._watchers):
            try:
                getattr(watcher, what)(*details)
            except Exception as error:
                self._watchers = [other for other in self._watchers if other is not watcher]
                watcher.crashed(error)

    def _to_agent(self, event: _events.HttpEvent) -> None:
        self._queue(proto.SendHttp(event, self.context.client))

    def _to_service(self, event: _events.HttpEvent) -> None:
        if self.server is None:
            if self._held is not None:
                self._held.append(event)
        elif self.server.alpn == b"h2" or not isinstance(event, _events.RequestTrailers):
            self._queue(proto.SendHttp(event, self.server))

    def _abandon_service(self) -> None:
        self._to_service(_events.RequestProtocolError(self._id, "left", _CANCEL))

    def _without_pausing(self, command: commands.Command) -> commands.Command:
        command.blocking = self  # so that the reply is routed here, and no layer above waits for it
        return command

    def _queue(self, command: commands.Command) -> None:
        self._out.append(command)
        if self._wait:
            if not self._wait.done():
                self._wait.set_result(None)
            self._wait = None

    def _close(self) -> None:
        if not self._closed:
            self._closed = True
            self._watchers, self._held = [], None
            self._queue(proto.DropStream(self._id))
