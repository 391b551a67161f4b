"""Back-pressure for one client and its services: nobody may send faster than the other side takes it.

The receiver of a stream is *behind* if its socket is full, or if some of the stream waits for its HTTP/2 window. A
service is also behind while a request piles up for a connection to it. What is then done depends on the sender:

| The sender | Is held back by | So there waits at most |
|---|---|---|
| HTTP/1, a WebSocket, a blind tunnel | Not reading its socket | A few reads of 64 KiB |
| HTTP/2, gRPC | Not giving back that stream's window. Its socket is read, so its other streams go on | One window |
| An addon | The stream waits for `room` after each burst | One burst |

The two directions never wait for each other, since a peer may not read until it has written. The one exception is a
peer that leaves megabytes unread and goes on asking for more, as with pings or pipelined requests.
"""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy.layers import http as proto

from samerun_addons.engine.buffers import Buffers
from samerun_addons.engine.link import READ, Link

_UNREAD = 4 << 20  # bytes that a peer may leave unread and still be listened to


class Pressure:
    def __init__(self, client: Connection, links: Mapping[Connection, Link]) -> None:
        self.http: proto.HttpLayer | None = None
        self.is_tunnel = False
        self._client, self._links = client, links
        self._paused: set[Link] = set()
        self._withheld: dict[tuple[Connection, int], int] = {}  # bytes of window, by sender and stream
        self._waiting: dict[asyncio.Future[None], int] = {}  # each with its stream

    @property
    def is_on(self) -> bool:
        """Whether anyone is held back."""
        return bool(self._paused or self._withheld or self._waiting)

    def is_set_up(self, connection: Connection) -> bool:
        """Whether its handshakes are over."""
        if self.is_tunnel:
            return True
        end = self._end(connection)
        return isinstance(end, Buffers)

    def after_read(self, link: Link) -> None:
        if not self._may_read(link):
            link.transport.pause_reading()
            self._paused.add(link)

    def withholds(self, sender: Connection, stream_id: int, size: int) -> bool:
        """Whether these bytes of an HTTP/2 stream's window are kept, until `ease` gives them back."""
        if not self._is_ahead(sender, stream_id):
            return False
        self._withheld[sender, stream_id] = self._withheld.get((sender, stream_id), 0) + size
        return True

    def room(self, stream_id: int) -> "asyncio.Future[None]":
        """Is done once the client has taken what it was sent."""
        future = asyncio.get_running_loop().create_future()
        self._waiting[future] = stream_id
        return future

    def ease(self) -> Iterator[tuple[Connection, int, int]]:
        """Lets go of all whose receiver has caught up. Yields each sender, stream and size of a window to give back."""
        for link in [link for link in self._paused if link.transport.is_closing() or self._may_read(link)]:
            self._paused.remove(link)
            link.transport.resume_reading()
        for future in [one for one, stream_id in self._waiting.items() if not self._is_behind(self._client, stream_id)]:
            del self._waiting[future]
            future.set_result(None)
        for key in [key for key in self._withheld if not self._is_ahead(*key)]:
            yield *key, self._withheld.pop(key)

    def _end(self, connection: Connection) -> Any:
        """The innermost layer of a connection. A tunnel through another proxy has the same as what it carries."""
        outermost = self.http.connections.get(connection) if self.http else None
        return outermost.context.layers[-1] if outermost else None

    def _may_read(self, link: Link) -> bool:
        if link.is_full and link.transport.get_write_buffer_size() > _UNREAD:
            return False
        if self.is_tunnel:
            others = [other for other in self._links.values() if other is not link]
            return bool(others) and not others[0].is_full
        end = self._end(link.connection)
        if not isinstance(end, Buffers) or end.only_stream is None:
            return True
        return not (end.has_queued_requests or self._is_ahead(link.connection, end.only_stream))

    def _is_ahead(self, sender: Connection, stream_id: int) -> bool:
        stream: Any = self.http.streams.get(stream_id) if self.http else None
        if stream is None:
            return False
        if sender is not self._client:
            return self._is_behind(self._client, stream_id)
        if stream.server is None:
            return bool(stream.waiting_for_service > READ)
        return self._is_behind(stream.server, stream_id)

    def _is_behind(self, receiver: Connection, stream_id: int) -> bool:
        end = self._end(receiver)
        if isinstance(end, Buffers) and end.has_unsent(stream_id):
            return True
        if link := self._links.get(receiver):
            return link.is_full
        return any(link.is_full and self._end(link.connection) is end for link in self._links.values())
