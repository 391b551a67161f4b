"""The seal: a network namespace with no way out.

Only the agent goes inside. The proxy's listening socket is made there and handed out, so the agent reaches the proxy
and nothing else, and the proxy can still go live when it is asked to.

This file imports only the standard library: `--preload` runs it under the agent's own interpreter.
"""

import json
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from samerun.agent import namespace
from samerun.agent.inside import Inside

PORT, REDIRECT_PORT = 59599, 59598  # every port is free in a new namespace; these are unlikely to be the agent's own

_MOST_DESCRIPTORS = 253  # in one message


class LibrarySockets(NamedTuple):
    """Where the preloaded library sends its messages, and where the connections that samerun takes arrive."""

    control: socket.socket
    redirected: socket.socket

    @classmethod
    def listening(cls, name: str, port: int) -> "LibrarySockets":
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        control.bind(f"\0{name}")
        control.listen(4096)
        return cls(control, socket.create_server(("127.0.0.1", port), backlog=4096))


class Seal(NamedTuple):
    """What samerun holds of a seal."""

    listener: socket.socket
    library: "LibrarySockets | None"
    allowed: "Sequence[socket.socket]"  # a listener on each allowed port
    inside: Inside
    taps: "Sequence[socket.socket]"
    namespace: str  # as /proc/PID/ns/net names it
    has_own_users: bool
    inherited: "Sequence[int]"  # descriptors that were network sockets. All but the standard three are closed

    def close(self) -> None:
        for one in (*self.allowed, *self.taps):
            one.close()
        self.inside.close()


def _is_network_socket(descriptor: int) -> bool:
    if not (stat.S_ISSOCK(os.fstat(descriptor).st_mode) and os.get_inheritable(descriptor)):
        return False
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        return copy.family in (socket.AF_INET, socket.AF_INET6)


def _close_inherited() -> "list[int]":
    """A socket stays in the namespace in which it was made, so one that is handed down would lead out."""
    found = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own descriptor is gone
            if _is_network_socket(descriptor):
                found.append(descriptor)
                if descriptor > 2:
                    os.close(descriptor)
    return found


def _namespaces(has_own_users: bool) -> "tuple[str, ...]":
    """In the order in which they can be joined."""
    return ("user", "net") if has_own_users else ("net",)


def enter(channel: socket.socket, ports: "Sequence[int]", control: str = "") -> None:
    """Seals this process, which has just been forked. Sends out sockets that were made inside, or what went wrong."""
    try:
        outside = namespace.current()
        has_own_users = namespace.unshare()
        if namespace.current() == outside:  # its routes are changed below, and its processes are ended later
            raise OSError("the system gave no new namespace")
        facts = [namespace.current(), has_own_users, _close_inherited()]
        namespace.make_every_address_local()
        with ExitStack() as stack:
            made = [socket.create_server(("127.0.0.1", port), backlog=4096) for port in (PORT, *ports)]
            made[1:1] = LibrarySockets.listening(control, REDIRECT_PORT) if control else ()
            made += namespace.taps()
            joined = [open(f"/proc/self/ns/{kind}", "rb") for kind in _namespaces(has_own_users)]  # noqa: SIM115
            descriptors = [stack.enter_context(one).fileno() for one in joined]
            descriptors += [stack.enter_context(one).fileno() for one in made]
            socket.send_fds(channel, [json.dumps(facts).encode()], descriptors)
    except OSError as error:
        channel.send((error.strerror or str(error)).encode())
        raise


def receive(channel: socket.socket, ports: int, has_library: bool = False) -> Seal:
    """What `enter` sent. Raises OSError if it failed."""
    words, descriptors, _, _ = socket.recv_fds(channel, 1 << 16, _MOST_DESCRIPTORS)
    if not descriptors:
        raise OSError(words.decode() or "the process ended")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    name, has_own_users, *facts = json.loads(words)
    count = len(_namespaces(has_own_users))
    listener, *rest = [socket.socket(fileno=descriptor) for descriptor in descriptors[count:]]
    library = LibrarySockets(rest.pop(0), rest.pop(0)) if has_library else None
    return Seal(listener, library, rest[:ports], Inside(descriptors[:count]), rest[ports:], name, has_own_users, *facts)
