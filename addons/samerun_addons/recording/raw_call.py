"""A call as it passed, with nothing decoded or joined.

To gather one costs a list entry for each piece. All the work that grows with a body's size is in `decoded`, which
whoever forwards traffic leaves to another thread or process, unless the call `is_light`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes import limits, model_calls
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Call, Message, Request, Response, header, is_upgrade
from samerun_cassettes.protocols import websocket
from samerun_cassettes.protocols.websocket_frames import Sender, WebSocketEnd
from samerun_cassettes.wire import coded, codings

LIGHT = 256 * 1024  # so many decoded bytes are scrubbed and written in about ten milliseconds
PIECE = 128  # what a piece takes in memory besides its bytes

_SLOW = 0.25  # a body of known length that takes this long is a stream too; else its pieces are only TCP's
_PARSED = 2 * limits.MIB  # to parse a longer request would hold the interpreter, whichever thread does it
_BITE = 4096  # of a WebSocket's bytes, which expand to 4 MiB at most


class Frames(NamedTuple):
    """What one read of a WebSocket gave."""

    sender: Sender
    at: float
    data: bytes


class RawCall(Struct, frozen=True):
    head: Call  # without its bodies, and without a WebSocket's messages
    asked: Sequence[bytes]
    chunks: Sequence[bytes]  # of the answer
    times: Sequence[float]  # at which those came
    frames: Sequence[Frames]
    is_duplex: bool  # the agent was still sending messages at its end
    size: int  # about what it takes in memory

    @property
    def is_light(self) -> bool:
        """Whether it is small when decoded too. That is found out without decoding much more than that."""
        if self.size > LIGHT:
            return False
        try:
            codings.decode(self.head.request.headers, self.asked, LIGHT)
            if self.head.response:
                codings.decode(self.head.response.headers, self.chunks, LIGHT)
            return sum(1 for _ in self._socket_messages(LIGHT)) * PIECE <= LIGHT
        except LimitError:
            return False

    def decoded(self) -> Call:
        """Raises LimitError."""
        request = codings.decode_request(replace(self.head.request, body=b"".join(self.asked)))
        messages = (*self.head.messages, *self._socket_messages(limits.BODY))
        response = self.head.response and self._answer(request, self.head.response, len(messages))
        return replace(self.head, request=request, response=response, messages=messages)

    def _answer(self, request: Request, response: Response, messages: int) -> Response:
        headers, is_complete = response.headers, self.head.end == "complete"
        # A model's answers are most of a cassette, so their coded bytes would double it. Its SDK never reads those.
        keep = bool(header(headers, "content-encoding")) and not (
            coded.is_offered(request, headers) and len(request.body) <= _PARSED and model_calls.is_model_call(request)
        )
        response, chunks = coded.decoded(response, self.chunks, keep=keep)
        is_slow = bool(self.times) and self.times[-1] - response.at > _SLOW
        has_events = "text/event-stream" in header(headers, "content-type")  # even one event has its time
        in_pieces = (len(chunks) > 1 or has_events) and not header(headers, "content-length")
        is_stream = is_slow or in_pieces or not is_complete or self.is_duplex
        pieces = codings.pieces_of(self.times, chunks) if is_stream or messages > 1 else ()
        # An answer that came whole has one time, the call's `took`. Times are what a cassette cannot compress.
        at = response.at if pieces or not is_complete or is_upgrade(response.status) else 0.0
        return replace(response, pieces=pieces, at=at)

    def _socket_messages(self, limit: int) -> Iterator[Message]:
        """`limit` is on the decoded bytes of each sender."""
        if not (self.frames and self.head.response):
            return
        extensions = websocket.extensions(self.head.response.headers)
        ends = {"agent": WebSocketEnd("agent", extensions), "service": WebSocketEnd("service", extensions)}
        sizes, count = {"agent": 0, "service": 0}, 0
        for sender, at, data in self.frames:
            for start in range(0, len(data), _BITE):
                for message in ends[sender].read(data[start : start + _BITE]):
                    if isinstance(message, Message):
                        sizes[sender] += len(message.data)
                        count += 1
                        yield replace(message, at=at)
                limits.check_pieces(count)
                if sizes[sender] + ends[sender].unfinished > limit:
                    raise LimitError(f"a body is past the limit of {limit // limits.MIB} MiB")
