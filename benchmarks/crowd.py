"""A service and a client on bare asyncio, which are light enough to hold a thousand connections each."""

import asyncio
import multiprocessing
import resource
import socket
import ssl
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import WrongAnswer
from examples.claims.standins.certificates import server_context

_BLOCK = bytes(range(256)) * 256
_ENDLESS = 600_000_000 // len(_BLOCK) * len(_BLOCK)


class Origin(NamedTuple):
    port: int
    trusted: Path


class _Service:
    """Each method answers a path, such as /together/600, whose numbers are its arguments."""

    def __init__(self):
        self._barriers = {}

    async def _all_of(self, count):
        """Waits until so many calls are open, and gives this one's place among them."""
        return await self._barriers.setdefault(count, asyncio.Barrier(int(count))).wait()

    async def together(self, writer, count):
        await self._all_of(count)
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")

    async def events(self, writer, streams, count, gap):
        """They begin once all streams are open, spread evenly. Each has its number, and the time of its writing."""
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        writer.write(b"7\r\n: open\n\r\n")  # mitmdump holds the head back until some of the body has come
        await asyncio.sleep(gap * await self._all_of(streams) / streams)
        for number in range(int(count)):
            event = b"data: %d %f %s\n\n" % (number, time.monotonic(), b"words " * 15)
            writer.write(b"%x\r\n%s\r\n" % (len(event), event))
            await asyncio.sleep(gap)

    async def endless(self, writer):
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % _ENDLESS)
        for _ in range(_ENDLESS // len(_BLOCK)):
            writer.write(_BLOCK)
            await writer.drain()
            await asyncio.sleep(0)

    async def _answer(self, reader, writer):
        with suppress(OSError, EOFError):
            _, route, *numbers = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode().split("/")
            await getattr(self, route)(writer, *map(float, numbers))
            await reader.read()  # the client hangs up first
        writer.close()

    async def serve(self, listener, context):
        await (await asyncio.start_server(self._answer, sock=listener, ssl=context, backlog=4096)).serve_forever()


@contextmanager
def serving(bench):
    """From here on, this process may open as many files as its hard limit allows."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    trusted = bench.folder / "crowd.pem"
    context = server_context(["localhost"], trusted)
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        service = _Service().serve
        process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(service(listener, context)))
        process.start()
        try:
            yield Origin(listener.getsockname()[1], trusted)
        finally:
            process.kill()
            process.join()


class Client:
    """Reaches the origin through the proxy on that port, if there is one."""

    def __init__(self, origin_port, trusted, proxy_port=None, protocol="http/1.1"):
        self._origin_port, self._proxy_port = origin_port, proxy_port
        self._context = ssl.create_default_context(cafile=trusted)
        self._context.set_alpn_protocols([protocol])

    async def connect(self):
        reader, writer = await asyncio.open_connection("127.0.0.1", self._proxy_port or self._origin_port)
        try:
            if self._proxy_port:
                writer.write(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % self._origin_port)
                await _expect_200(reader)
            await writer.start_tls(self._context, server_hostname="localhost")
        except BaseException:
            writer.transport.abort()
            raise
        return reader, writer

    async def get(self, path):
        """Gives the connection, once the answer's head has come."""
        reader, writer = await self.connect()
        writer.write(b"GET %s HTTP/1.1\r\nhost: localhost:%d\r\n\r\n" % (path.encode(), self._origin_port))
        await _expect_200(reader)
        return reader, writer


async def _expect_200(reader):
    if (head := await reader.readuntil(b"\r\n\r\n"))[9:12] != b"200":
        raise WrongAnswer(f"a call was answered with {head[:100]}")
