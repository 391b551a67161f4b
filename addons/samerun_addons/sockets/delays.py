"""Keeps TCP from adding 40 ms to a call.

Nagle's algorithm holds a small write until the last one is acknowledged, and the receiver delays that acknowledgement
in the hope of an answer to send it with. So a head and a body that are written apart wait for each other.
"""

import socket
from contextlib import suppress

_QUICKACK = getattr(socket, "TCP_QUICKACK", None)  # Linux only


def send_at_once(sock: socket.socket) -> None:
    """asyncio does this for the sockets that it makes, but not for those of a listener that it is given."""
    with suppress(OSError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def acknowledge(sock: socket.socket) -> None:
    """For after each read, since the setting does not last.

    urllib3 leaves Nagle's algorithm on toward a proxy. So do many services, whose first answer then waits behind their
    TLS tickets.
    """
    if _QUICKACK is not None:
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
