"""Answers the preloaded library: decides where each of the agent's connections goes, and what each name stands for.

| The address | Recording, or a replay with no seal | Sealed replay |
|---|---|---|
| The agent's own server, or an allowed port | Direct | Direct |
| One that the recording could not reach | | Refused, as it was |
| One that has turned out not to be HTTP | Direct | Blocked |
| Loopback, unless it is known to be HTTP | Turned if something listens there, else direct | Blocked |
| Any other | Turned, unless the service refuses at once | Turned |

A connection that is turned reaches `redirects`. One that is direct is made by the agent, and samerun has no part in it.
"""

import asyncio
import errno
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from samerun.agent.seal import LibrarySockets
from samerun.intercept.attempts import Address, Attempts
from samerun.intercept.messages import ControlSocket, LibraryMessage, addresses_in
from samerun.intercept.policy import WEB_PORTS, Policy
from samerun.intercept.redirects import Deliver, Redirects, Turned, abandon
from samerun_addons.sockets.outgoing import connect
from samerun_addons.tasks import Tasks

_FIRST_CONNECTION = 0.25  # seconds for which the agent waits to hear whether a service on an unusual port refuses


@cache
def _local_names() -> frozenset[str]:
    """These resolve with no network."""
    names = {"localhost", socket.gethostname().lower()}
    with suppress(OSError):
        for line in Path("/etc/hosts").read_text("latin-1").lower().splitlines():
            names.update(line.partition("#")[0].split()[1:])
    return frozenset(names)


