"""The preloaded library's messages. Each comes on a connection of its own, and its first byte is its kind.

| Kind | Holds | Reply |
|---|---|---|
| `C` | An address, and the socket that is to connect there | `GO_ON`, or what `connect` gives: 0 or an errno |
| `P` | A socket that samerun has connected | 0, and the address that it was meant for |
| `D`, `R` | As `C` and `P`, for a UDP socket and port 53 | Likewise |
| `N`, `M` | A name that is about to be looked up; one that was not found | `GO_ON`; or 0, with an address or none |
| `F` | A name, and the addresses that were found | |
| `L` | An address at which the agent now listens | |
| `E` | A process id, and the file that it runs | |
| `O` | A process id, the descriptor of its output, and the first that it wrote there with a brace in front | |
"""

import asyncio
import socket
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

GO_ON = -1

_SIZES = {socket.AF_INET.value: 16, socket.AF_INET6.value: 28}
_MAPPED = bytes(10) + b"\xff\xff"


def addresses_in(data: bytes) -> Iterator[tuple[str, int]]:
    """Reads `sockaddr`s. An IPv4 address is given as such, also where an IPv6 socket names it."""
    while len(data) >= 16 and len(data) >= (size := _SIZES.get(family := struct.unpack_from("H", data)[0], 1 << 16)):
        packed = data[4:8] if family == socket.AF_INET else data[8:24].removeprefix(_MAPPED)
        yield socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed), data[2] << 8 | data[3]
        data = data[size:]


class LibraryMessage:
    """Whoever is given one ends it with `reply`, at once or later. The agent may be waiting for that."""

    def __init__(self, line: socket.socket, data: bytes, descriptors: list[int]) -> None:
        self.kind, self.data, self.descriptors = data[:1], data[1:], descriptors
        self.line = line

    @property
    def name(self) -> str:
        return self.data.partition(b"\0")[0].decode("latin-1").lower().removesuffix(".")

    @property
    def of_process(self) -> tuple[int, bytes]:
        """The process id, and the rest."""
        return int.from_bytes(self.data[:4], sys.byteorder), self.data[4:]

    def reply(self, code: int = GO_ON, data: bytes = b"") -> None:
        for descriptor in self.descriptors:  # first, so that the agent's own close is the last
            socket.close(descriptor)
        self.descriptors = []
        with suppress(OSError), self.line:
            self.line.send(struct.pack("i", code) + data)


class ControlSocket:
    """Hands over each message in the order in which they were sent, as far as one was sent before the next."""

    def __init__(self, listener: socket.socket, handle: Callable[[LibraryMessage], None]) -> None:
        self._listener, self._handle = listener, handle
        self._silent: set[socket.socket] = set()
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), self.catch_up)

    def catch_up(self) -> None:
        for _ in range(256):
            try:
                line, _ = self._listener.accept()
            except OSError:
                return
            line.setblocking(False)
            self._read(line)

    def close(self) -> None:
        self.catch_up()
        for one in (self._listener, *self._silent):
            self._loop.remove_reader(one.fileno())
            one.close()

    def _read(self, line: socket.socket) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(line, 4096, 4)
        except BlockingIOError:
            self._silent.add(line)
            self._loop.add_reader(line.fileno(), self._read, line)
            return
        except OSError:
            data, descriptors = b"", []
        if line in self._silent:
            self._silent.remove(line)
            self._loop.remove_reader(line.fileno())
        self._handle(LibraryMessage(line, data, descriptors))
