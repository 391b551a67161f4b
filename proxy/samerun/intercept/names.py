"""Answers a resolver that speaks DNS itself, such as c-ares under aiodns, where no namespace does.

Such a resolver connects a UDP socket to port 53, and the library hands that socket over. It is turned here only if an
answer may have to be made up: in a replay, and behind a proxy, which may reach names that this machine does not know.
Any other question goes on to the server that it was meant for.
"""

import asyncio
import os
import socket
from contextlib import suppress

from samerun.intercept.attempts import AddressBook
from samerun.intercept.messages import LibraryMessage, addresses_in
from samerun.intercept.policy import Policy
from samerun.intercept.taps import asks_for_address, dns_answer, has_search_domain, question_of
from samerun_addons.sockets import outgoing
from samerun_addons.tasks import Tasks

_ADDRESS = "127.83.82.53"  # by which connections.c knows an answer from here
_PATIENCE = 10.0  # seconds for the real server; the resolver has its own, shorter timeouts


class NameServer:
    def __init__(self, policy: Policy, book: AddressBook, *, is_sealed: bool) -> None:
        self._policy, self._book, self._is_sealed = policy, book, is_sealed
        self._server: socket.socket | None = None
        self._meant_for: dict[int, bytes] = {}  # by the port that asks
        self._tasks = Tasks()
        self.handlers = {b"D": self._connects, b"R": self._asks_for_sender}

    async def close(self) -> None:
        await self._tasks.stop()
        if self._server:
            asyncio.get_running_loop().remove_reader(self._server.fileno())
            self._server.close()

    def _port(self) -> int:
        if not self._server:
            server = socket.socket(type=socket.SOCK_DGRAM)
            server.setblocking(False)
            server.bind((_ADDRESS, 0))
            asyncio.get_running_loop().add_reader(server.fileno(), self._read, server)
            self._server = server
        return int(self._server.getsockname()[1])

    def _connects(self, message: LibraryMessage) -> None:
        if not (self._policy.is_replay or self._policy.has_way_out):
            message.reply()
            return
        with socket.socket(fileno=os.dup(message.descriptors[0])) as sock:
            host = f"::ffff:{_ADDRESS}" if sock.family == socket.AF_INET6 else _ADDRESS
            sock.connect((host, self._port()))
            self._meant_for[sock.getsockname()[1]] = message.data
        message.reply(0)

    def _asks_for_sender(self, message: LibraryMessage) -> None:
        with socket.socket(fileno=os.dup(message.descriptors[0])) as sock:
            port = sock.getsockname()[1]
        message.reply(0, self._meant_for.get(port, b""))

    def _read(self, server: socket.socket) -> None:
        with suppress(OSError):
            query, sender = server.recvfrom(1 << 16)
            if sender[1] in self._meant_for:
                self._tasks.start(self._answer(server, query, sender))

    async def _answer(self, server: socket.socket, query: bytes, sender: tuple[str, int]) -> None:
        with suppress(OSError, IndexError):
            if await self._is_made_up(*question_of(query)):
                server.sendto(dns_answer(query, self._book), sender)
            else:
                server.sendto(await _ask(next(addresses_in(self._meant_for[sender[1]])), query), sender)

    async def _is_made_up(self, name: str, question: bytes) -> bool:
        if self._is_sealed or self._policy.was_looked_up(name):
            return True
        if not (self._policy.has_way_out and asks_for_address(question)) or has_search_domain(name):
            return False
        try:
            await outgoing.addresses(name.encode("latin-1"))
        except OSError:
            return True
        return False


async def _ask(address: tuple[str, int], query: bytes) -> bytes:
    with socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.connect(address)
        sock.send(query)
        async with asyncio.timeout(_PATIENCE):
            return await asyncio.get_running_loop().sock_recv(sock, 1 << 16)
