"""Which known protocol a request speaks, and so where its values and those of its answer are kept."""

import re
from functools import cache
from typing import Any, NamedTuple

from samerun_cassettes.defaults import places as known
from samerun_cassettes.defaults.places import Places
from samerun_cassettes.defaults.table import Defaults, ModelApi
from samerun_cassettes.model import Headers
from samerun_cassettes.protocols import mcp

NOWHERE: Places = {}

_MCP_METHOD = re.compile(known.MCP_METHOD)


def _folded(key: str) -> str:
    return key.replace("_", "").lower()


def _prepared(places: Places, done: dict[int, Places]) -> Places:
    # A schema's places contain themselves.
    if id(places) not in done:
        result = done[id(places)] = {}
        for key, inner in places.items():
            result[_folded(key)] = inner if key == known.HERE else _prepared(inner, done)
    return done[id(places)]


@cache
def _model_apis(defaults: Defaults) -> list[tuple[ModelApi, Places]]:
    return [(api, _prepared(api.places, {})) for api in defaults.model_apis if api.places]


_JSON_RPC, _MCP = _prepared(known.JSON_RPC, {}), _prepared(known.MCP, {})


def under(places: Places, key: str) -> Places:
    if not places:
        return NOWHERE
    inner: Places = places.get(_folded(key) or "*") or places.get("*", NOWHERE)
    return inner


def _first(tree: Any) -> dict[str, Any]:
    message = tree[0] if isinstance(tree, list) and tree else tree
    return message if isinstance(message, dict) else {}


def _has_mcp_method(message: dict[str, Any]) -> bool:
    return mcp.is_message(message) and bool(_MCP_METHOD.fullmatch(str(message.get("method"))))


class Dialect(NamedTuple):
    """What one call speaks."""

    model_places: Places = NOWHERE
    route: re.Match[str] | None = None  # the protocol's own end of the path
    is_mcp: bool = False  # which a JSON-RPC answer, having no method, cannot show by itself

    def places(self, tree: Any) -> Places:
        message = _first(tree)
        if self.model_places or not mcp.is_message(message):
            return self.model_places
        is_mcp = _has_mcp_method(message) if "method" in message else self.is_mcp
        return _MCP if is_mcp else _JSON_RPC

    def answered_with(self, body: bytes) -> "Dialect":
        """The stream of MCP's first transport shows what it is only by the handshake in its answer."""
        return self._replace(is_mcp=True) if b'"protocolVersion"' in body else self


def dialect_of(path: str, headers: Headers, body: Any, defaults: Defaults) -> Dialect:
    """`body` is the request's JSON, or None."""
    if isinstance(body, dict):
        for api, places in _model_apis(defaults):
            if route := api.route_in(path, body):
                return Dialect(places, route)
    return Dialect(is_mcp=mcp.is_in_session(headers) or mcp.is_socket(headers) or _has_mcp_method(_first(body)))
