"""Sockets that reach a port inside a seal, and nothing outside it.

A socket stays in the namespace in which it was made. samerun cannot join that namespace, since it has threads, so a
small process does so when the first socket is needed, and then makes one for each byte that it is sent.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import os
import socket
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import subprocess

_PATIENCE = 20.0  # seconds
_MAKER = """
import ctypes, socket, sys
line = socket.socket(fileno=0)
if any(ctypes.CDLL(None).setns(int(descriptor), 0) for descriptor in sys.argv[1:]):
    sys.exit(1)
while family := line.recv(1):
    try:
        with socket.socket(family[0]) as made:
            socket.send_fds(line, [b"!"], [made.fileno()])
    except OSError:
        line.send(b"!")
"""


class Inside:
    def __init__(self, namespaces: "Sequence[int]") -> None:
        """Takes over the descriptors of the namespaces to join, in that order."""
        self._namespaces = list(namespaces)
        self._maker: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    @property
    def pid(self) -> "int | None":
        """Of the process that makes the sockets, which is in the seal but is none of the agent's."""
        return self._maker[0].pid if self._maker else None

    def new_socket(self, family: int) -> socket.socket:
        _, line = self._maker = self._maker or self._start()
        line.send(bytes([family]))
        _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
        if not descriptors:
            raise OSError("no socket could be made inside the seal")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def _start(self) -> "tuple[subprocess.Popen[bytes], socket.socket]":
        import subprocess

        if not self._namespaces:  # its sockets would be made outside
            raise OSError("the seal is closed")
        ours, theirs = socket.socketpair()
        ours.settimeout(_PATIENCE)
        command = [sys.executable, "-IS", "-c", _MAKER, *map(str, self._namespaces)]
        with theirs:
            return subprocess.Popen(command, stdin=theirs.fileno(), pass_fds=self._namespaces, process_group=0), ours

    def close(self) -> None:
        if self._maker:
            process, line = self._maker
            line.close()
            process.kill()
            process.wait()
        for descriptor in self._namespaces:
            os.close(descriptor)
        self._maker, self._namespaces = None, []
