"""The canonical form of a request: what it means, without how it happened to be spelled.

Two requests match exactly when their forms are equal. Credentials are removed before a request comes here.
"""

import hashlib
import re
import string
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes.canonical import headers as request_headers
from samerun_cassettes.canonical import hidden, inner, ruled
from samerun_cassettes.config import Rules
from samerun_cassettes.defaults.table import Defaults, MadeUp
from samerun_cassettes.model import Headers, Request, header
from samerun_cassettes.protocols import mcp
from samerun_cassettes.syntax import jsontext, patterns
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire import codings, forms

WHOLE_BODY = "$"  # the one `ignore` path that also covers a body that does not parse


class Body(Struct, frozen=True):
    """`kind` keeps a form apart from JSON with the same fields. The rest of the fields do not count."""

    kind: str
    value: Any
    bound: dict[Location, Any] = {}
    rpc_ids: mcp.Ids = {}
    texts: dict[ruled.TextPlace, ruled.BoundText] = {}  # of the whole request
    tolerance: float = 0.0

    @property
    def has_made_up_values(self) -> bool:
        return bool(self.bound or self.texts or self.rpc_ids)


class Form(Struct, frozen=True):
    method: str
    path: str
    query: dict[str, Any]
    headers: dict[str, Any]
    body: Body

    def digest(self) -> str:
        parts = [self.method, self.path, self.query, self.headers, self.body.kind, self.body.value]
        return hashlib.sha256(jsontext.dump(parts, sort=True)).hexdigest()[:16]


def _leaf(data: bytes | None) -> Any:
    if data is None or (text := codings.as_text(data)) is None:
        return data and hidden.binary(data)
    return text


def _by_name(pairs: list[tuple[bytes, Any]]) -> dict[str, Any]:
    """Values of one name keep their order. A name given once has its value alone, so that `$.name` finds it."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name.decode(errors="backslashreplace"), []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in grouped.items()}


def _fields(encoded: bytes) -> dict[str, Any]:
    return _by_name([(name, _leaf(value)) for name, value in forms.fields(encoded)])


def _part(part: forms.Part) -> Any:
    lines = [line.partition(b":") for line in part.head.split(b"\r\n")]
    head = _by_name([(name.lower(), _leaf(value.strip())) for name, _, value in lines])
    is_plain_field = len(head) == 1 and b"filename" not in part.head and part.name
    return _leaf(part.content) if is_plain_field else {"head": head, "content": _leaf(part.content)}


def _parsed(headers: Headers, body: bytes) -> tuple[str, Any]:
    if (tree := inner.exact_json(body)) is not None:
        return "json", tree
    if b"=" in body and forms.is_form(headers) and body.lstrip()[:1] not in (b"{", b"[", b"<"):
        return "form", _fields(body)
    if parts := forms.parts(headers, body):
        return "multipart", _by_name([(part.name, _part(part)) for part in parts])
    return "bytes", _leaf(body)


def _without(fields: Any, names: frozenset[str] | set[str]) -> Any:
    if not (names and isinstance(fields, dict)):
        return fields
    return {name: value for name, value in fields.items() if name.lower() not in names}


def _presigned_fields(query: dict[str, Any], defaults: Defaults) -> set[str]:
    names = {name.lower() for name in query}
    return {
        field
        for mark in names & defaults.presigned.keys()
        if names.intersection(defaults.presigned_only_with.get(mark, (mark,)))
        for field in (mark, *defaults.presigned[mark])
    }


def _without_made_up(fields: Any, made_up: Sequence[MadeUp]) -> Any:
    """The fields of a query or a body, or the text of an XML body, with a gap for each value that an SDK made up."""
    if isinstance(fields, str) and fields.startswith("<"):
        masks = [f"(?i)(?<=<{one.name}>){one.value}(?=</)" for one in made_up if f"<{one.name}>" in fields.lower()]
        return hidden.masked(fields, [patterns.compiled(mask) for mask in masks])
    if not isinstance(fields, dict):
        return fields
    spellings = {one.name: one.value for one in made_up}
    return fields | {
        name: hidden.gap_for(value)
        for name, value in fields.items()
        if name.lower() in spellings and isinstance(value, str) and re.fullmatch(spellings[name.lower()], value)
    }


def _made_up_fields(request: Request, query: dict[str, Any], defaults: Defaults) -> list[MadeUp]:
    action = re.match(rb"Action=(\w+)", request.body)
    operation = (
        header(request.headers, "x-amz-target").rpartition(".")[2]
        or (action[1].decode() if action else query.get("Action"))
        or f"{request.method} {request.path}"
    )
    return [one for one in defaults.aws_made_up_fields if re.fullmatch(one.operation, str(operation))]


def body_of(
    headers: Headers,
    data: bytes,
    rules: Rules,
    defaults: Defaults,
    tokens: frozenset[str] = frozenset(),
    made_up: Sequence[MadeUp] = (),
) -> Body:
    kind, value = _parsed(headers, data)
    rpc_ids = {}
    if kind != "bytes":
        value = _without(value, tokens)
        rpc_ids = mcp.take_ids(value, defaults.mcp_meta)
    elif WHOLE_BODY in rules.ignore:
        value = None
    bound: dict[Location, Any] = {}
    if kind != "bytes" or isinstance(value, str):
        value, bound = ruled.by_paths(value, rules, defaults)
    if made_up:
        value = _without_made_up(value, made_up)
    value = ruled.in_order(value, rules)
    texts = ruled.bound_texts("body", value, rules)
    return Body(kind, ruled.masked(value, rules), bound, rpc_ids, texts, rules.tolerance or 0.0)


def form_of(request: Request, rules: Rules, defaults: Defaults) -> Form:
    url = urlsplit(request.url)
    headers = request_headers.counted(request, rules, defaults)
    is_aws = ".amazonaws.com" in url.netloc or any(name.lower() in defaults.aws_headers for name, _ in request.headers)
    tokens = defaults.aws_idempotency_tokens if is_aws else frozenset()
    query = _fields(url.query.encode(errors="replace")) if url.query else {}
    made_up = _made_up_fields(request, query, defaults) if is_aws else []
    if query:
        query = _without_made_up(query, made_up)
        query = _without(
            query, {*tokens, *_presigned_fields(query, defaults), *[name.lower() for name in rules.ignore_query]}
        )
    path = quote(url.path, safe=string.punctuation, errors="replace") or "/"
    body = body_of(request.headers, request.body, rules, defaults, tokens, made_up)
    for part, value in (("path", path), ("query", query), ("header", headers)):
        if texts := ruled.bound_texts(part, value, rules):
            body = replace(body, texts=body.texts | texts)
    path, query, headers = ruled.masked([path, query, headers], rules)
    return Form(request.method, path, query, headers, body)