def _is_listened_at(ip: str, port: int) -> bool:
    """On this machine, outside any seal. It binds, so that whoever has the port is sent nothing."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((ip, port))
    except OSError as error:
        return error.errno in (errno.EADDRINUSE, errno.EACCES)  # a low port cannot be asked about
    return False


class Interceptor:
    def __init__(
        self, sockets: LibrarySockets, policy: Policy, attempts: Attempts, deliver: Deliver, *, is_sealed: bool
    ) -> None:
        self._sockets, self._policy, self._attempts, self._is_sealed = sockets, policy, attempts, is_sealed
        self._redirects = Redirects(policy, attempts, deliver, is_sealed=is_sealed)
        self._turned: dict[int, Turned] = {}  # by the port that it comes from, until it is accepted
        self._meant_for: dict[int, bytes] = {}  # likewise, until that port is used again
        self._tasks = Tasks()
        self.handlers: dict[bytes, Callable[[LibraryMessage], None]] = {
            b"C": self._connects,
            b"P": self._asks_for_peer,
            b"N": self._looks_up,
            b"M": self._missed,
            b"F": self._found,
        }
        self._control = ControlSocket(sockets.control, self._handle)
        sockets.redirected.setblocking(False)
        asyncio.get_running_loop().add_reader(sockets.redirected.fileno(), self._accept)

    def catch_up(self) -> None:
        self._control.catch_up()

    async def close(self) -> None:
        self._control.close()
        asyncio.get_running_loop().remove_reader(self._sockets.redirected.fileno())
        for turned in self._turned.values():
            abandon(turned.service)
        await self._tasks.stop()

    def _handle(self, message: LibraryMessage) -> None:
        try:
            self.handlers.get(message.kind, LibraryMessage.reply)(message)
        except (OSError, ValueError, IndexError, StopIteration):
            # No descriptor is left, or the message is not the library's.
            message.reply(errno.ECONNREFUSED)

    def _accept(self) -> None:
        with suppress(OSError):
            client, (_, port) = self._sockets.redirected.accept()
            client.setblocking(False)
            if turned := self._turned.pop(port, None):
                self._tasks.start(self._redirects.take(client, turned))
            else:
                client.close()

    def _connects(self, message: LibraryMessage) -> None:
        ip, port = next(addresses_in(message.data))
        turned = Turned(ip, self._attempts.address(ip, port))
        address, policy = turned.address, self._policy
        if self._attempts.is_own(address) or (address.is_local and port in policy.allowed_ports):
            message.reply()
        elif self._is_sealed:
            self._connects_in_seal(message, turned)
        elif policy.was_called(address) or self._attempts.book.is_made_up(ip):
            self._turn(message, turned)
        elif self._redirects.is_http.get((ip, port)) is False:
            message.reply()
        elif address.is_local:
            if _is_listened_at(ip, port) or (policy.is_replay and policy.is_configured(address)):
                self._turn(message, turned)
            else:
                self._unreachable(message, address)
        elif port in WEB_PORTS or self._redirects.is_http.get((ip, port)):
            self._turn(message, turned)
        else:
            self._tasks.start(self._turn_unless_refused(message, turned))

    def _connects_in_seal(self, message: LibraryMessage, turned: Turned) -> None:
        """An unknown loopback port is refused, since the agent may be waiting for its own server to listen there."""
        address, policy = turned.address, self._policy
        if policy.was_unreachable(address):
            message.reply(errno.ECONNREFUSED)
            return
        is_known = policy.was_called(address) or policy.is_configured(address)
        is_live = policy.goes_live and address.is_local and _is_listened_at(turned.ip, address.port)
        is_refused = policy.was_not_http(address) or (address.is_local and not (is_known or is_live))
        if is_refused or not (is_known or address.port in WEB_PORTS):
            self._attempts.connected(turned.ip, address.port, was_accepted=False)  # until it turns out to be HTTP
        if is_refused:
            self._attempts.note("connection" if policy.was_not_http(address) else "unreachable", str(address.plain))
            message.reply(errno.ECONNREFUSED)
        else:
            self._turn(message, turned)

    def _unreachable(self, message: LibraryMessage, address: Address) -> None:
        """The agent then makes the connection, and has the system's own error."""
        self._attempts.note("unreachable", str(address.plain))
        message.reply()

    async def _turn_unless_refused(self, message: LibraryMessage, turned: Turned) -> None:
        turned.service = service = asyncio.create_task(connect(turned.ip, turned.address.port))
        try:
            await asyncio.wait([service], timeout=_FIRST_CONNECTION)
            if service.done() and service.exception():
                self._unreachable(message, turned.address)
            else:
                self._turn(message, turned)
        finally:
            message.reply(errno.ECONNREFUSED)  # if none has gone yet

    def _turn(self, message: LibraryMessage, turned: Turned) -> None:
        with socket.socket(fileno=os.dup(message.descriptors[0])) as sock:
            host = "127.0.0.1"
            if sock.family == socket.AF_INET6:
                host = f"::ffff:{host}"
                with suppress(OSError):
                    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            code = sock.connect_ex((host, self._sockets.redirected.getsockname()[1]))
            port = sock.getsockname()[1]
        if code in (0, errno.EINPROGRESS):
            self._turned[port], self._meant_for[port] = turned, message.data
        else:
            abandon(turned.service)
        message.reply(code)

    def _asks_for_peer(self, message: LibraryMessage) -> None:
        with socket.socket(fileno=os.dup(message.descriptors[0])) as sock:
            port = sock.getsockname()[1]
        message.reply(0, self._meant_for.get(port, b""))

    def _looks_up(self, message: LibraryMessage) -> None:
        name = message.name
        if name in _local_names() or name.endswith(".localhost") or not self._policy.is_replay:
            message.reply()
        elif self._is_sealed and self._policy.was_unresolved(name):
            message.reply(0)
        elif self._is_sealed or self._policy.was_looked_up(name):
            self._make_up(message)
        else:
            message.reply()

    def _missed(self, message: LibraryMessage) -> None:
        """Behind a proxy, a name that does not resolve here may still be reached."""
        if self._policy.has_way_out and message.name not in _local_names():
            self._make_up(message)
        else:
            self._attempts.note("unresolved", message.name)
            message.reply()

    def _make_up(self, message: LibraryMessage) -> None:
        message.reply(0, (self._attempts.book.make_up(message.name) or "").encode())

    def _found(self, message: LibraryMessage) -> None:
        for ip, _ in addresses_in(message.data.partition(b"\0")[2]):
            self._attempts.book.found(message.name, ip)
        message.reply()
