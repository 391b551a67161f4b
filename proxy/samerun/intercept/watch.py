"""Watches one agent's network with whatever that agent has: the seal's taps, the library, both or neither."""

import os
import socket
import sys

from samerun.agent.launch import Agent
from samerun.intercept import mcp_servers, proc
from samerun.intercept.attempts import Attempts
from samerun.intercept.interceptor import Interceptor
from samerun.intercept.messages import LibraryMessage, addresses_in
from samerun.intercept.names import NameServer
from samerun.intercept.own_servers import OwnServers
from samerun.intercept.policy import Policy
from samerun.intercept.redirects import Deliver
from samerun.intercept.static_programs import StaticPrograms
from samerun.intercept.taps import Taps

_MOST_FILES = 4096


class Watch:
    def __init__(self, agent: Agent, policy: Policy, deliver: Deliver) -> None:
        self.attempts = Attempts()
        self._taps = Taps(agent.seal.taps if agent.seal else (), self.attempts)
        self._agent = agent
        self._own_servers = OwnServers(policy, self.attempts, agent.seal.inside if agent.seal else None)
        listeners = [agent.listener, agent.library.redirected] if agent.library else []
        ports = {*policy.allowed_ports, *[listener.getsockname()[1] for listener in listeners]}
        self._static = StaticPrograms(self.attempts, ports)
        self._files: dict[int, str] = {}  # what the latest processes run
        self._names = NameServer(policy, self.attempts.book, is_sealed=agent.is_sealed_by_library)
        self.interceptor = None
        if agent.library:
            is_sealed = agent.sealed or agent.is_sealed_by_library
            self.interceptor = Interceptor(agent.library, policy, self.attempts, deliver, is_sealed=is_sealed)
            self.interceptor.handlers |= {b"L": self._listens, b"E": self._started, b"O": self._wrote}
            if not agent.sealed:
                self.interceptor.handlers |= self._names.handlers
        if agent.is_intercepted:
            self._static.started(agent.pid, proc.link(agent.pid, "exe") or agent.program)

    def _listens(self, message: LibraryMessage) -> None:
        for ip, port in addresses_in(message.data):
            self.attempts.listens(port)
            self._own_servers.listens(ip, port)
        message.reply()

    def _started(self, message: LibraryMessage) -> None:
        message.reply()
        pid, rest = message.of_process
        if len(self._files) >= _MOST_FILES:
            self._files.clear()
        self._files[pid] = os.fsdecode(rest.partition(b"\0")[0])
        self._static.started(pid, self._files[pid])

    def _wrote(self, message: LibraryMessage) -> None:
        message.reply()
        pid, rest = message.of_process
        descriptor, output = int.from_bytes(rest[:4], sys.byteorder), rest[4:]
        if mcp_servers.is_first_message(output):
            name = mcp_servers.server_named(pid, descriptor, self._agent.pid)
            if name is not None and (name := name or os.path.basename(self._files.get(pid, ""))):
                self.attempts.note("mcp", name)

    def find(self, host: str, port: int) -> str | None:
        """With `connect`, this is the engine's `OwnServers`."""
        if not self.interceptor:
            return None
        self.interceptor.catch_up()  # the agent may have begun to listen just now
        return self._own_servers.find(host, port)

    async def connect(self, ip: str, port: int) -> socket.socket:
        return await self._own_servers.connect(ip, port)

    def proxy_accepts(self) -> None:
        """A static program that obeys the proxy is waiting for it now, however short its life."""
        if self.interceptor:
            self.interceptor.catch_up()
            self._static.look()

    def catch_up(self) -> None:
        """Takes in all that the agent has done so far."""
        self._taps.catch_up()
        if self.interceptor:
            self.interceptor.catch_up()

    async def close(self) -> None:
        self._taps.close()
        await self._names.close()
        if self.interceptor:
            await self.interceptor.close()
        self._static.close()
        self._static.note_unseen()
