"""Bounds on what mitmproxy's HTTP/1 and HTTP/2 layers hold, which has none of its own. `patches` mixes these in."""

import re
from dataclasses import dataclass
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import _base, _http1, _http2

LONGEST_HEAD = 256 * 1024  # of HTTP/1, and likewise a chunk's first line, and trailers
WINDOW = 1 << 20  # bytes of one HTTP/2 stream that a peer may send ahead
TOO_LONG = f"a head is past the limit of {LONGEST_HEAD // 1024} KiB"

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_REFUSAL = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


@dataclass
class Window(_base.HttpEvent):
    """Gives a sender back so many bytes of a stream's window."""

    sender: Connection
    size: int


class Buffers:
    """What `Pressure` asks of the layer that speaks HTTP on a connection."""

    @property
    def only_stream(self) -> int | None:
        """The stream that has the connection to itself, if one does."""
        return None

    @property
    def has_queued_requests(self) -> bool:
        return False

    def has_unsent(self, stream_id: int) -> bool:
        return False


class Http1Buffers(Buffers, _http1.Http1Connection):
    @property
    def only_stream(self) -> int | None:
        return self.stream_id

    @property
    def has_queued_requests(self) -> bool:
        return len(self.buf) > LONGEST_HEAD

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        if len(self.buf) > LONGEST_HEAD and not _END_OF_HEAD.search(self.buf._data, 0, LONGEST_HEAD):
            return self._give_up()
        return super().read_headers(event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        reading = super().read_body(event)
        return self._then_check_rest(reading) if len(self.buf) > LONGEST_HEAD else reading

    def _then_check_rest(self, reading: layer.CommandGenerator[None]) -> layer.CommandGenerator[None]:
        yield from reading
        if len(self.buf) > LONGEST_HEAD and self.state == self.read_body:
            yield from self._give_up()

    def _give_up(self) -> layer.CommandGenerator[None]:
        self.state = self.done
        if not self.request and self.conn is self.context.client:
            yield commands.SendData(self.conn, _REFUSAL)
            yield commands.Log(TOO_LONG)
        yield commands.CloseConnection(self.conn)
        if self.request and self.stream_id is not None:
            failure = self.ReceiveProtocolError
            yield _base.ReceiveHttp(failure(self.stream_id, TOO_LONG, failure.code))


class Http2Buffers(Buffers, _http2.Http2Connection):
    """mitmproxy offers each stream a window of 2 GiB. Under a `Pressure` it is small, and may be withheld.

    Toward a service, a stream has another number than the client gave it. Only the client's is used outside.
    """

    our_stream_id: dict[int, int]
    their_stream_id: dict[int, int]
    stream_queue: dict[int, list[events.Event]]

    def __init__(self, context: Context) -> None:
        super().__init__(context)  # type: ignore[call-arg]  # the next in line knows its connection
        self._pressure: Any = getattr(context.layers[0], "pressure", None)  # in mitmdump there is none
        self._give_back = self.h2_conn.acknowledge_received_data
        if self._pressure:
            self.h2_conn.local_settings.initial_window_size = WINDOW
            self.h2_conn.local_settings.acknowledge()  # or h2 would announce the old value
            self.h2_conn.acknowledge_received_data = self._received  # type: ignore[method-assign, assignment]

    def has_unsent(self, stream_id: int) -> bool:
        if self.conn is self.context.client:
            return bool(self.h2_conn.stream_buffers.get(stream_id))
        return stream_id in self.stream_queue or bool(
            self.h2_conn.stream_buffers.get(self.our_stream_id.get(stream_id, 0))
        )

    def _received(self, size: int, number: int) -> None:
        stream_id = number if self.conn is self.context.client else self.their_stream_id[number]
        if not self._pressure.withholds(self.conn, stream_id, size):
            self._give_back(size, number)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, Window):
            return self._open_window(event)
        return super()._handle_event(event)

    def _open_window(self, window: Window) -> layer.CommandGenerator[None]:
        is_client = self.conn is self.context.client
        self._give_back(window.size, window.stream_id if is_client else self.our_stream_id[window.stream_id])
        if data := self.h2_conn.data_to_send():
            yield commands.SendData(self.conn, data)
