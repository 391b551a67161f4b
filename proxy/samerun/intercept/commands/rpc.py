"""The calls of a process that is a JSON-RPC server: one for each line that the agent sends it.

A result goes to the call with its id, and progress to the one with its token. Any other message from the server goes to
the newest call that is open. What fits no call is left to the process's own.

A server that has been replayed is started when its first call goes live. It is sent the handshake again, and none of
the calls in between, which could have effects.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from samerun.intercept.commands.exchange import StdioExchange
from samerun_cassettes.protocols import mcp, stdio
from samerun_cassettes.syntax import jsontext

_HANDSHAKE = ("initialize", "notifications/initialized")
_SERVER_ERROR = -32099


class Pipes(Protocol):
    def to_agent(self, line: bytes) -> None: ...

    def to_server(self, line: bytes) -> None: ...

    def start_server(self) -> bool:
        """Whether it had to be started."""


def _message(line: bytes) -> dict[str, Any]:
    """Of a batch, the first that has an id stands for all."""
    tree = jsontext.parse(line)
    messages = [one for one in (tree if isinstance(tree, list) else [tree]) if mcp.is_message(one)]
    return next((one for one in messages if "id" in one), messages[0] if messages else {})


def is_rpc(line: bytes) -> bool:
    return "method" in _message(line)


def _inside(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


class _Sent(NamedTuple):
    line: bytes
    message: dict[str, Any]

    @property
    def is_request(self) -> bool:
        return "method" in self.message and "id" in self.message


class Rpc:
    def __init__(self, name: str, pipes: Pipes, open_call: Callable[[StdioExchange], None]) -> None:
        self.heard = self.said = 0  # lines from the agent, and lines to it that belong to these calls
        self._name, self._pipes, self._open_call = name, pipes, open_call
        self._open: dict[StdioExchange, _Sent] = {}
        self._handshake: list[_Sent] = []
        self._replayed_ids: list[Any] = []  # the agent has had these answers, so the server's own are dropped

    def ask(self, line: bytes) -> None:
        exchange = StdioExchange(stdio.rpc_request(self._name), self)
        self._open[exchange] = sent = _Sent(line, _message(line))
        self._open_call(exchange)
        exchange.tell(lambda watcher: watcher.request_data(line))
        exchange.tell(lambda watcher: watcher.request_end())
        if not exchange.is_forwarded and sent.message.get("method") in _HANDSHAKE:
            self._handshake.append(sent)
        if exchange.is_forwarded and not sent.is_request:
            self.finished(exchange)

    def from_server(self, line: bytes) -> bool:
        """Gives whether the line belongs to a call."""
        message = _message(line)
        live = {one: sent.message for one, sent in self._open.items() if one.is_forwarded and sent.is_request}
        if "method" in message:
            token = _inside(message, "params", "progressToken")
            owners = [one for one, asked in live.items() if _inside(asked, "params", "_meta", "progressToken") == token]
            owners = (token is not None and owners) or list(live)[-1:]
        else:
            owners = [one for one, asked in live.items() if "id" in message and asked["id"] == message["id"]]
            if not owners and "id" in message and message["id"] in self._replayed_ids:
                self._replayed_ids.remove(message["id"])
                return True
        if owners:
            self._say(owners[0], line, is_last="method" not in message)
        return bool(owners)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[0].tell_left()

    def forwarded(self, exchange: StdioExchange, body: bytes | None) -> None:
        if self._pipes.start_server():
            self._replayed_ids = [sent.message["id"] for sent in self._handshake if sent.is_request]
            for sent in self._handshake:
                if sent is not self._open[exchange]:
                    self._pipes.to_server(sent.line)
        self._pipes.to_server(body or self._open[exchange].line)

    def answered(self, exchange: StdioExchange, payload: bytes) -> None:
        sent, message = self._open[exchange], _message(payload)
        if not sent.is_request:
            return
        if not message:  # a rule's fixed answer
            payload = jsontext.dump({"jsonrpc": "2.0", "id": sent.message["id"], "result": jsontext.parse(payload)})
        if "method" not in message:
            self._replayed_ids.append(sent.message["id"])
        self._say(exchange, payload.strip().replace(b"\n", b" "), is_last="method" not in message)

    def finished(self, exchange: StdioExchange) -> None:
        self._open.pop(exchange, None)
        exchange.tell_end()

    def refused(self, exchange: StdioExchange, message: str) -> None:
        if self._open[exchange].is_request:
            error = {"code": _SERVER_ERROR, "message": message}
            answer = {"jsonrpc": "2.0", "id": self._open[exchange].message["id"], "error": error}
            self.answered(exchange, jsontext.dump(answer))
        else:
            self.finished(exchange)

    def _say(self, exchange: StdioExchange, line: bytes, *, is_last: bool) -> None:
        exchange.tell_payload(line, is_last=is_last)
        if is_last:
            del self._open[exchange]
        self.said += 1
        self._pipes.to_agent(line)
