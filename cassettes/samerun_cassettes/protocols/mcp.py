"""MCP, and the JSON-RPC that it is written in.

The client picks its ids and progress tokens, so they do not count, and answers must echo them.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from samerun_cassettes.model import Headers, Request, header
from samerun_cassettes.protocols import websocket
from samerun_cassettes.syntax import jsontext

Role = Literal["id", "progressToken"]
Ids = dict[tuple[int, Role], str | int]  # by the message's position in its batch

# In the `_meta` of a subscription's events: the id of the request that opened it.
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


def is_in_session(headers: Headers) -> bool:
    return bool(header(headers, "mcp-session-id") or header(headers, "mcp-protocol-version"))


def is_socket(headers: Headers) -> bool:
    return header(headers, websocket.SUBPROTOCOLS) == "mcp"


def is_listening(request: Request) -> bool:
    """Whether this is the GET that a client opens in the background, if it gets to it before it is done."""
    return (
        request.method == "GET"
        and "text/event-stream" in header(request.headers, "accept")
        and is_in_session(request.headers)
    )


def error_fields(request: Request) -> dict[str, object]:
    """What an error's JSON needs if this may be MCP's client, which shows only an error that is JSON-RPC's too."""
    accepted = header(request.headers, "accept")
    if "application/json" in accepted and "text/event-stream" in accepted:
        return {"jsonrpc": "2.0", "id": None}
    return {}


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "jsonrpc" in value


def _messages(tree: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    for position, message in enumerate(tree if isinstance(tree, list) else [tree]):
        if is_message(message):
            yield position, message


def _params(message: dict[str, Any]) -> dict[str, Any]:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def take_ids(tree: Any, fresh_meta: tuple[str, ...]) -> Ids:
    """Takes the client's ids out of its requests, in place. A reply to the server keeps the server's id."""
    ids: Ids = {}
    for position, message in _messages(tree):
        if "method" not in message:
            continue
        params = _params(message)
        if isinstance(message.get("id"), str | int):
            ids[position, "id"], message["id"] = message["id"], "<id>"
        if message["method"] == "notifications/cancelled":
            params.pop("requestId", None)
        if isinstance(meta := params.get("_meta"), dict):
            if isinstance(meta.get("progressToken"), str | int):
                ids[position, "progressToken"], meta["progressToken"] = meta["progressToken"], "<id>"
            for name in fresh_meta:
                meta.pop(name, None)
            if not meta:
                del params["_meta"]
        if message.get("params") == {}:
            del message["params"]
    return ids


def _echoes(message: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Role]]:
    """The places at which a server's message may repeat one of the client's ids."""
    yield (_params(message), "progressToken", "progressToken") if "method" in message else (message, "id", "id")
    content = message.get("params") or message.get("result")
    if isinstance(content, dict) and isinstance(meta := content.get("_meta"), dict):
        yield meta, _SUBSCRIPTION, "id"


def answer_with(payload: bytes, ids: Mapping[tuple[Role, str | int], str | int]) -> bytes:
    """A message from the server, with each recorded id changed to the one that the replay sent."""
    tree = jsontext.parse(payload) if b'"jsonrpc"' in payload else None
    changed = False
    for _, message in _messages(tree):
        for holder, name, role in _echoes(message):
            old = holder.get(name)
            if isinstance(old, str | int) and ids.get((role, old), old) != old:
                holder[name], changed = ids[role, old], True
    return jsontext.dump(tree) if changed else payload
