"""VCR cassettes: vcrpy's, in its serialisers old and new, and those of the tools that share its layout.

They hold no times, so each call follows the one before it.
"""

import re
from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.formats import foreign
from samerun_cassettes.model import Call, Cassette, Headers, Request, Response, Run, header
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings, forms

_WRAPPER_KEYS = {"string", "base64_string", "encoding", "type", "content"}
_BASE64 = re.compile(rb"[A-Za-z0-9+/]+={0,2}")


class _Side(Struct, kw_only=True):
    headers: dict[Any, Any] | list[str | tuple[Any, Any]] | None = None
    body: Any = None
    parsed_body: Any = None


class _Request(_Side):
    method: str
    uri: str = ""
    # Before vcrpy 1.0 the URL came in parts.
    protocol: str = ""
    host: str = ""
    port: int = 0
    path: str = ""


class _Status(Struct):
    code: int
    message: str | None = None


class _Response(_Side):
    status: _Status | int | None = None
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
        case {"string": inner} | {"type": "text", "content": inner}:
            return _bytes(inner)
        case {"type": "json", "content": tree}:
            return _json(tree)
        case {"type": "binary", "content": str(text)}:
            return bytes.fromhex(text)
    return None


def _request(saved: _Request) -> Request:
    headers = _headers(saved)
    url = saved.uri or f"{saved.protocol}://{saved.host}:{saved.port}{saved.path}"
    body = _bytes(saved.body) if saved.parsed_body is None else _json(saved.parsed_body)
    if body is not None:
        return foreign.request(saved.method, url, headers, _unwrapped(headers, body))
    if not isinstance(saved.body, dict | list):
        raise ValueError("the request's body is neither text nor bytes; put it in quotes")
    # vcrpy's aiohttp stub saves the argument that was given as `data` or `json`, and not what was sent for it.
    if isinstance(saved.body, dict) and forms.is_form(headers):
        return foreign.request(saved.method, url, headers, urlencode(saved.body, doseq=True).encode())
    return foreign.request(saved.method, url, headers, _json(saved.body), "application/json")


def _unwrapped(headers: Headers, body: bytes) -> bytes:
    """crewAI saves a binary upload as base64 with no mark. The recorded length tells it from an upload of base64."""
    size = len(body.rstrip(b"=")) * 3 // 4
    if header(headers, "content-length") == str(size) and len(body) % 4 == 0 and _BASE64.fullmatch(body):
        binary = foreign.from_base64(body.decode())
        return body if codings.is_text(binary) else binary
    return body


def _response(method: str, saved: _Response) -> Response:
    status = saved.status or saved.status_code
    if status is None:
        raise ValueError("the response has no status")
    if isinstance(status, int):
        status = _Status(status)
    body = _bytes(saved.content if saved.body is None else saved.body)
    if saved.parsed_body is not None:
        body = _json(saved.parsed_body)
    elif body is None and saved.body != {}:
        raise ValueError("the response's body is neither text nor bytes; put it in quotes, under `string`")
    return foreign.response(method, status.code, status.message or "", _headers(saved), body or b"")
