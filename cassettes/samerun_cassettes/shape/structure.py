"""The form by which a shape compares requests: what the shape keeps, and only the type of all the rest."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.canonical.form import Body, Form, body_of, form_of
from samerun_cassettes.canonical.headers import role_of
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.defaults.places import Places
from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.model import Headers, Request, header
from samerun_cassettes.shape.bodies import is_form, json_in, kept_type
from samerun_cassettes.shape.headers import is_dropped, protocol_value
from samerun_cassettes.shape.places import NOWHERE, Dialect, dialect_of
from samerun_cassettes.shape.routes import method_of, route_of
from samerun_cassettes.shape.trees import Walk
from samerun_cassettes.syntax import jsontext

_TEXT = "<text>"
_OTHER_KEYS = "<other keys>"
_STAND_IN = re.compile(rb"(?<!x)xx++\d+|\d[\d-]*+")


def _in_any_order(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=lambda value: jsontext.dump(value, sort=True))


class _Types(Walk):
    """Walks one request. Ids that tie a result to its call are numbered, so a result under the wrong id differs."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._links: dict[str, int] = {}

    def scalar(self, value: Any, key: str, is_link: bool, depth: int) -> str:
        if isinstance(value, str):
            return f"<id {self._links.setdefault(value, len(self._links) + 1)}>" if is_link else _TEXT
        return "<boolean>" if isinstance(value, bool) else "<number>"

    def members(self, members: dict[str, Any], plain: set[str], places: Places, depth: int) -> dict[str, Any]:
        result = {key: self.member(members, key, places, depth) for key in sorted(plain)}
        if len(plain) < len(members):
            anywhere = places.get("*", NOWHERE)
            others = [self.value(value, "", anywhere, depth) for key, value in members.items() if key not in plain]
            result[_OTHER_KEYS] = _in_any_order(others)
        return result

    def fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """A canonical query, form or multipart body."""
        result: dict[str, Any] = {}
        others = []
        for name, given in fields.items():
            for value in given if isinstance(given, list) else [given]:
                content = value.get("content") if isinstance(value, dict) else value
                kind = self.field(name, content) if isinstance(content, str) else _TEXT
                if value is not None and self.is_field_name(name):
                    result.setdefault(name, []).append(kind)
                else:
                    others.append(kind)
        result = {name: kinds if len(kinds) > 1 else kinds[0] for name, kinds in result.items()}
        return result | {_OTHER_KEYS: _in_any_order(others)} if others else result

    def headers(self, counted: dict[str, str], rules: Rules, defaults: Defaults) -> dict[str, str]:
        """Of a family, only the names that a shape keeps. `host` and `accept` count by a value, which it may not."""
        return {
            name: protocol_value(name, value) or _TEXT
            for name, value in counted.items()
            if role_of(name, rules, defaults) == "named"
            or (name not in ("host", "accept") and self.is_field_name(name) and not is_dropped(name))
        }

    def body(self, body: Body, headers: Headers, data: bytes, dialect: Dialect) -> Body:
        is_multipart = body.kind == "multipart" and kept_type(headers).startswith("multipart/")
        is_fields = is_multipart or (body.kind == "form" and is_form(headers, data))
        if is_fields and isinstance(body.value, dict):
            return replace(body, value=self.fields(body.value))
        tree = body.value if body.kind == "json" else json_in(data)
        if tree is not None:
            return replace(body, kind="json", value=self.tree(tree, dialect.places(tree)))
        # A message with nothing but defaults is empty in Protocol Buffers.
        return Body("bytes", "<bytes>" if data or "protobuf" in header(headers, "content-type") else "")


def _by_place(rules: Rules) -> Rules:
    """The rules that do not read values, which a shape lacks."""
    return replace(rules, mask=(), bind_text=(), unordered=(), tolerance=None)


def form(request: Request, rules: Rules, config: Config) -> Form:
    exact, types = form_of(request, _by_place(rules), config.defaults), _Types(config)
    dialect = dialect_of(request.path, request.headers, json_in(request.body), config.defaults)
    return Form(
        method_of(request),
        "/".join(route_of(request, config, dialect.route)),
        types.fields(exact.query),
        types.headers(exact.headers, rules, config.defaults),
        types.body(exact.body, request.headers, request.body, dialect),
    )


def message(headers: Headers, data: bytes, rules: Rules, config: Config) -> Body:
    body = body_of((), data, _by_place(rules), config.defaults)
    return _Types(config).body(body, (), data, dialect_of("", headers, None, config.defaults))


def likeness(recorded: Request, replayed: Request) -> int:
    """How many stand-ins two requests share. An agent sends back the ones that the shape's answers gave it."""
    one, other = (set(_STAND_IN.findall(b"%s %s" % (it.url.encode(), it.body))) for it in (recorded, replayed))
    return len(one & other)
