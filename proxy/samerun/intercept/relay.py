"""Carries bytes both ways between two connections, untouched."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Start = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, start: Start | None = None) -> None:
    try:
        if start:
            await start(reader, writer)
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except (OSError, EOFError, asyncio.LimitOverrunError):
        writer.close()  # which ends the other direction too


async def relay(one: Streams, other: Streams, start: Start | None = None) -> None:
    """`start` carries the first of what `other` says, in its own way."""
    with closing(one[1]), closing(other[1]):
        await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1], start))
