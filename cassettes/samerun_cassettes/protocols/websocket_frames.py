"""Whole messages out of a WebSocket's bytes, and frames out of messages.

Only a running proxy needs this. It lies apart from `websocket`, so that no other command waits for wsproto to load.
"""

from collections.abc import Iterator
from typing import Literal

from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.extensions import PerMessageDeflate

from samerun_cassettes import limits
from samerun_cassettes.model import Message

Sender = Literal["agent", "service"]


class WebSocketEnd:
    """The end of a WebSocket that reads what `sender` sends."""

    def __init__(self, sender: Sender, extensions: str = "") -> None:
        agreed = []
        if "permessage-deflate" in extensions:
            agreed.append(PerMessageDeflate())
            agreed[0].finalize(extensions)
        self._sender = sender
        self._connection = Connection(ConnectionType.SERVER if sender == "agent" else ConnectionType.CLIENT, [*agreed])
        self._message = bytearray()

    @property
    def unfinished(self) -> int:
        """How many decoded bytes it holds of a message that has not ended."""
        return len(self._message)

    def read(self, data: bytes) -> Iterator[Message | events.Ping]:
        if self._connection.state in (ConnectionState.CLOSED, ConnectionState.REMOTE_CLOSING):
            return
        self._connection.receive_data(data)
        for event in self._connection.events():
            if isinstance(event, events.Ping):
                yield event
            elif isinstance(event, events.CloseConnection):
                yield Message(self._sender, "close", f"{int(event.code)} {event.reason or ''}".encode())
            elif isinstance(event, events.Message):
                is_text = isinstance(event.data, str)
                self._message += event.data.encode() if is_text else event.data
                limits.check_body(len(self._message))
                if event.message_finished:
                    yield Message(self._sender, "text" if is_text else "binary", bytes(self._message))
                    self._message.clear()

    def frame(self, message: Message | events.Ping) -> bytes:
        """The frame that sends a message, or answers a ping. Empty once this end has closed."""
        state, event = self._connection.state, _event(message)
        may_close = state is ConnectionState.REMOTE_CLOSING and isinstance(event, events.CloseConnection)
        return self._connection.send(event) if state is ConnectionState.OPEN or may_close else b""


def _event(message: Message | events.Ping) -> events.Event:
    if isinstance(message, events.Ping):
        return message.response()
    if message.kind == "binary":
        return events.BytesMessage(message.data)
    text = message.data.decode(errors="replace")
    if message.kind == "text":
        return events.TextMessage(text)
    code, _, reason = text.partition(" ")
    return events.CloseConnection(int(code) if code.isdecimal() and len(code) == 4 else 1000, reason or None)
