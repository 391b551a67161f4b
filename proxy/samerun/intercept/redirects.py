"""The connections that were turned to samerun. Their first bytes decide where each goes.

HTTP goes to the proxy. Anything else passes to its service untouched, or in a sealed replay is closed. A client that
says nothing may be waiting for its service to speak first, as MySQL's does, so after a moment the service is connected
to, and whichever of the two speaks first decides.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from samerun.intercept.attempts import Address, Attempts
from samerun.intercept.policy import WEB_PORTS, Policy
from samerun.intercept.relay import relay
from samerun.intercept.sniffing import LONGEST, Opening, sniff
from samerun_addons.sockets import outgoing
from samerun_addons.upstream import Destination

_SILENCE = 0.2  # seconds
_PATIENCE = 2.0  # for a client that cannot be told apart by what it has said so far


# Is given the connection, and the bytes that have been read from it.
Deliver = Callable[[socket.socket, bytes, Destination], Awaitable[None]]


@dataclass
class Turned:
    ip: str
    address: Address
    service: "asyncio.Task[socket.socket] | None" = None


def abandon(service: "asyncio.Task[socket.socket] | None") -> None:
    if service and not service.cancel() and not service.cancelled() and not service.exception():
        service.result().close()


async def _readable(sock: socket.socket) -> None:
    loop, ready, descriptor = asyncio.get_running_loop(), asyncio.Event(), sock.fileno()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


class Redirects:
    def __init__(self, policy: Policy, attempts: Attempts, deliver: Deliver, *, is_sealed: bool) -> None:
        self.is_http: dict[tuple[str, int], bool] = {}  # what each address has turned out to be
        self._policy, self._attempts, self._deliver, self._is_sealed = policy, attempts, deliver, is_sealed

    async def take(self, client: socket.socket, turned: Turned) -> None:
        try:
            with suppress(OSError):
                seen, opening = await self._opening(client, turned)
                address = Address(opening.host.lower() or turned.address.host, turned.address.port)
                is_http = opening.kind in ("http", "proxy")
                is_http = is_http or (opening.kind == "tls" and self._policy.carries_http(address))
                if is_http:
                    self.is_http[turned.ip, address.port] = True
                    self._attempts.reached_proxy(turned.address)
                    abandon(turned.service)
                    await self._deliver(client, seen, self._destination(opening, address, turned))
                else:
                    await self._pass(client, seen, turned)
        finally:
            abandon(turned.service)
            client.close()

    def _destination(self, opening: Opening, address: Address, turned: Turned) -> Destination:
        book = self._attempts.book
        # A name that was looked up may have other addresses, to which the agent would have gone on.
        goes_by_name = book.leads_to(address.host, turned.ip) and not self._policy.has_way_out
        pinned = "" if goes_by_name or book.is_made_up(turned.ip) else turned.ip
        return Destination(address.host, address.port, pinned, opening.kind == "proxy")

    async def _opening(self, client: socket.socket, turned: Turned) -> tuple[bytes, Opening]:
        """Raises OSError if the client leaves without a word, as one that only asks whether a port is open."""
        address, loop, seen = turned.address, asyncio.get_running_loop(), b""
        may_idle = address.port in WEB_PORTS or self._policy.was_called(address)
        if not (may_idle or self.is_http.get((turned.ip, address.port))) and not await self._speaks(client, turned):
            return b"", Opening("other")
        while True:
            try:
                async with asyncio.timeout(_PATIENCE if seen else None):
                    more = await loop.sock_recv(client, LONGEST)
            except TimeoutError:
                more = b""
            if not (seen or more):
                raise ConnectionAbortedError
            seen += more
            if (opening := sniff(seen)) or not more:
                return seen, opening or Opening("other")

    async def _speaks(self, client: socket.socket, turned: Turned) -> bool:
        """Whether the client speaks, or leaves, before its service does."""

        async def service_speaks() -> None:
            if self._is_sealed:
                await asyncio.sleep(_PATIENCE)
                return
            if not turned.service:
                await asyncio.sleep(_SILENCE)
            with suppress(OSError):
                await _readable(await asyncio.shield(self._service(turned)))

        sides = [asyncio.create_task(_readable(client)), asyncio.create_task(service_speaks())]
        try:
            done, _ = await asyncio.wait(sides, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for side in sides:
                side.cancel()
            await asyncio.wait(sides)
        return sides[0] in done

    def _service(self, turned: Turned) -> "asyncio.Task[socket.socket]":
        async def reach() -> socket.socket:
            if self._attempts.book.is_made_up(turned.ip):
                raise ConnectionRefusedError
            return await outgoing.connect(turned.ip, turned.address.port)

        turned.service = turned.service or asyncio.create_task(reach())
        return turned.service

    async def _pass(self, client: socket.socket, seen: bytes, turned: Turned) -> None:
        address = turned.address
        self._attempts.note("connection", str(address.plain))
        if self._is_sealed:
            self._attempts.connected(turned.ip, address.port, was_accepted=False)
            return
        if address.port not in WEB_PORTS:  # which many services may share
            self.is_http.setdefault((turned.ip, address.port), False)
        service = await asyncio.open_connection(sock=await self._service(turned))
        turned.service = None
        service[1].write(seen)
        await relay(await asyncio.open_connection(sock=client), service)
