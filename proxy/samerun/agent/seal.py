"""The seal: a network namespace that has only loopback.

Only the agent goes inside. The proxy's listening socket is made there and handed out, so the agent reaches the proxy
and nothing else, and the proxy can still go live when it is asked to.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys

PORT = 59599  # every port is free in a new namespace; this one is unlikely to be the agent's own

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 0x1
_ON_PARENT_DEATH = 1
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


def enter(channel: socket.socket) -> None:
    """Seals this process, which has just been forked. Sends out the proxy's socket and a spare, or what went wrong."""
    try:
        _unshare()
        with socket.socket() as spare:
            fcntl.ioctl(spare, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            with socket.create_server(("127.0.0.1", PORT), backlog=4096) as listener:
                socket.send_fds(channel, [b"sealed"], [listener.fileno(), spare.fileno()])
    except OSError as error:
        channel.send((error.strerror or str(error)).encode())
        raise


def receive(channel: socket.socket) -> tuple[socket.socket, socket.socket]:
    """What `enter` sent. The spare socket can connect to a port inside the seal. Raises OSError if it failed."""
    words, descriptors, _, _ = socket.recv_fds(channel, 1024, 2)
    if len(descriptors) != 2:
        raise OSError(words.decode() or "the process ended")
    listener, spare = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    listener.set_inheritable(False)
    spare.set_inheritable(False)
    return listener, spare


def end_with_parent() -> None:
    """An agent in a process group of its own would otherwise outlive a samerun that is killed."""
    if sys.platform.startswith("linux"):
        _LIBC.prctl(_ON_PARENT_DEATH, signal.SIGKILL)
