"""The seal: a network namespace that has only loopback.

Only the agent goes inside. The proxy's listening socket is made there and handed out, so the agent reaches the proxy
and nothing else, and the proxy can still go live when it is asked to.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack

PORT = 59599  # every port is free in a new namespace; this one is unlikely to be the agent's own

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 0x1
_LIBC = ctypes.CDLL(None, use_errno=True)


def _unshare() -> None:
    if not sys.platform.startswith("linux"):
        raise OSError("network namespaces need Linux")
    if _LIBC.unshare(_NEW_NETWORK) == 0:
        return
    user, group = os.geteuid(), os.getegid()
    if _LIBC.unshare(_NEW_USER | _NEW_NETWORK) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def enter(channel: socket.socket, ports: "Sequence[int]", spares: int) -> None:
    """Seals this process, which has just been forked. Sends out sockets that were made inside, or what went wrong.

    They are the proxy's listener, a listener on each of the ports, and spares that can connect to a port inside.
    """
    try:
        _unshare()
        with ExitStack() as stack:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            made = [socket.create_server(("127.0.0.1", port), backlog=4096) for port in (PORT, *ports)]
            made += [socket.socket() for _ in range(spares)]
            socket.send_fds(channel, [b"sealed"], [stack.enter_context(one).fileno() for one in made])
    except OSError as error:
        channel.send((error.strerror or str(error)).encode())
        raise


def receive(channel: socket.socket, count: int) -> "list[socket.socket]":
    """The sockets that `enter` sent, in its order. Raises OSError if it failed."""
    words, descriptors, _, _ = socket.recv_fds(channel, 1024, count)
    if not descriptors:
        raise OSError(words.decode() or "the process ended")
    received = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    for one in received:
        one.set_inheritable(False)
    return received
