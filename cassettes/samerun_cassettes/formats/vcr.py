"""VCR cassettes: vcrpy's, in its serialisers old and new, and those of the tools that share its layout.

They hold no times, so each call follows the one before it.
"""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.formats import foreign
from samerun_cassettes.model import Call, Cassette, Headers, Request, Response, Run, header
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings, forms

_WRAPPER_KEYS = {"string", "base64_string", "encoding", "type", "content"}
# Ruby saves such a body as Unicode, and gives it back in the charset that it names.
_NARROW_CHARSET = re.compile(r"(?:iso-8859|windows|euc)-\w+|shift_jis|gbk|big5|koi8-r", re.IGNORECASE)
_BASE64 = re.compile(rb"[A-Za-z0-9+/]+={0,2}")


class _Side(Struct, kw_only=True):
    headers: dict[Any, Any] | list[str | tuple[Any, Any]] | None = None
    body: Any = None
    parsed_body: Any = None


class _Request(_Side):
    method: str
    uri: Any = ""
    url: str = ""  # go-vcr
    # Before vcrpy 1.0 the URL came in parts.
    protocol: str = ""
    host: str = ""
    port: int = 0
    path: str = ""


class _Status(Struct):
    code: int
    message: Any = None


class _Response(_Side):
    status: _Status | int | str | None = None
    # go-vcr, whose `status` is a line like `200 OK`.
    code: int | None = None
    trailer: dict[Any, Any] | None = None
    # vcrpy's first httpx stub.
    status_code: int | None = None
    content: Any = None


class _Interaction(Struct):
    request: _Request
    response: _Response


class _File(Struct):
    interactions: list[Any] | None = None
    http_interactions: list[Any] | None = None
    requests: list[Any] = []
    responses: list[Any] = []


def read(tree: Any) -> Cassette:
    """Raises ValueError with the interaction and the fault."""
    calls, items = CallList(), _interactions(tree)
    limits.check_calls(len(items))
    for number, item in enumerate(items, 1):
        with foreign.naming(f"interaction {number}"):
            interaction = foreign.typed(item, _Interaction)
            if interaction.request.url and not interaction.request.uri and interaction.response.code is None:
                # Each of these keeps a request's body in a field of its own, which would be lost in silence.
                raise ValueError("it has `url` for `uri`, as PHP-VCR and ExVCR write; record the run with samerun")
            request = _request(interaction.request)
            calls.append(Call(request, _response(request.method, interaction.response)))
    return Cassette(Run(), calls)


def _interactions(tree: Any) -> list[Any]:
    if isinstance(tree, list):
        return tree
    file = foreign.typed(tree, _File)
    if not tree.keys() & set(_File.__struct_fields__):
        raise ValueError("missing the key `interactions`")
    if tree.get("ws_interactions") or tree.get("grpc_interactions"):
        raise ValueError("its WebSocket and gRPC interactions cannot be read; record the run again with samerun")
    if len(file.requests) != len(file.responses):
        raise ValueError(f"it has {len(file.requests)} requests but {len(file.responses)} responses")
    paired = [{"request": one, "response": other} for one, other in zip(file.requests, file.responses, strict=True)]
    return file.interactions or file.http_interactions or paired


def _headers(side: _Side) -> Headers:
    if isinstance(side.headers, dict):
        return foreign.headers(side.headers.items())
    lines = side.headers or []
    return foreign.headers(line.strip().partition(":")[::2] if isinstance(line, str) else line for line in lines)


def _json(tree: Any) -> bytes:
    try:
        return jsontext.dump(tree)
    except TypeError as error:
        raise ValueError(f"a parsed body is not JSON: {error}") from error


def _bytes(body: Any) -> bytes | None:
    """A body that was saved as text or bytes, in any of the wrappers for those; None for any other."""
    if isinstance(body, dict) and not body.keys() <= _WRAPPER_KEYS:
        return None
    match body:
        case None | {"type": "none"}:
            return b""
        case bytes():
            return body
        case str():
            return body.encode(errors="surrogateescape")
        case {"base64_string": str(text)} if text:
            return foreign.from_base64(text)
        case {"string": str(text), "encoding": str(charset)} if _NARROW_CHARSET.fullmatch(charset):
            with suppress(LookupError, UnicodeError):
                return text.encode(charset)
            return _bytes(text)
        case {"string": inner} | {"type": "text", "content": inner}:
            return _bytes(inner)
        case {"type": "json", "content": tree}:
            return _json(tree)
        case {"type": "binary", "content": str(text)}:
            return bytes.fromhex(text)
        case {"encoding": _} | {"base64_string": ""} if "content" not in body:  # Ruby's empty body
            return b""
    return None


def _request(saved: _Request) -> Request:
    headers, method = _headers(saved), saved.method.removeprefix(":")  # a Ruby symbol
    url = _text(saved.uri) or saved.url or f"{saved.protocol}://{saved.host}:{saved.port}{saved.path}"
    body = _bytes(saved.body) if saved.parsed_body is None else _json(saved.parsed_body)
    if body is not None:
        return foreign.request(method, url, headers, _unwrapped(headers, body))
    if not isinstance(saved.body, dict | list):
        raise ValueError("the request's body is neither text nor bytes; put it in quotes")
    # vcrpy's aiohttp stub saves the argument that was given as `data` or `json`, and not what was sent for it.
    if isinstance(saved.body, dict) and forms.is_form(headers):
        return foreign.request(method, url, headers, urlencode(saved.body, doseq=True).encode())
    return foreign.request(method, url, headers, _json(saved.body), "application/json")


def _unwrapped(headers: Headers, body: bytes) -> bytes:
    """crewAI saves a binary upload as base64 with no mark. The recorded length tells it from an upload of base64."""
    size = len(body.rstrip(b"=")) * 3 // 4
    if header(headers, "content-length") == str(size) and len(body) % 4 == 0 and _BASE64.fullmatch(body):
        binary = foreign.from_base64(body.decode())
        return body if codings.is_text(binary) else binary
    return body


def _text(value: Any) -> str:
    """Ruby marks as `!binary` any text that came from a socket."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")


def _status(saved: _Response) -> _Status:
    status = saved.status or saved.status_code or saved.code
    if status is None:
        raise ValueError("the response has no status")
    if isinstance(status, _Status):
        return status
    code, _, message = str(status).strip().partition(" ")
    if code.isdecimal():
        return _Status(saved.code or int(code), message)
    if not saved.code:
        raise ValueError(f"{status!r:.60} is not an HTTP status")
    return _Status(saved.code, status)


def _response(method: str, saved: _Response) -> Response:
    status = _status(saved)
    body = _bytes(saved.content if saved.body is None else saved.body)
    if saved.parsed_body is not None:
        body = _json(saved.parsed_body)
    elif body is None and saved.body != {}:
        raise ValueError("the response's body is neither text nor bytes; put it in quotes, under `string`")
    response = foreign.response(method, status.code, _text(status.message), _headers(saved), body or b"")
    return replace(response, trailers=foreign.headers(saved.trailer.items())) if saved.trailer else response
