"""A network namespace in which every address is local, so that nothing leaves and every attempt can be seen.

With no route a connection would fail before it sent a packet, and leave no trace of where it was going. Here it is
refused by the namespace's own kernel, and a tap reads the address off that refusal.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import suppress

OWN_ADDRESS = "192.0.2.99"  # lookups with AI_ADDRCONFIG fail on a machine that has only a loopback address

NETWORK, MOUNTS, _NEW_USER = 0x40000000, 0x20000, 0x10000000
_SET_FLAGS, _UP, _LOOPBACK = 0x8914, 0x1, 1
_NEW_ADDRESS, _NEW_ROUTE, _REQUEST_TO_CREATE = 20, 24, 0x601
_ATTACH_FILTER, _IP_PKTINFO = 26, 8
_LIBC = ctypes.CDLL(None, use_errno=True)

# Classic BPF. It keeps a TCP segment that has ACK, and SYN or RST: a connection that is accepted or refused.
_ANSWERS_A_SYN = (
    (0x50, 0, 0, 13),  # load the flags, after the IP header whose length is in X
    (0x45, 0, 2, 0x10),  # drop it without ACK
    (0x45, 0, 1, 0x06),  # drop it with neither SYN nor RST
    (0x06, 0, 0, 80),
    (0x06, 0, 0, 0),
)
_HEADER_LENGTH = {socket.AF_INET: (0xB1, 0, 0, 0), socket.AF_INET6: (0x01, 0, 0, 0)}  # IPv6's is not passed on


def current(kind: str = "net") -> str:
    if not sys.platform.startswith("linux"):
        raise OSError("namespaces need Linux")
    return os.readlink(f"/proc/self/ns/{kind}")


def unshare(kind: int = NETWORK) -> bool:
    """Gives whether that took a user namespace too, in which other users' files belong to nobody."""
    if _LIBC.unshare(kind) == 0:
        return False
    user, group = os.geteuid(), os.getegid()
    if _LIBC.unshare(_NEW_USER | kind) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return True


def make_every_address_local() -> None:
    """As `ip link set lo up`, `ip address add OWN_ADDRESS dev lo` and `ip route add local default dev lo` would."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    address = struct.pack("4BIHH4s", socket.AF_INET, 32, 0, 0, _LOOPBACK, 8, 2, socket.inet_aton(OWN_ADDRESS))
    routes = [struct.pack("8BIHHI", family, 0, 0, 0, 254, 3, 254, 2, 0, 8, 4, _LOOPBACK) for family in _HEADER_LENGTH]
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as netlink:
        for kind, body in ((_NEW_ADDRESS, address), *[(_NEW_ROUTE, route) for route in routes]):
            netlink.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_TO_CREATE, 0, 0) + body)


def _tcp_tap(family: socket.AddressFamily) -> socket.socket:
    steps = (_HEADER_LENGTH[family], *_ANSWERS_A_SYN)
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    tap = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
    tap.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
    tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    return tap


def _icmp_tap(family: socket.AddressFamily) -> socket.socket:
    protocol = socket.IPPROTO_ICMP if family == socket.AF_INET else socket.IPPROTO_ICMPV6
    return socket.socket(family, socket.SOCK_RAW, protocol)


def _name_server(family: socket.AddressFamily) -> socket.socket:
    """It is told the address of each question, since the answer has to come from there."""
    server = socket.socket(family, socket.SOCK_DGRAM)
    if family == socket.AF_INET:
        server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    else:
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    server.bind(("", 53))
    return server


def taps() -> "list[socket.socket]":
    """The sockets that `intercept/taps.py` reads. A kernel may have no IPv6, and a root may have no raw sockets."""
    made = []
    for family in _HEADER_LENGTH:
        for make in (_tcp_tap, _icmp_tap, _name_server):
            with suppress(OSError):
                made.append(make(family))
    return made
