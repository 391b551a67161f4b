"""Carries bytes both ways between two connections, untouched, and in each direction no faster than they are taken."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing

from samerun_addons.sockets import delays

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Start = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def _copy(source: Streams, writer: asyncio.StreamWriter, start: Start | None = None) -> None:
    reader, sock = source[0], source[1].get_extra_info("socket")
    delays.send_at_once(sock)
    try:
        if start:
            await start(reader, writer)
        delays.acknowledge(sock)  # of a head that has been read already
        while data := await reader.read(1 << 16):
            writer.write(data)
            delays.acknowledge(sock)
            await writer.drain()
        writer.write_eof()
    except (OSError, EOFError, asyncio.LimitOverrunError):
        writer.close()  # which ends the other direction too


async def relay(one: Streams, other: Streams, start: Start | None = None) -> None:
    """`start` carries the first of what `other` says, in its own way."""
    with closing(one[1]), closing(other[1]):
        await asyncio.gather(_copy(one, other[1]), _copy(other, one[1], start))
