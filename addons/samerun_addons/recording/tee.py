"""Watches one exchange and gathers its call. It changes nothing, and its failure costs only that call."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from samerun_addons.exchange import Watcher
from samerun_addons.recording.raw_call import PIECE, Frames, RawCall
from samerun_cassettes import limits, protocols
from samerun_cassettes.call_list import size_of
from samerun_cassettes.model import Call, End, Headers, Message, Request, Response, is_upgrade, without
from samerun_cassettes.protocols.websocket_frames import Sender
from samerun_cassettes.wire import codings


class RawTee(Watcher):
    def __init__(
        self, request: Request, run_started: float, done: Callable[[RawCall | Exception | None], None]
    ) -> None:
        """`done` gets the call; or why it is lost; or None if the agent never finished asking."""
        self._started = time.monotonic()
        self._at = round(self._started - run_started, 6)
        self._request = replace(request, headers=without(request.headers, "proxy-authorization", "proxy-connection"))
        self._done: Callable[[RawCall | Exception | None], None] | None = done
        self._reader = protocols.reader_for(request)
        self._is_upgraded = False
        self._asked: list[bytes] = []
        self._response: Response | None = None
        self._times: list[float] = []
        self._chunks: list[bytes] = []
        self._messages: list[Message] = []
        self._frames: list[Frames] = []
        self._sizes = {"agent": 0, "service": 0}
        self._pieces = 0
        self._request_ended = False
        self._ended_at: float | None = None

    def request_data(self, data: bytes) -> None:
        self._count("agent", data)
        if self._is_upgraded:
            self._frames.append(Frames("agent", self._now(), data))
            return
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
        self._is_upgraded = is_upgrade(status)

    def response_data(self, data: bytes) -> None:
        self._count("service", data)
        if self._is_upgraded:
            self._frames.append(Frames("service", self._now(), data))
        else:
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
        """With as much of its body as has come, decoded."""
        return codings.decode_request(replace(self._request, body=b"".join(self._asked)))

    def so_far(self, end: End = "open", error: str = "") -> RawCall | None:
        """The call, if it were to end now. None if the agent has not finished asking."""
        if not (self._request_ended or self._response or self._reader):
            return None
        took = self._now() if self._ended_at is None else self._ended_at
        head = Call(self._request, self._response, end, error, (), self._at, took)
        size = size_of(head) + sum(self._sizes.values()) + PIECE * self._pieces
        return RawCall(
            replace(head, messages=tuple(self._messages)),
            tuple(self._asked),
            tuple(self._chunks),
            tuple(self._times),
            tuple(self._frames),
            is_duplex=bool(self._reader) and not self._request_ended,
            size=size,
        )

    def _count(self, sender: Sender, data: bytes) -> None:
        self._sizes[sender] += len(data)
        self._pieces += 1
        limits.check_body(self._sizes[sender])
        limits.check_pieces(self._pieces)

    def _now(self) -> float:
        return round(time.monotonic() - self._started, 6)

    def _report(self, result: RawCall | Exception | None) -> None:
        done, self._done = self._done, None
        self._asked, self._chunks, self._times, self._messages, self._frames = [], [], [], [], []
        if done:
            done(result)


class Tee(RawTee):
    """Decodes the call as it ends, on the event loop. That suits a replay, which no live client waits for."""

    def __init__(self, request: Request, run_started: float, done: Callable[[Call | Exception | None], None]) -> None:
        def decode(result: RawCall | Exception | None) -> None:
            try:
                call = result.decoded() if isinstance(result, RawCall) else result
            except Exception as error:
                call = error
            done(call)

        super().__init__(request, run_started, decode)
