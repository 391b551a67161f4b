"""Whole messages out of the bytes of a WebSocket or a gRPC request, and WebSocket frames out of messages."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Literal
from urllib.parse import quote

from wsproto import events
from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.extensions import PerMessageDeflate

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Headers, Message, Request, header, without

Sender = Literal["agent", "service"]

_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3


def is_grpc(request: Request) -> bool:
    kind = header(request.headers, "content-type")
    return kind.startswith("application/grpc") and not kind.startswith("application/grpc-web")


def grpc_status(code: int, message: str) -> Headers:
    """The trailers that end a gRPC call. The message is cut short, since clients refuse metadata past 8 KiB."""
    return (("grpc-status", str(code)), ("grpc-message", quote(message.encode()[:2000], safe=" :#$(),")))


def check_size(size: int) -> None:
    if size > limits.BODY:
        raise LimitError(f"a body is past the limit of {limits.BODY // limits.MIB} MiB")


class GrpcReader:
    def __init__(self) -> None:
        self.rest = bytearray()

    def read(self, data: bytes) -> Iterator[bytes]:
        """Each message that is now whole, with its five-byte prefix."""
        self.rest += data
        check_size(len(self.rest))
        while len(self.rest) >= (size := 5 + int.from_bytes(self.rest[1:5])):
            message = bytes(self.rest[:size])
            del self.rest[:size]
            yield message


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
                check_size(len(self._message))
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


def handshake(request: Request, recorded: Headers) -> Headers:
    """The recorded headers of a 101, made to fit the request that asks now, and with no extension."""
    key = header(request.headers, "sec-websocket-key").encode("latin-1")
    accept = base64.b64encode(hashlib.sha1(key + _ACCEPT_SUFFIX, usedforsecurity=False).digest()).decode()
    kept = without(recorded, "upgrade", "connection", "sec-websocket-accept", "sec-websocket-extensions")
    return (("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", accept), *kept)
