"""The way to a server that the agent runs for itself. No addon hears of what goes there.

The engine opens no such connection: whoever knows the agent's servers gives it the socket. So the guard against going
live has no exception in it. The host of such a connection is written with a mark that no name can have.
"""

import socket
from typing import Protocol

from samerun_addons.exchange import Exchange
from samerun_addons.upstream import Upstream

MARK = "own server at "


class OwnServers(Protocol):
    def find(self, host: str, port: int) -> str | None:
        """Its IP address, if that is one of the agent's own."""

    async def connect(self, ip: str, port: int) -> socket.socket:
        """Raises OSError for any address but one that `find` gives."""


class PassOn:
    """Stands in for the addon."""

    may_connect = False

    def open(self, exchange: Exchange) -> None:
        exchange.forward()

    def fault(self, error: Exception) -> None:
        raise error


def way_to(ip: str) -> Upstream:
    upstream = Upstream({})
    upstream.pinned = MARK + ip
    return upstream
