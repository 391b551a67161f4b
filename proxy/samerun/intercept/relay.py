"""Carries bytes both ways between two connections, untouched."""

import asyncio
from contextlib import closing

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()  # which ends the other direction too


async def relay(one: Streams, other: Streams) -> None:
    with closing(one[1]), closing(other[1]):
        await asyncio.gather(_copy(one[0], other[1]), _copy(other[0], one[1]))
