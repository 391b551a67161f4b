"""One socket of a `Driver`: to the client, or to a service. It holds no bytes but those that wait to be written."""

import asyncio
import socket
from typing import Protocol, cast

from mitmproxy.connection import Connection

READ = 64 * 1024  # bytes at a time


class Owner(Protocol):
    def made(self, link: "Link") -> None: ...

    def received(self, link: "Link", data: bytes) -> None: ...

    def ended(self, link: "Link") -> None:
        """The other side will send no more, but may still read."""

    def drained(self) -> None: ...

    def lost(self, link: "Link") -> None:
        """The socket is being closed. This comes last, and always."""


class Link(asyncio.BufferedProtocol):
    transport: asyncio.Transport

    def __init__(self, owner: Owner, connection: Connection, sock: socket.socket, buffer: memoryview) -> None:
        """`buffer` may be shared by all links of one event loop."""
        self.connection, self.socket = connection, sock
        self.is_full = False  # whether more than 64 KiB wait to be written
        self.is_reported_closed = False  # whether the layers have been told
        self.owes_acknowledgement = False  # whether nothing has been written since the last read
        self.handshake: int | None = 0  # bytes read, until TLS and any tunnel are set up
        self._owner, self._buffer = owner, buffer

    def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.owes_acknowledgement = False
            self.transport.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._owner.made(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.owes_acknowledgement = True
        self._owner.received(self, bytes(self._buffer[:nbytes]))

    def eof_received(self) -> bool:
        self._owner.ended(self)
        return True

    def pause_writing(self) -> None:
        self.is_full = True

    def resume_writing(self) -> None:
        self.is_full = False
        asyncio.get_running_loop().call_soon(self._owner.drained)  # a transport may not be closed from here

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_full = False
        self._owner.lost(self)
