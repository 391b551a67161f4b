"""What real clients and services send over HTTP/1, and mitmproxy's parser does not take."""

import re
import string
from typing import Any
from urllib.parse import quote_from_bytes

import h11
from mitmproxy import http
from mitmproxy.net.http import http1
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers import http as proto
from mitmproxy.proxy.layers.http import _http1

_INTERIM = re.compile(rb"HTTP/1\.1 1(?!01)\d\d.*?\r\n\r\n", re.DOTALL)
_ABSOLUTE = re.compile(rb"(\S+ https?://[^/\s]+)(/\S*)( .*)")
_read_request_head = http1.read_request_head


def _read_any_path(lines: list[bytes]) -> http.Request:
    """curl sends a path such as /é as it was typed. mitmproxy takes that inside a tunnel, but not in a whole URL."""
    if lines[0].isascii() or not (line := _ABSOLUTE.fullmatch(lines[0])):
        return _read_request_head(lines)
    start, path, end = line.groups()
    request = _read_request_head([start + quote_from_bytes(path, safe=string.punctuation).encode() + end, *lines[1:]])
    request.data.path = path
    return request


class _Http1Client(_http1.Http1Client):
    """mitmproxy's takes a 103 for the answer, and raises on trailers. Here both are left out, and the answer passes."""

    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while bytes(self.buf._data[9:10]) == b"1" and (interim := _INTERIM.match(bytes(self.buf))):
            self.buf.maybe_extract_at_most(interim.end())
        yield from super().read_headers(event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(self.body_reader, _http1.ChunkedReader):  # type: ignore[attr-defined]
            self.body_reader = _WithoutTrailers(self.body_reader)  # type: ignore[assignment]
        # Run to its end first: the connection must be free again before a pipelined request can ask for it.
        yield from list(super().read_body(event))


class _WithoutTrailers:
    def __init__(self, reader: Any) -> None:
        self._reader, self.read_eof = reader, reader.read_eof

    def __call__(self, buffer: Any) -> Any:
        event = self._reader(buffer)
        return h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event


def install() -> None:
    proto.Http1Client = _Http1Client  # type: ignore[attr-defined]
    http1.read_request_head = _read_any_path
