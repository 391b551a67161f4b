"""Where an agent tried to connect, apart from the proxy. It does no I/O.

A sealed agent is told a made-up address for every name, so that what it then tries shows both the name and the port.
"""

import ipaddress
import socket
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from samerun.agent.namespace import OWN_ADDRESS
from samerun_cassettes.model import Uncaptured, UncapturedKind

# The first range is retired but counts as public, which an agent's guard against private addresses may ask for.
_MADE_UP = (ipaddress.IPv4Network("192.88.99.0/24"), ipaddress.IPv4Network("198.18.0.0/15"))
_MOST_KEPT = 1000
_MOST_NOTED = 100


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    @property
    def is_numeric(self) -> bool:
        return ":" in self.host or self.host.replace(".", "").isdecimal()

    @property
    def plain(self) -> "Address":
        """One spelling for every loopback address."""
        return Address("localhost", self.port) if self.is_local else self

    @property
    def spellings(self) -> tuple["Address", ...]:
        """As a rule may name it."""
        return (self, self.plain, Address("127.0.0.1", self.port)) if self.is_local else (self,)


class AddressBook:
    def __init__(self) -> None:
        self._unused = map(str, chain.from_iterable(network.hosts() for network in _MADE_UP))
        self._made_up: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._found: dict[str, dict[str, None]] = {}  # the names that have each real address

    def make_up(self, name: str) -> str | None:
        """None once the addresses have run out."""
        if name not in self._made_up and (address := next(self._unused, None)):
            self._made_up[name], self._names[address] = address, name
        return self._made_up.get(name)

    def found(self, name: str, address: str) -> None:
        """A real lookup gave this address."""
        if len(self._found) > _MOST_KEPT * 10:
            self._found.clear()
        self._found.setdefault(address, {})[name] = None

    def is_made_up(self, address: str) -> bool:
        return address in self._names

    def leads_to(self, name: str, address: str) -> bool:
        return name in self._found.get(address, ())

    def name_of(self, address: str) -> str:
        if address in self._names or is_loopback(address):
            return self._names.get(address, address)
        return next(reversed(self._found.get(address, {})), address)


class Attempts:
    def __init__(self) -> None:
        self.book = AddressBook()
        self.datagrams: dict[Address, None] = {}  # which reached nobody
        self._own_names = (OWN_ADDRESS, socket.gethostname().lower())
        self._noted: dict[Uncaptured, None] = {}
        self._failed: dict[Address, None] = {}
        self._served: set[int] = set()

    def connected(self, ip: str, port: int, *, was_accepted: bool) -> None:
        """Every address is local in the seal, so the agent's own server may accept what was meant for another host."""
        address = self.address(ip, port)
        if was_accepted and address.is_local:
            self._served.add(port)
        elif len(self._failed) < _MOST_KEPT:
            self._failed[address] = None

    def reached_proxy(self, address: Address) -> None:
        self._failed.pop(address, None)

    def listens(self, port: int) -> None:
        self._served.add(port)

    def is_own(self, address: Address) -> bool:
        return address.is_local and address.port in self._served

    def note(self, kind: UncapturedKind, what: str, by: str = "") -> None:
        if sum(one.kind == kind for one in self._noted) < _MOST_NOTED:  # so that no kind crowds out another
            self._noted[Uncaptured(kind, what, by)] = None

    @property
    def uncaptured(self) -> tuple[Uncaptured, ...]:
        """For the cassette. The agent's own server, asked before it listened, is no part of that."""
        early = {Uncaptured("unreachable", f"localhost:{port}") for port in self._served}
        return tuple(one for one in self._noted if one not in early)

    def sent_to_nobody(self, ip: str, port: int) -> None:
        if len(self.datagrams) < _MOST_KEPT:
            self.datagrams[self.address(ip, port)] = None

    @property
    def blocked(self) -> list[Address]:
        """A local port that accepted at any time is the agent's own: it was asked early, or by the wrong family."""
        found: dict[Address, Address] = {}
        for address in self._failed:
            if not address.is_local:
                found[address] = address
            elif address.port not in self._served:
                found[address.plain] = address
        return list(found.values())

    def address(self, ip: str, port: int) -> Address:
        name = self.book.name_of(ip)
        return Address("localhost" if name in self._own_names else name, port)
