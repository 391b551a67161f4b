"""A command's life as calls, whose host is the command's name.

`POST stdio://NAME/run` is one process. Its request has the arguments, and the input that the process read before it
first wrote. Each later stretch of input is a message. Its answer is a stream of events:

| Event | The process |
|---|---|
| `output`, `error_output` | Wrote this |
| `awaits: input` | Read the next message |
| `awaits: close` | Had read all its input, to the end |
| `awaits: signal` | Was sent a signal |
| `awaits: rpc` | Is a JSON-RPC server, which by now has read `heard` lines and sent `said` in answers |
| `exit` | Ended with this code, or with minus this signal |

`POST stdio://NAME/rpc` is one line to such a server, and is answered as MCP answers over HTTP: with JSON, with a stream
if other messages came before the result, or with 202 if it is no request.
"""

import base64
from collections.abc import Iterator
from typing import Any

from samerun_cassettes.model import Call, Request, Response
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings, events

SCHEME = "stdio"
JSON = (("content-type", "application/json"),)
STREAM = (("content-type", "text/event-stream"),)
OUTPUTS = {1: "output", 2: "error_output"}  # by descriptor

Event = dict[str, Any]


def is_stdio(request: Request) -> bool:
    return request.url.startswith(f"{SCHEME}:")


def run_request(name: str) -> Request:
    return Request("POST", f"{SCHEME}://{name}/run", JSON)


def rpc_request(name: str) -> Request:
    return Request("POST", f"{SCHEME}://{name}/rpc", JSON)


def framed(payload: bytes) -> bytes:
    return b"data: %s\n\n" % payload


EMPTY_ANSWER = Response(200, STREAM, framed(b'{"exit":0}'))


def field(name: str, data: bytes) -> Event:
    text = codings.as_text(data)
    return {f"{name}_base64": base64.b64encode(data).decode()} if text is None else {name: text}


def data_of(event: Event, name: str) -> bytes:
    """Raises ValueError for bad base64."""
    if name in event:
        return str(event[name]).encode(errors="replace")
    return base64.b64decode(str(event.get(f"{name}_base64", "")))


def parsed(payload: bytes) -> Event:
    tree = jsontext.parse(payload)
    return tree if isinstance(tree, dict) else {}


def events_of(call: Call) -> list[Event]:
    return [parsed(payload) for payload in events.payloads(call.response)] if call.response else []


def exit_code(call: Call) -> int | None:
    code = next((event["exit"] for event in reversed(events_of(call)) if "exit" in event), None)
    return code if isinstance(code, int) else None


def effects(call: Call) -> Event:
    """What a process wrote, read after its request and exited with. How that fell into events is only timing."""
    said, later = events_of(call), [parsed(message.data) for message in call.messages]
    whole: Event = {"exit": exit_code(call)}
    for name, parts in (("input", later), *[(output, said) for output in OUTPUTS.values()]):
        whole |= field(name, b"".join(data_of(part, name) for part in parts))
    return whole


def is_server(call: Call) -> bool:
    """Whether it is a JSON-RPC server's process, whose events wait for that server's own calls and for no others."""
    return call.protocol == "command" and any(event.get("awaits") == "rpc" for event in events_of(call))


class Reader:
    """Cuts the agent's side of a `run` into its messages, one to a line."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def read(self, data: bytes) -> Iterator[bytes]:
        *lines, self.rest = (self.rest + data).split(b"\n")
        return map(bytes, lines)
