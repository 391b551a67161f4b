"""Takes an attached agent's HTTP to a remote proxy, or round it when that cannot be done.

A connection comes in one of two ways: the library turned it (`deliver`), or its client obeys the proxy variables,
which name a port of this process (`take`). Either way it gets a tunnel of its own, asked for with a CONNECT. So the
proxy sees one client, and has shown that it is up and takes the token before any of the request is sent. Until then
the request can still go straight to its service. TLS is never opened here.
"""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from urllib.parse import urlsplit

from samerun.intercept.attempts import Address, Attempts
from samerun.intercept.relay import Streams, relay
from samerun.intercept.remote import Remote
from samerun_addons.sockets import outgoing
from samerun_addons.upstream import Destination, Upstream
from samerun_cassettes.errors import reason

PATIENCE = 2.0  # seconds in which the proxy has to open a tunnel
REST = 5.0  # seconds for which it is then not asked again
_PATIENCE_WITH_NO_OTHER_WAY = 30.0
_MOST_WARNINGS = 100

_BLANK = b"\r\n\r\n"
_REQUEST_LINE = re.compile(rb"(\S+) (?:http://)?([^/?\s]+)(\S*) (HTTP/1\.[01])\r\n")
_LOGIN = re.compile(rb"(?i)\r\nproxy-authorization:[ \t]*([^\r]*)")
_FOR_A_PROXY = re.compile(rb"(?i)\r\nproxy-(?:authorization|connection):[^\r]*")
_PERSISTENCE = re.compile(rb"(?i)\r\n(?:connection|keep-alive):[^\r]*")
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


