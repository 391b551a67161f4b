"""`--allow-port`: carries connections from a port inside the seal to the same port on this machine's loopback."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress

from samerun.intercept.relay import Streams, relay
from samerun_addons.tasks import Tasks


async def _outside(port: int) -> Streams | None:
    for host in ("127.0.0.1", "::1"):
        with suppress(OSError):
            return await asyncio.open_connection(host, port)
    return None


@asynccontextmanager
async def relaying(listeners: Sequence[socket.socket], refused: set[int]) -> AsyncIterator[None]:
    """Adds to `refused` each port that the agent tried, and at which nothing listens outside."""
    carrying = Tasks()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = writer.get_extra_info("sockname")[1]
        with closing(writer):
            if outside := await _outside(port):
                await relay((reader, writer), outside)
            else:
                refused.add(port)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        carrying.start(carry(reader, writer))

    servers = [await asyncio.start_server(accept, sock=listener) for listener in listeners]
    try:
        yield
    finally:
        for server in servers:
            server.close()
        await carrying.stop()  # a database must not hold one replay's locks into the next
