"""The shape of a body or a message, whatever its format. Every byte of the result is written here, none copied."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.defaults import places as known
from samerun_cassettes.model import Headers, Piece, Response, header
from samerun_cassettes.protocols import grpc
from samerun_cassettes.shape import names, protobuf
from samerun_cassettes.shape.filling import Filler
from samerun_cassettes.shape.fragments import cuts, fill_fragments
from samerun_cassettes.shape.headers import BOUNDARY, protocol_value
from samerun_cassettes.shape.places import Dialect
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings, events, forms
from samerun_cassettes.wire.edits import Edit
from samerun_cassettes.wire.events import Event

_BOM = b"\xef\xbb\xbf"
_END_OF_STREAM = b"[DONE]"
_SSE_LINE = re.compile(rb"data:[^\r\n]*+(?:(?:\r\n|\r|\n)data:[^\r\n]*+)*+|[^\r\n]++")
_SSE_FIELD = re.compile(rb"(data|event|id|retry|): ?")
_SSE_NEXT_DATA = re.compile(rb"(?:\r\n|\r|\n)data: ?")
_PART_TYPE = re.compile(rb"content-type:([^\r\n]*)", re.IGNORECASE)
_FILE_NAME = re.compile(rb'filename\*?="?([^"\r\n]*)', re.IGNORECASE)


def json_in(data: bytes) -> Any:
    return jsontext.parse(data.removeprefix(_BOM))


def kept_type(headers: Headers) -> str:
    """A body is read only as a type that its shape will still have."""
    return protocol_value("content-type", header(headers, "content-type")).lower()


def is_form(headers: Headers, body: bytes) -> bool:
    return "urlencoded" in kept_type(headers) and b"=" in body and body.lstrip()[:1] not in (b"{", b"[", b"<")


def _amazon_event(body: bytes, event: Event) -> Event:
    split = event.start + 12 + int.from_bytes(body[event.start + 4 : event.start + 8])
    head, kept = body[event.start + 12 : split], b""
    for name in known.AMAZON_EVENT_HEADERS:
        mark = bytes([len(name)]) + name + b"\x07"
        rest = head.partition(mark)[2]
        value = rest[2 : 2 + int.from_bytes(rest[:2])]
        if names.is_protocol_word(value.decode("latin-1")):
            kept += mark + len(value).to_bytes(2) + value
    is_wrapped = event.payload != body[split : event.end - 4]

    def wrap(payload: bytes) -> bytes:
        if is_wrapped:
            return events.amazon_frame(kept, b'{"bytes":"%s"}' % base64.b64encode(payload))
        # Filler is valid base64. The space keeps it from being read as a wrapped event where the original was none.
        if payload.startswith(b'{"bytes":"'):
            payload = b" " + payload
        return events.amazon_frame(kept, payload)

    return Event(event.start, event.end, event.payload, wrap)


class Bodies:
    """Shapes the bodies and messages of one call."""

    def __init__(self, filler: Filler, dialect: Dialect) -> None:
        self._filler = filler
        self._dialect = dialect

    def whole(self, headers: Headers, body: bytes) -> bytes:
        return self.response(Response(200, headers, body)).body

    def response(self, response: Response) -> Response:
        """The response with its body shaped, in as many pieces as before."""
        headers, body = response.headers, response.body
        kind = kept_type(headers)
        if not body:
            return response
        if (tree := json_in(body)) is not None:
            new = self._json(tree)
        elif grpc.has_frames(kind):
            return events.splice(response, grpc.shape_edits(body, protobuf.shaped_message))
        elif "protobuf" in kind:
            new = protobuf.shaped_message(body)
        elif is_form(headers, body):
            new = self._filler.form(body).encode()
        elif kind.startswith("multipart/") and (parts := forms.parts(headers, body)):
            new = b"".join([*map(self._part, parts), f"--{BOUNDARY}--\r\n".encode()])
        elif edits := self._stream(response):
            return events.splice(response, edits)
        else:
            new = self.payload(body)
        spans = cuts([piece.size for piece in response.pieces], len(new))
        pieces = [Piece(piece.at, end - start) for piece, (start, end) in zip(response.pieces, spans, strict=True)]
        return replace(response, body=new, pieces=tuple(pieces))

    def payload(self, data: bytes) -> bytes:
        if (tree := json_in(data)) is not None:
            return self._json(tree)
        if (text := codings.as_text(data)) is None:
            return b"\xff" * len(data)
        if data.strip() == _END_OF_STREAM:
            return _END_OF_STREAM
        if len(alone := jsontext.parse(b"[%s]" % data) or []) == 1:  # JSON that is one string, number or boolean
            return jsontext.dump(self._filler.tree(alone[0]))
        return self._filler.text(text).encode()

    def _json(self, tree: Any) -> bytes:
        return jsontext.dump(self._filler.tree(tree, self._dialect.places(tree)))

    def _part(self, part: forms.Part) -> bytes:
        name = part.name.decode(errors="replace")
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{self._filler.name(name)}"'
        if file_name := _FILE_NAME.search(part.head):
            head += f'; filename="{"x" * len(file_name[1])}"'
        if (found := _PART_TYPE.search(part.head)) and (
            kind := protocol_value("content-type", found[1].decode("latin-1"))
        ):
            head += f"\r\nContent-Type: {kind}"
        text = codings.as_text(part.content)
        content = self.payload(part.content) if text is None else self._filler.field(name, text).encode()
        return b"%s\r\n\r\n%s\r\n" % (head.encode(), content)

    def _stream(self, response: Response) -> list[Edit]:
        """Edits that leave nothing of a stream but its line ends; none if the body is no stream."""
        body, found = response.body, events.stream_events(response)
        if not found:
            return []
        if body[:1] == b"\0":
            rest = len(body) - found[-1].end
            tail = [(found[-1].end, len(body), b"\xff" * rest)] if rest else []
            return self._filled([_amazon_event(body, event) for event in found]) + tail
        if not body.endswith((b"data:", b"data: "), 0, found[0].start):
            return self._filled(found)
        slots, edits = [], []
        for line in _SSE_LINE.finditer(body, len(_BOM) if body.startswith(_BOM) else 0):
            field = _SSE_FIELD.match(line[0])
            start = line.start() + (field.end() if field else 0)
            value = body[start : line.end()]
            if field and field[1] == b"data":
                slots.append(Event(start, line.end(), _SSE_NEXT_DATA.sub(b"\n", value), _as_data_lines))
            else:
                edits.append((start, line.end(), self._sse_field(field[1] if field else b"", value)))
        return sorted(edits + self._filled(slots))

    def _sse_field(self, name: bytes, value: bytes) -> bytes:
        text = value.decode(errors="replace")
        if name == b"event":
            is_known = text in known.EVENT_NAMES or (self._dialect.model_places and names.is_protocol_word(text))
            return value if is_known else str(self._filler.field("event", text)).encode()
        if name == b"retry":
            return b"1"
        return self._filler.standins.text(text, unique=True).encode() if name == b"id" else b"x" * len(value)

    def _filled(self, slots: Sequence[Event]) -> list[Edit]:
        trees = [json_in(slot.payload) for slot in slots]
        fill_fragments(trees, self._dialect.model_places, self._filler)
        return [
            (slot.start, slot.end, slot.wrap(self.payload(slot.payload) if tree is None else self._json(tree)))
            for slot, tree in zip(slots, trees, strict=True)
        ]


def _as_data_lines(payload: bytes) -> bytes:
    return payload.replace(b"\n", b"\ndata: ")
