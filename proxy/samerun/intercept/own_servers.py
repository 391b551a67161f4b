"""The servers that the agent runs for itself. What it sends them through the proxy passes unrecorded.

This is the one way past the proxy's guard against going live, so it leads only to an address at which the library saw
the agent listen. In a namespace the socket is made inside, and can reach nothing else. With none, the listener has to
be the very socket that was there when the agent said so, since another process may have the port by now.
"""

import asyncio
import os
import socket

from samerun.agent.inside import Inside
from samerun.intercept import proc
from samerun.intercept.attempts import Attempts
from samerun.intercept.policy import Policy

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_MOST_ASKED = 1000


def _listeners(port: int) -> list[proc.TcpSocket]:
    return [one for one in proc.tcp_sockets(os.getpid()) if one.is_listening and one.local[1] == port]


class OwnServers:
    def __init__(self, policy: Policy, attempts: Attempts, inside: Inside | None) -> None:
        self._policy, self._attempts, self._inside = policy, attempts, inside
        self._bound: dict[int, dict[str, None]] = {}  # the addresses, by port
        self._inodes: set[int] = set()
        self._asked: set[int] = set()  # local ports that were asked for while they were not the agent's

    def listens(self, ip: str, port: int) -> None:
        self._bound.setdefault(port, {})[ip] = None
        if port in self._asked and not self._policy.is_replay:
            self._attempts.note("early", f"localhost:{port}")
        if not self._inside:
            self._inodes.update(one.inode for one in _listeners(port) if one.local[0] == ip)

    def find(self, host: str, port: int) -> str | None:
        """The IP address at which the agent's own server answers for this host, if it does."""
        address = self._attempts.address(host.lower(), port)
        if not address.is_local:
            return None
        if port not in self._bound and len(self._asked) < _MOST_ASKED:
            self._asked.add(port)
        for ip in self._bound.get(port, ()):
            is_meant = ip in (address.host, *_LOOPBACK_OF) or not address.is_numeric
            if is_meant and not self._policy.was_answered_at(port) and self._is_still_own(port):
                return _LOOPBACK_OF.get(ip, ip)
        return None

    def _is_still_own(self, port: int) -> bool:
        return self._inside is not None or all(one.inode in self._inodes for one in _listeners(port))

    async def connect(self, ip: str, port: int) -> socket.socket:
        is_bound = any(ip == _LOOPBACK_OF.get(bound, bound) for bound in self._bound.get(port, ()))
        if not (is_bound and self._is_still_own(port)):
            raise ConnectionRefusedError("that is not the agent's own server")
        family = socket.AF_INET6 if ":" in ip else socket.AF_INET
        sock = self._inside.new_socket(family) if self._inside else socket.socket(family)
        try:
            sock.setblocking(False)
            await asyncio.get_running_loop().sock_connect(sock, (ip, port))
        except BaseException:
            sock.close()
            raise
        return sock