def _refusal(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".encode()


async def _tunnel(proxy: Address, target: Address, authorization: str) -> Streams:
    reader, writer = await outgoing.streams(*proxy)
    try:
        login = f"proxy-authorization: {authorization}\r\n" if authorization else ""
        writer.write(f"CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n{login}\r\n".encode())
        try:
            status = (await reader.readuntil(_BLANK))[9:12].decode("latin-1")
        except (EOFError, asyncio.LimitOverrunError):
            raise OSError("it gave no answer") from None
        if status != "200":
            raise OSError("it wants another token" if status == "407" else f"it answered {status!r}")
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _as_last_answer(service: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    """Passes on an answer's head, and tells the client to hang up: its next request may be for another host."""
    while (head := await service.readuntil(_BLANK))[9:10] == b"1":
        client.write(head)
        if head[9:12] == b"101":
            return
    client.write(_PERSISTENCE.sub(b"", head).removesuffix(_BLANK) + b"\r\nconnection: close" + _BLANK)


class Delivery:
    def __init__(self, remote: Remote, attempts: Attempts, way_out: Upstream, warn: Callable[[str], None]) -> None:
        """`way_out` has the proxy that the agent would have used without samerun, if any."""
        self._remote, self._attempts, self._way_out, self._warn = remote, attempts, way_out, warn
        self._rests_until: float | None = None  # None while the proxy is taken to be up
        self._warned: set[Address] = set()

    async def deliver(self, client: socket.socket, seen: bytes, destination: Destination) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        reader.feed_data(seen)
        transport, protocol = await loop.connect_accepted_socket(lambda: asyncio.StreamReaderProtocol(reader), client)
        with closing(asyncio.StreamWriter(transport, protocol, reader, loop)) as writer:
            target = Address(destination.host, destination.port)
            exact = Address(destination.pinned or target.host, target.port)
            if destination.is_proxy and (self._remote.is_only_way or self._is_the_proxy(target, exact)):
                await self.serve(reader, writer)
                return
            service = None
            if self._is_for_proxy(target, exact) and await self._can_be_named(destination):
                service = await self._through_proxy(target, "")
            await relay((reader, writer), service or await outgoing.streams(*exact))

    async def take(self, client: socket.socket) -> None:
        """Is the proxy of a client that obeys the variables."""
        await self.serve(*await asyncio.open_connection(sock=client))

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The same, for a client whose streams are open already."""
        with closing(writer), suppress(*_BROKEN):
            head = await reader.readuntil(_BLANK)
            line = _REQUEST_LINE.match(head)
            parts = urlsplit(f"//{line[2].decode()}" if line else "")
            if not (line and parts.hostname):
                writer.write(_refusal("400 Bad Request"))
                return
            target, is_tunnel = Address(parts.hostname, parts.port or 80), line[1] == b"CONNECT"
            login, service = _LOGIN.search(head), None
            try:
                if self._is_for_proxy(target, target):
                    service = await self._through_proxy(target, login[1].decode("latin-1") if login else "")
                service = service or await self._as_without_samerun(target, is_tunnel=is_tunnel)
            except OSError:
                writer.write(_refusal("502 Bad Gateway"))
                return
            if is_tunnel:
                writer.write(b"HTTP/1.1 200 Connection established" + _BLANK)
                await relay((reader, writer), service)
            else:
                path = line[3] if line[3].startswith(b"/") else b"/" + line[3]
                service[1].write(b" ".join([line[1], path, line[4]]) + _FOR_A_PROXY.sub(b"", head[line.end(4) :]))
                await relay((reader, writer), service, _as_last_answer)

    def _is_the_proxy(self, *spellings: Address) -> bool:
        proxy = self._remote.address
        return any(
            one.plain == proxy.plain or (one.port == proxy.port and self._attempts.book.leads_to(proxy.host, one.host))
            for one in spellings
        )

    def _is_for_proxy(self, target: Address, exact: Address) -> bool:
        """The proxy's own routes are no calls of the agent's, and neither are requests to the agent's own server."""
        if self._is_the_proxy(target, exact) or self._attempts.is_own(target):
            return False
        return self._remote.takes(target.host) and self._remote.takes(exact.host)

    async def _can_be_named(self, destination: Destination) -> bool:
        """A CONNECT carries only a name, which has to lead where the agent was going."""
        host, port, pinned, is_proxy = destination
        if self._remote.is_only_way:
            return True
        if not is_proxy:
            if pinned in ("", host):
                return True
            with suppress(OSError):
                if any(address[0] == pinned for _, address in await outgoing.addresses(host, port)):
                    return True
        target = Address(host, port)
        if target not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(target)
            why = "it is a proxy of the agent's own" if is_proxy else f"that name does not lead to {pinned}"
            self._warn(f"calls to {target} are not recorded: {why}")
        return False

    async def _through_proxy(self, target: Address, clients_login: str) -> Streams | None:
        """None if the call is to go round the proxy. Raises OSError where it may not."""
        remote = self._remote
        if self._rests_until is not None and not remote.is_only_way:
            if time.monotonic() < self._rests_until:
                return None
            self._rests_until = time.monotonic() + REST  # so that only this connection waits to find out
        try:
            async with asyncio.timeout(_PATIENCE_WITH_NO_OTHER_WAY if remote.is_only_way else PATIENCE):
                service = await _tunnel(remote.address, target, remote.authorization(clients_login))
        except OSError as error:
            is_slow = isinstance(error, TimeoutError)
            if self._rests_until is None:
                fate = "fail" if remote.is_only_way else "go straight to their services, unrecorded"
                why = "it does not answer" if is_slow else reason(error)
                self._warn(f"cannot use the proxy at {remote.address} ({why}); until that changes, calls {fate}")
            self._rests_until = time.monotonic() + REST if is_slow else 0.0  # a quick refusal costs no waiting
            if remote.is_only_way:
                raise
            return None
        if self._rests_until is not None:
            self._rests_until = None
            self._warn(f"the proxy at {remote.address} is back; connections opened meanwhile stay unrecorded")
        return service

    async def _as_without_samerun(self, target: Address, *, is_tunnel: bool) -> Streams:
        hop = self._way_out.hop(*target, tls=is_tunnel)
        is_near = target.is_local or not self._remote.takes(target.host) or self._is_the_proxy(target)
        if hop and hop.scheme == "http" and not is_near and not self._is_the_proxy(Address(*hop.address)):
            return await _tunnel(Address(*hop.address), target, hop.authorization)
        return await outgoing.streams(*target)
