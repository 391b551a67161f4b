"""What other tools' recordings have in common: headers that were filtered, and bodies that no longer fit them.

Every fault is a ValueError.

This module, `vcr` and `har` repair these, and guess at nothing else:

| In the file | Read as |
|---|---|
| A `Content-Encoding` over text that is already decoded | The text, with no coding |
| A compressed body whose coding was hidden or removed | The decoded body |
| A `Content-Length` that differs from the body | The body's length |
| A placeholder in a header that matching, framing or an SDK acts on | No such header |
| No `Content-Type` on an answer, or a filtered one on a request | The type that the body shows |
| A binary upload saved as unmarked base64 (crewAI) | The bytes, if the recorded length says so |
| A request body saved as a mapping (aiohttp) | A form if the content type says so, otherwise JSON |
| Pseudo-headers, URL fragments, a cached body under a 304, `CONNECT`, what is not HTTP | Left out |
| Text whose charset is named only in the document, or too narrowly | The bytes that give the recorded size |
| An upload saved as `params` with no `text` | The body that those fields make |
| An aborted entry, or a WebSocket that ends in Chrome's error frame | A dropped connection |
"""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec

from samerun_cassettes import limits
from samerun_cassettes.defaults.v1 import V1
from samerun_cassettes.model import Headers, Request, Response, header, without
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.syntax.blanks import is_placeholder
from samerun_cassettes.wire import codings, events

T = TypeVar("T")

SCHEMES = ("http", "https", "ws", "wss", "stdio")

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_METHOD = re.compile(r"[A-Za-z0-9_-]+")
_FOLD = re.compile(r"\r?\n[ \t]+|\r(?!\n)|\0")
# A placeholder in one of these would be taken at its word, by the matcher or by the client.
_ACTED_ON = (
    *V1.counted_headers,
    *("content-", "transfer-encoding", "connection", "host", "date", "retry-after"),
    *("x-amz-crc32", "x-amz-checksum-", "x-amzn-bedrock-"),
)
_TEXT_TYPE = re.compile("json|text/event-stream")
_BOUNDARY = re.compile(rb"--([ -~]{1,70})\r\n(?i:content-)")
_FORM = re.compile(rb"[\w.%+*~\[\]-]+=[^&\s]*+(?:&[^&\s]++)*+")


def typed(value: Any, kind: type[T]) -> T:
    """`value` as a record. Keys that the record lacks are passed over, since every tool adds its own."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        fault = str(error).replace("Object missing required field", "missing the key").replace("`$.", "`")
        raise ValueError(fault[0].lower() + fault[1:]) from error


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{place}: {error}") from error


def from_base64(text: str) -> bytes:
    digits = "".join(text.split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise ValueError("a body that is marked as base64 is not base64") from error


def _latin1(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, dict):
        raise ValueError("a header is a mapping, where text was expected")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if max(text, default="") <= "\xff" else text.encode(errors="surrogateescape").decode("latin-1")


def _values(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for item in value for text in _values(item)]
    # Browsers join a repeated header's values with line breaks.
    return [] if value is None else [line.strip(" \t\r") for line in _FOLD.sub(" ", _latin1(value)).split("\n")]


def one_line(text: str | None) -> str:
    return " ".join(_values(text))


def headers(pairs: Iterable[tuple[Any, Any]]) -> Headers:
    """A value may be text, bytes, a number, or a list of those."""
    result = []
    for key, value in pairs:
        name = _latin1(key).strip()
        if name.startswith(":"):
            continue
        if not _TOKEN.fullmatch(name):
            raise ValueError(f"{name[:60]!r} is not a header name")
        result += [(name, text) for text in _values(value)]
    return tuple(result)


def checked(request: Request) -> Request:
    if not _METHOD.fullmatch(request.method):
        raise ValueError(f"{request.method[:60]!r} is not an HTTP method")
    if is_placeholder(request.url):
        raise ValueError("the URL was filtered out when the file was saved; put the real one back")
    parts = urlsplit(request.url)
    if parts.scheme not in SCHEMES or not parts.hostname or parts.port == 0:
        raise ValueError("the URL is not a whole http or https address")
    return request


def _content_type(body: bytes) -> str:
    if boundary := _BOUNDARY.match(body):
        return f"multipart/form-data; boundary={boundary[1].decode()}"
    if jsontext.parse(body) is not None:
        return "application/json"
    if events.stream_events(Response(200, body=body)):
        framed = {b"\0": "application/vnd.amazon.eventstream", b"{": "application/x-ndjson"}
        return framed.get(body[:1], "text/event-stream")
    return "application/x-www-form-urlencoded" if _FORM.fullmatch(body) else ""


def _decoded(saved: Headers, body: bytes) -> tuple[Headers, bytes]:
    kept = tuple([pair for pair in saved if not (pair[0].lower().startswith(_ACTED_ON) and is_placeholder(pair[1]))])
    # A filter may hide the coding, or remove it and leave the body as it came.
    hidden, of_text = header(saved, "content-encoding"), _TEXT_TYPE.search(header(kept, "content-type"))
    if (hidden or of_text) and not header(kept, "content-encoding") and not codings.is_text(body):
        for coding in ("gzip", "zstd", "deflate", "br"):
            left, (plain,) = codings.decode((("content-encoding", coding),), [body])
            if not left and (hidden or codings.is_text(plain)):
                return kept, plain
    kept, body = codings.decode_saved(kept, body)
    if len(body) > limits.BODY:
        raise ValueError(f"a body is past the limit of {limits.BODY // limits.MIB} MiB")
    return kept, body


def _sized(saved: Headers, body: bytes) -> Headers:
    return tuple([(name, str(len(body)) if name.lower() == "content-length" else value) for name, value in saved])


def _with_type(saved: Headers, kind: str) -> Headers:
    return (*without(saved, "content-type"), ("content-type", kind)) if kind else saved


def request(method: str, url: str, saved: Headers, body: bytes, kind: str = "") -> Request:
    """The request as its client sent it. `kind` is its content type, where the file has that outside the headers."""
    kept, body = _decoded(saved, body)
    if body and not header(kept, "content-type"):
        # A client may well send no type, so the body speaks only where a filter took one away.
        filtered = not saved or header(saved, "content-type")
        kept = _with_type(kept, kind or (_content_type(body) if filtered else ""))
    sent = quote(url.strip().partition("#")[0], safe="!\"$%&'()*+,/:;<=>?@[\\]^`{|}", errors="surrogateescape")
    return checked(Request(method.strip().upper(), sent, _sized(kept, body), body))


def check_status(status: int) -> None:
    if not 100 <= status <= 999:
        raise ValueError(f"{status} is not an HTTP status")


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


def response(method: str, status: int, reason: str, saved: Headers, body: bytes, kind: str = "") -> Response:
    check_status(status)
    reason = one_line(reason)
    if not has_body(method, status):
        # A browser saves its cached copy under a 304.
        return Response(status, _decoded(saved, b"")[0], reason=reason)
    kept, body = _decoded(saved, body)
    if body and not header(kept, "content-type"):
        kept = _with_type(kept, kind or _content_type(body))
    return Response(status, _sized(kept, body), body, reason)
