"""HTTP/2 toward a service that retires its connections, as load balancers do every so many requests or minutes.

mitmproxy takes any GOAWAY for the end, and fails the calls in flight. Here they finish, and new ones go elsewhere.
"""

from typing import Any
from weakref import WeakSet

from hyperframe.frame import GoAwayFrame, RstStreamFrame
from mitmproxy.connection import Connection
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as proto
from mitmproxy.proxy.layers.http import _http2

_REFUSED_STREAM = 7

_retiring: WeakSet[Connection] = WeakSet()


class GetConnection(proto.GetHttpConnection):
    def connection_spec_matches(self, connection: Connection) -> bool:
        return connection not in _retiring and super().connection_spec_matches(connection)


class _Http2Client(_http2.Http2Client):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._receivers: dict[type, Any] = self.h2_conn._frame_dispatch_table
        self._end = self._receivers[GoAwayFrame]
        self._receivers[GoAwayFrame] = self._retire

    def _retire(self, frame: GoAwayFrame) -> Any:
        if frame.error_code:
            return self._end(frame)
        _retiring.add(self.conn)
        events = []
        for number in [number for number in self.streams if number > frame.last_stream_id]:  # it will not answer these
            events += self._receivers[RstStreamFrame](RstStreamFrame(number, _REFUSED_STREAM))[1]
        return [], events


proto.Http2Client = _Http2Client  # type: ignore[attr-defined]
