"""The events inside a streamed body: server-sent events, NDJSON and Amazon's binary event stream.

An event's payload is what an SDK hands to its JSON parser. A body that is no stream is one payload.
"""

import base64
import binascii
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes.model import Coded, Piece, Response, header
from samerun_cassettes.wire.codings import without_checksums
from samerun_cassettes.wire.edits import Edit, ends_after, spliced

_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_SSE_DATA = re.compile(rb"(?:^|(?<=\r))data: ?([^\r\n]*)", re.MULTILINE)
_LINE = re.compile(rb"[^\r\n]+")
_NEXT_OBJECT = re.compile(rb"\}\r?\n\{")
_WRAPPED = re.compile(rb'(\{\s*"bytes"\s*:\s*")([A-Za-z0-9+/=]*)(".*)', re.DOTALL)
_PRELUDE = struct.Struct(">III")


class Event(NamedTuple):
    start: int
    end: int
    payload: bytes
    wrap: Callable[[bytes], bytes] = bytes  # gives what stands from start to end for another payload


def amazon_frame(headers: bytes, payload: bytes) -> bytes:
    lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = lengths + zlib.crc32(lengths).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)


def _amazon_event(start: int, end: int, headers: bytes, payload: bytes) -> Event:
    # Bedrock's InvokeModel carries the model's own event as base64.
    if wrapped := _WRAPPED.fullmatch(payload):
        before, inner, after = wrapped.groups()
        try:
            plain = base64.b64decode(inner)
        except binascii.Error:
            pass
        else:
            return Event(start, end, plain, lambda new: amazon_frame(headers, before + base64.b64encode(new) + after))
    return Event(start, end, payload, lambda new: amazon_frame(headers, new))


def _amazon_events(body: bytes) -> Iterator[Event]:
    start = 0
    while len(body) - start >= 16:
        size, header_size, checksum = _PRELUDE.unpack_from(body, start)
        end, split = start + size, start + 12 + header_size
        if checksum != zlib.crc32(body[start : start + 8]) or not split + 4 <= end <= len(body):
            return
        yield _amazon_event(start, end, body[start + 12 : split], body[split : end - 4])
        start = end


def stream_events(response: Response) -> list[Event]:
    """The events of a stream; none for any other body. The body has a say, since imported types are often filtered."""
    body, kind = response.body, header(response.headers, "content-type").lower()
    if body[:1] == b"\0":
        return list(_amazon_events(body))
    if "text/event-stream" in kind or _SSE_START.match(body):
        return [Event(*found.span(1), found[1]) for found in _SSE_DATA.finditer(body)]
    if "ndjson" in kind or "jsonl" in kind or (body[:1] == b"{" and _NEXT_OBJECT.search(body)):
        return [Event(*found.span(), found[0]) for found in _LINE.finditer(body)]
    return []


def payloads(response: Response) -> list[bytes]:
    return [event.payload for event in stream_events(response)] or [response.body]


def splice(response: Response, edits: Sequence[Edit]) -> Response:
    """The response with the edits made. Pieces stay one for one: an edit that spans some goes to the last."""
    if not edits:
        return response
    spans = pairwise([0, *ends_after([piece.size for piece in response.pieces], edits)])
    pieces = [Piece(piece.at, end - start) for piece, (start, end) in zip(response.pieces, spans, strict=True)]
    headers = without_checksums(response.headers)
    coded = response.coded and Coded()  # the coded bytes still hold what was edited out
    return replace(response, headers=headers, body=spliced(response.body, edits), pieces=tuple(pieces), coded=coded)


def rewrite(response: Response, change: Callable[[list[bytes]], list[bytes]]) -> Response:
    """The response with its payloads changed, one for one. Framing and the bytes between events stay."""
    events = stream_events(response) or [Event(0, len(response.body), response.body)]
    changed = change([event.payload for event in events])
    pairs = zip(events, changed, strict=True)
    return splice(response, [(old.start, old.end, old.wrap(new)) for old, new in pairs if new != old.payload])
