"""Refuses what the test process sends around the proxy. It sees Python's own sockets, through an audit hook."""

import ipaddress
import socket
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_TO_ADDRESS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SEND = "http.client.send"  # a connection that was kept alive from before the test connects no more
_EVENTS = frozenset({*_TO_ADDRESS, *_LOOKUPS, _SEND})

_ADVICE = (
    "Its client ignores HTTPS_PROXY, or read it before the test began. Build the client in the test or in a "
    "function-scoped fixture (aiohttp needs trust_env=True, and urllib3 a ProxyManager). If this is no HTTP service "
    "but a database, say, name its port in the marker's direct_ports."
)


def _needs_no_lookup(host: str, *, reverse: bool) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return not reverse or address.is_loopback or address.is_unspecified
    return host in ("", "localhost", socket.gethostname())


class Guard:
    """An audit hook cannot be removed, so a process has one, which does nothing between tests."""

    def __init__(self) -> None:
        self._proxy = ("", 0)
        self._ports: set[str] = set()
        self._refused: list[str] | None = None
        sys.addaudithook(lambda event, arguments: self._check(event, arguments) if event in _EVENTS else None)

    @contextmanager
    def refusing(self, proxy: tuple[str, int], but_ports: Iterable[int], refused: list[str]) -> Iterator[None]:
        """Each refusal is also added to `refused`, since the test may swallow the exception."""
        self._proxy, self._ports, self._refused = proxy, set(map(str, but_ports)), refused
        try:
            yield
        finally:
            self._refused = None

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        refused = self._refused
        if refused is None:
            return
        if attempt := self._lookup(event, *arguments) if event in _LOOKUPS else self._connection(event, *arguments):
            refused.append(f"refused {attempt}, which would have gone around the cassette. {_ADVICE}")
            raise ConnectionRefusedError(f"samerun {refused[-1]}")

    def _lookup(self, event: str, host: str | bytes | None, port: object = None, *rest: object) -> str:
        name = host.decode("latin-1") if isinstance(host, bytes) else host or ""
        is_allowed = str(port) in self._ports or _needs_no_lookup(name, reverse=event == "socket.gethostbyaddr")
        return "" if is_allowed else f"a lookup of {name}"

    def _connection(self, event: str, sender: Any, address: Any) -> str:
        if event == _SEND:
            try:
                sender, address = sender.sock, sender.sock.getpeername()
            except (AttributeError, OSError):  # a stand-in for a socket, or one that can send nothing
                return ""
        if address is None or getattr(sender, "family", None) not in (socket.AF_INET, socket.AF_INET6):
            return ""
        is_allowed = address[:2] == self._proxy or str(address[1]) in self._ports
        return "" if is_allowed else f"a direct connection to {address[0]}:{address[1]}"
