"""One request as a mitmproxy layer, in place of mitmproxy's own stream, which goes upstream when a hook fails.

The layer never pauses. What an addon asks for is queued as commands, and the queue is drained at the end of the event
being handled; if none is, a pending `SamerunWaitHook` is completed to make one. Only a long answer of the addon's own
stays in the queue: it goes out in bursts, as fast as the agent takes them.

A stream has three states, which move on their own: an answer may begin, or even end, while the request still arrives.

| `_stage` | Means | Goes on to |
|---|---|---|
| asking | The request is arriving | asked, at its end; closed, if the agent leaves or is dropped |
| asked | The request is whole | closed, when the answer is finished, or the agent leaves or is dropped |
| closed | mitmproxy has been told to forget the stream. Nothing more is sent, and no watcher is told | |

| `_source` | Means | Goes on to |
|---|---|---|
| undecided | The request's events are held, in case it is forwarded | service, by `forward`; addon, by `respond` |
| service | They are held until there is a connection, and then relayed. Its events wake the stream | |
| addon | They are thrown away once the watchers have heard them. `forward` does nothing | |

| `_answer` | Means | Goes on to |
|---|---|---|
| open | Its head or more of its body may come | handshake or upgraded, by a 101; finished, by `finish` |
| handshake | A service's 101 has passed. HTTP/1 ends it twice, and the first end is only the head's | upgraded |
| upgraded | Data is WebSocket frames, both ways, and the end is a closed connection | finished |
| finished | The agent has it all. The stream closes as soon as the request is whole too | |

If the service fails while the stage is asking, the drop waits in `_failure` for the rest of the request.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as proto
from mitmproxy.proxy.layers.http import _events

from samerun_addons import refusals
from samerun_addons.engine.ending import Ending
from samerun_addons.engine.heads import Target, fields_of, headers_of, phrase_of
from samerun_addons.engine.pressure import Pressure
from samerun_addons.engine.route import route
from samerun_addons.exchange import Addon, Caller, Watcher
from samerun_addons.upstream import Upstream
from samerun_cassettes.model import Headers, Request, has_body, header, is_upgrade
from samerun_cassettes.protocols import grpc

# mitmproxy 12 names the ways to end a stream; 11 has numbers for them.
_KILL: Any = _events.ErrorCode.KILL if hasattr(_events, "ErrorCode") else 444
_CANCEL: Any = _events.ErrorCode.CANCEL if hasattr(_events, "ErrorCode") else 499
_BURST = 1 << 20  # bytes


@dataclass
class SamerunWaitHook(commands.StartHook):  # type: ignore[no-untyped-call]
    """Is completed when the future is. It also keeps mitmdump's idle timeout off a held connection."""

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
        pressure: Pressure | None,
    ) -> None:
        self.context, self.request, self.caller = context, request, caller
        self.direct, self.proxied = direct, proxied
        self.answered = False
        self.server: Connection | None = None
        self._id, self.head, self.target = head.stream_id, head, target
        self._addon, self._upstream, self._pressure = addon, upstream, pressure
        self._watchers: list[Watcher] = []
        self._out: deque[commands.Command | None] = deque()  # None ends a burst
        self._burst = 0  # bytes of the addon's own that have been queued since one ended
        self._room: asyncio.Future[None] | None = None  # what the next burst waits for
        self._held_bytes = 0
        self._held: list[Any] | None = []  # the request's events, until they have somewhere to go or never will
        self._wait: asyncio.Future[None] | None = None
        self._trailers: Headers = ()
        self._added: Headers = ()
        self._asked_at = 0.0
        self._failure: str | None = None
        self._ending: Ending | None = None
        self._stage: Literal["asking", "asked", "closed"] = "asking"
        self._source: Literal["undecided", "service", "addon"] = "undecided"
        self._answer: Literal["open", "handshake", "upgraded", "finished"] = "open"

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        raise NotImplementedError  # handle_event is replaced whole

    def handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._stage != "closed" and not (self._ending and self._holds_back(event, self._ending)):
            self._take(event)
        if self._room and self._room.done():
            self._room = None
        while self._out and not self._room:
            if command := self._out.popleft():
                yield command
            elif self._pressure:
                self._room = self._pressure.room(self._id)
                yield self._without_pausing(SamerunWaitHook(self._room))
        if self._stage == "closed" or self._source == "service" or self._wait:
            return
        if self._stage == "asked" or self.head.request.is_http2:  # the addon may speak next, with no event to wake us
            self._wait = asyncio.get_running_loop().create_future()
            yield self._without_pausing(SamerunWaitHook(self._wait))

    @property
    def owed_since(self) -> float | None:
        """When the request was whole, if it is HTTP/1 and more of a plain answer may come."""
        is_owed = self._out or (self._stage == "asked" and self._answer == "open")
        return self._asked_at if is_owed and not self.head.request.is_http2 else None

    @property
    def waiting_for_service(self) -> int:
        """Bytes of a forwarded request that wait for a connection."""
        return self._held_bytes if self._source == "service" and self._held else 0

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)

    def space_end(self, delay: Callable[[], float]) -> None:
        self._ending = Ending(delay)

    def forward(self, *, headers: Headers | None = None, body: bytes | None = None) -> None:
        if self._stage == "closed" or self._source != "undecided":
            return
        request = self.head.request
        if headers is not None and headers != self.request.headers:
            request.headers.fields = fields_of(headers).fields
        if body is not None:
            request.headers.pop("transfer-encoding", None)
            request.headers["content-length"] = str(len(body))
            self._held = [_events.RequestData(self._id, body), _events.RequestEndOfMessage(self._id)]
        self._queue(self._without_pausing(route(request, self.target, self._upstream)))
        self._source = "service"  # last, so that a fault above is a 599 and not a wait for nothing

    def set_answer_header(self, name: str, value: str) -> None:
        self._added += ((name, value),)

    def respond(self, status: int, reason: str, headers: Headers, *, empty: bool = False) -> None:
        fields, request = fields_of(headers), self.head.request
        if has_body(request.method, status) and request.http_version == "HTTP/1.1" and "content-length" not in fields:
            if empty:
                fields["content-length"] = "0"
            else:
                fields["transfer-encoding"] = "chunked"
        phrase = phrase_of(status, reason)
        if self._source == "undecided":
            self._source = "addon"
        self._held = None
        self._send_head(http.Response(b"HTTP/1.1", status, phrase, fields, None, None, time.time(), None), empty)

    def send(self, data: bytes) -> None:
        if data and self._stage != "closed" and self._answer != "finished":
            self._tell(lambda watcher: watcher.response_data(data))
            if self._source == "service":
                self._to_agent(_events.ResponseData(self._id, data))
            else:
                self._send_in_bursts(data)

    def finish(self, trailers: Headers = ()) -> None:
        if self._stage == "closed" or self._answer == "finished":
            return
        was_upgraded, self._answer = self._answer != "open", "finished"
        self._tell(lambda watcher: watcher.response_end(trailers))
        if was_upgraded:
            self._to_agent(_events.ResponseProtocolError(self._id, "closed", _KILL))
            self._abandon_service()
        else:
            if trailers and self.head.request.is_http2:
                lowered = tuple([(name.lower(), value) for name, value in trailers])
                self._to_agent(_events.ResponseTrailers(self._id, fields_of(lowered)))
            self._to_agent(_events.ResponseEndOfMessage(self._id))
        if self._stage == "asked":
            self._close()

    def drop(self, error: str = "") -> None:
        if self._stage != "closed":
            self._tell(lambda watcher: watcher.dropped(error))
            was_reset = "stream reset" in error and "REFUSED_STREAM" not in error
            if self.head.request.is_http2 and self.request.protocol == "grpc" and not was_reset:
                # gRPC takes a reset stream for INTERNAL, but a lost connection for UNAVAILABLE, which it may retry.
                self._watchers = []
                status = grpc.status(grpc.UNAVAILABLE, error)
                if not self.answered:  # with no head before it, the status leaves the call open to a retry
                    self.respond(200, "", (grpc.CONTENT_TYPE, *status), empty=True)
                    status = ()
                self.finish(status)
            else:
                self._to_agent(_events.ResponseProtocolError(self._id, error, _KILL))
            self._close()

    def _holds_back(self, event: events.Event, ending: Ending) -> bool:
        """Whether the event is part of the end of a live answer, which is then taken when its turn has come."""
        if not isinstance(event, events.Wakeup):
            if not ending.holds(event, self._stage == "asked"):
                return False
            if len(ending.held) > 1:  # the first has asked for the wakeup
                return True
            self.server = None  # its connection may go to another request meanwhile
        if wait := ending.delay():
            self._queue(commands.RequestWakeup(wait))
        else:
            self._ending = None
            for held in ending.held:
                self._take(held)
        return True

    def _take(self, event: events.Event) -> None:
        if isinstance(event, _events.ResponseData):
            self.send(event.data)
        elif isinstance(event, _events.RequestData):
            self._held_bytes += len(event.data)
            self._to_service(event)
            self._tell(lambda watcher: watcher.request_data(event.data))
        elif isinstance(event, _events.RequestHeaders):
            self._open()
        elif isinstance(event, _events.RequestEndOfMessage) and self._stage == "asking":
            self._request_ended(event)
        elif isinstance(event, _events.ResponseHeaders):
            self._send_head(event.response, event.end_stream)
            if self._answer == "upgraded":
                self._answer, self._ending = "handshake", None
        elif isinstance(event, _events.ResponseEndOfMessage):
            if self._answer == "handshake":
                self._answer = "upgraded"
            else:
                self.finish(self._trailers)
        elif isinstance(event, proto.GetHttpConnectionCompleted):
            self._connected(*event.reply)
        elif isinstance(event, _events.RequestProtocolError | _events.RequestEndOfMessage):
            self._tell(lambda watcher: watcher.left())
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
            if self._source != "service":
                refusals.fault(self, error)

    def _request_ended(self, event: _events.RequestEndOfMessage) -> None:
        self._to_service(event)
        self._stage, self._asked_at = "asked", time.monotonic()
        self._tell(lambda watcher: watcher.request_end())
        if self._answer == "finished":
            self._close()
        elif self._failure is not None:
            self.drop(self._failure)

    def _connected(self, server: Connection | None, error: str | None) -> None:
        if server is None:
            self._fail(error or "cannot connect")
            return
        request, held = self.head.request, self._held or []
        if (
            request.is_http2
            and server.alpn != b"h2"
            and not (self.head.end_stream or "content-length" in request.headers)
        ):
            request.headers["transfer-encoding"] = "chunked"
        self.server, self._held = server, None
        for event in (_events.RequestHeaders(self._id, request, self.head.end_stream), *held):
            self._to_service(event)

    def _fail(self, error: str) -> None:
        self.server, self._held, self._failure = None, None, error
        # The drop waits for the rest of the request, so that it is recorded whole. gRPC's may wait for the answer.
        is_duplex = grpc.has_frames(header(self.request.headers, "content-type"))
        if self._answer != "finished" and (self._stage == "asked" or self.answered or is_duplex):
            self.drop(error)

    def _send_head(self, response: http.Response, empty: bool) -> None:
        if self._stage == "closed" or self.answered:
            return
        self.answered = True
        headers = headers_of(response.headers)
        self._tell(lambda watcher: watcher.response_head(response.status_code, response.reason, headers))
        for name, value in fields_of(self._added).fields if self._added else ():
            response.headers[name] = value
        self._to_agent(_events.ResponseHeaders(self._id, response, empty))
        if is_upgrade(response.status_code):
            self._answer = "upgraded"
            self._to_agent(_events.ResponseEndOfMessage(self._id))

    def _tell(self, news: Callable[[Watcher], None]) -> None:
        for watcher in tuple(self._watchers):
            try:
                news(watcher)
            except Exception as error:
                self._watchers = [other for other in self._watchers if other is not watcher]
                watcher.crashed(error)

    def _to_agent(self, event: _events.HttpEvent) -> None:
        self._queue(proto.SendHttp(event, self.context.client))

    def _send_in_bursts(self, data: bytes) -> None:
        """The rest of a long answer waits here, uncopied, for the agent to take what it has been sent."""
        for start in range(0, len(data), _BURST):
            if self._burst >= _BURST:
                self._burst = 0
                self._out.append(None)
            part: Any = data if len(data) <= _BURST else memoryview(data)[start : start + _BURST]
            self._burst += len(part)
            self._to_agent(_events.ResponseData(self._id, part))

    def _to_service(self, event: _events.HttpEvent) -> None:
        if self.server is None:
            if self._held is not None:
                self._held.append(event)
        else:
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
        if self._stage != "closed":
            self._stage = "closed"
            self._watchers, self._held = [], None
            self._queue(proto.DropStream(self._id))
