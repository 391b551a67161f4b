"""The agent's side of one replayed call: passes on its request and each message after it, and owns its socket."""

import asyncio
from typing import Protocol

from msgspec.structs import replace

from samerun_addons import refusals
from samerun_addons.exchange import Exchange, Watcher
from samerun_cassettes import limits, protocols
from samerun_cassettes.model import Message, Request
from samerun_cassettes.protocols.websocket_frames import WebSocketEnd
from samerun_cassettes.wire import codings


class CallListener(Protocol):
    def asked(self, incoming: "IncomingCall", request: Request) -> None: ...

    def said(self, incoming: "IncomingCall", message: Message) -> None: ...

    def gone(self, incoming: "IncomingCall") -> None: ...

    def fault(self, error: Exception) -> None: ...


class IncomingCall(Watcher):
    """A request is its whole body; in gRPC, its first message, since the rest may wait for an answer."""

    def __init__(self, exchange: Exchange, listener: CallListener, grace: float) -> None:
        self.exchange = exchange
        self.request = exchange.request  # with its body, once that has come
        self._socket: WebSocketEnd | None = None
        self._listener = listener
        self._body: bytearray | None = bytearray()  # None once it has been passed on
        self._reader = protocols.reader_for(exchange.request)
        # A gRPC client may wait for the service to speak first. Its request is then empty.
        self._patience = asyncio.get_running_loop().call_later(grace / 2, self.ask_empty) if self._reader else None

    @property
    def may_open_empty(self) -> bool:
        return self._reader is not None

    @property
    def is_upgraded(self) -> bool:
        return self._socket is not None

    def upgrade(self) -> None:
        """From now on, what passes either way is a WebSocket's frames."""
        self._socket = WebSocketEnd("agent")

    def send(self, message: Message) -> None:
        """Sends the agent a WebSocket message. A call that has not upgraded has no way to, and sends nothing."""
        if self._socket:
            self.exchange.send(self._socket.frame(message))

    def request_data(self, data: bytes) -> None:
        if self._reader:
            for frame in self._reader.read(data):
                if self._body is None:
                    kind = protocols.TRAITS[self.exchange.request.protocol].message_kind
                    self._listener.said(self, Message("agent", kind, frame))
                else:
                    self._ask(frame)
        elif self._body is not None:
            self._body += data
            limits.check_body(len(self._body))
        elif self._socket:
            for message in self._socket.read(data):
                if isinstance(message, Message):
                    self._listener.said(self, message)
                else:
                    self.exchange.send(self._socket.frame(message))

    def request_end(self) -> None:
        if self._body is not None:
            self._ask(bytes(self._reader.rest if self._reader else self._body))
        if self._reader:
            self._listener.said(self, Message("agent", "close"))

    def left(self) -> None:
        self._body = None
        self._listener.gone(self)

    def crashed(self, error: Exception) -> None:
        self._body = None
        refusals.fault(self.exchange, error)
        self._listener.fault(error)

    def _ask(self, body: bytes) -> None:
        self._body = None
        if self._patience:
            self._patience.cancel()
        self.request = codings.decode_request(replace(self.exchange.request, body=body))
        self._listener.asked(self, self.request)

    def ask_empty(self) -> None:
        try:
            if self._body is not None:
                self._ask(b"")
        except Exception as error:
            self.crashed(error)
