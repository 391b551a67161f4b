"""What the engine offers an addon. Nothing reaches a service unless an addon calls `forward`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from samerun_cassettes.model import Headers, Request


class Caller(NamedTuple):
    """The client's address, and the credentials in its proxy URL."""

    address: str
    user: str = ""
    password: str = ""


class Watcher:
    """Is told what passes between the agent and the proxy, just before the agent is.

    The last thing that it hears is `left`, `dropped`, or the later of the two ends. After a 101, the data of both sides
    is WebSocket frames.
    """

    def request_data(self, data: bytes) -> None: ...

    def request_end(self) -> None: ...

    def response_head(self, status: int, reason: str, headers: Headers) -> None: ...

    def response_data(self, data: bytes) -> None: ...

    def response_end(self, trailers: Headers) -> None: ...

    def dropped(self, error: str) -> None:
        """The connection is being dropped on the agent."""

    def left(self) -> None:
        """The agent has hung up."""

    def crashed(self, error: Exception) -> None:
        """One of the methods above raised. The watcher hears no more, and the exchange goes on without it."""


class Exchange(Protocol):
    """One request and its answer, over HTTP/1 or HTTP/2."""

    request: Request  # without its body
    caller: Caller
    direct: bool  # its address is the proxy's own
    proxied: bool  # sent as to a proxy: in a tunnel, or with its whole URL
    answered: bool  # whether the head of an answer has gone out

    def watch(self, watcher: Watcher) -> None: ...

    def space_end(self, delay: Callable[[], float]) -> None:
        """The last bytes of a forwarded answer will wait for as many seconds as `delay` gives, until it gives 0."""

    def forward(self, *, headers: Headers | None = None, body: bytes | None = None) -> None:
        """Sends the request to its service, with these headers or this body in place of its own. Relays the answer."""

    def set_answer_header(self, name: str, value: str) -> None:
        """The answer will have this header. Watchers do not see it."""

    def respond(self, status: int, reason: str, headers: Headers, *, empty: bool = False) -> None:
        """Sends the head, framed for this client unless it has a length. With `empty`, only `finish` follows."""

    def send(self, data: bytes) -> None: ...

    def finish(self, trailers: Headers = ()) -> None: ...

    def drop(self, error: str = "") -> None: ...


class Addon(Protocol):
    @property
    def may_connect(self) -> bool:
        """While false, the engine refuses every outgoing connection, whoever asks for it."""

    def open(self, exchange: Exchange) -> None:
        """A request's head has come."""

    def fault(self, error: Exception) -> None:
        """`open`, or the engine, has raised. The agent has had a 599 or a dropped connection."""


def reply(exchange: Exchange, status: int, reason: str, body: bytes, headers: Headers = ()) -> None:
    """A whole answer of the proxy's own."""
    is_empty = not body or exchange.request.method == "HEAD"
    exchange.respond(status, reason, (*headers, ("content-length", str(len(body)))), empty=is_empty)
    if not is_empty:
        exchange.send(body)
    exchange.finish()
