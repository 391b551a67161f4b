"""Watches one exchange and makes a `Call` of it. It changes nothing, and its failure costs only that call."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from samerun_addons.exchange import Watcher
from samerun_cassettes import limits, model_calls, protocols
from samerun_cassettes.model import Call, End, Headers, Message, Request, Response, header, is_upgrade, without
from samerun_cassettes.protocols import websocket
from samerun_cassettes.protocols.websocket_frames import Sender, WebSocketEnd
from samerun_cassettes.wire import coded, codings

_SLOW = 0.25  # a body of known length that takes this long is a stream too; else its pieces are only TCP's


class Tee(Watcher):
    def __init__(self, request: Request, run_started: float, done: Callable[[Call | Exception | None], None]) -> None:
        """`done` gets the call; or why it is lost; or None if the agent never finished asking."""
        self._started = time.monotonic()
        self._at = round(self._started - run_started, 6)
        self._request = replace(request, headers=without(request.headers, "proxy-authorization", "proxy-connection"))
        self._done: Callable[[Call | Exception | None], None] | None = done
        self._reader = protocols.reader_for(request)
        self._sockets: dict[Sender, WebSocketEnd] = {}
        self._asked: list[bytes] = []
        self._response: Response | None = None
        self._times: list[float] = []
        self._chunks: list[bytes] = []
        self._messages: list[Message] = []
        self._sizes = {"agent": 0, "service": 0}
        self._pieces = 0
        self._request_ended = False
        self._ended_at: float | None = None

    def request_data(self, data: bytes) -> None:
        if self._sockets:
            self._frames("agent", data)
            return
        self._count("agent", data)
        if self._reader is None:
            self._asked.append(data)
            return
        for message in self._reader.read(data):
            if self._asked or self._response:
                kind = protocols.TRAITS[self._request.protocol].message_kind
                self._messages.append(Message("agent", kind, message, self._now()))
            else:
                self._asked.append(message)

    def request_end(self) -> None:
        self._request_ended = True
        if self._reader:
            if not (self._asked or self._messages):
                self._asked.append(bytes(self._reader.rest))
            self._messages.append(Message("agent", "close", b"", self._now()))
        if self._ended_at is not None:
            self.close("complete")

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        self._response = Response(status, headers, b"", reason, self._now())
        if is_upgrade(status):
            extensions = websocket.extensions(headers)
            self._sockets = {"agent": WebSocketEnd("agent", extensions), "service": WebSocketEnd("service", extensions)}

    def response_data(self, data: bytes) -> None:
        if self._sockets:
            self._frames("service", data)
            return
        self._count("service", data)
        self._times.append(self._now())
        self._chunks.append(data)

    def response_end(self, trailers: Headers) -> None:
        self._ended_at = self._now()
        if trailers and self._response:
            self._response = replace(self._response, trailers=trailers)
        if self._request_ended or self._reader:
            self.close("complete")

    def dropped(self, error: str) -> None:
        self.close("dropped", error)

    def left(self) -> None:
        self.close("open" if self._ended_at is None else "complete")

    def crashed(self, error: Exception) -> None:
        self._report(error)

    def close(self, end: End, error: str = "") -> None:
        if self._done is None:
            return
        self._report(self.so_far(end, error))

    @property
    def request(self) -> Request:
        """With as much of its body as has come."""
        return codings.decode_request(replace(self._request, body=b"".join(self._asked)))

    def so_far(self, end: End = "open", error: str = "") -> Call | None:
        """The call, if it were to end now. None if the agent has not finished asking."""
        if not (self._request_ended or self._response or self._reader):
            return None
        took = self._now() if self._ended_at is None else self._ended_at
        request = self.request
        return Call(request, self._answer(request, end), end, error, tuple(self._messages), self._at, took)

    def _answer(self, request: Request, end: End) -> Response | None:
        response = self._response
        if response is None:
            return None
        headers = response.headers
        # A model's answers are most of a cassette, so their coded bytes would double it. Its SDK never reads those.
        keep = bool(header(headers, "content-encoding")) and not (
            coded.is_offered(request, headers) and model_calls.is_model_call(request)
        )
        response, chunks = coded.decoded(response, self._chunks, keep=keep)
        is_slow = bool(self._times) and self._times[-1] - response.at > _SLOW
        has_events = "text/event-stream" in header(headers, "content-type")  # even one event has its time
        in_pieces = (len(chunks) > 1 or has_events) and not header(headers, "content-length")
        is_stream = is_slow or in_pieces or end != "complete" or (self._reader and not self._request_ended)
        pieces = codings.pieces_of(self._times, chunks) if is_stream or len(self._messages) > 1 else ()
        # An answer that came whole has one time, the call's `took`. Times are what a cassette cannot compress.
        at = response.at if pieces or end != "complete" or is_upgrade(response.status) else 0.0
        return replace(response, pieces=pieces, at=at)

    def _frames(self, sender: Sender, data: bytes) -> None:
        for message in self._sockets[sender].read(data):
            if isinstance(message, Message):
                self._count(sender, message.data)
                self._messages.append(replace(message, at=self._now()))

    def _count(self, sender: Sender, data: bytes) -> None:
        self._sizes[sender] += len(data)
        self._pieces += 1
        limits.check_body(self._sizes[sender])
        limits.check_pieces(self._pieces)

    def _now(self) -> float:
        return round(time.monotonic() - self._started, 6)

    def _report(self, result: Call | Exception | None) -> None:
        done, self._done = self._done, None
        self._asked, self._chunks, self._times, self._messages = [], [], [], []
        if done:
            done(result)
