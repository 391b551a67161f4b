"""Where an agent tried to connect, apart from the proxy. It does no I/O.

A sealed agent is told a made-up address for every name, so that what it then tries shows both the name and the port.
"""

import ipaddress
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

# The first range is retired but counts as public, which an agent's guard against private addresses may ask for.
_MADE_UP = (ipaddress.IPv4Network("192.88.99.0/24"), ipaddress.IPv4Network("198.18.0.0/15"))
_MOST_KEPT = 1000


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


class AddressBook:
    def __init__(self) -> None:
        self._unused = map(str, chain.from_iterable(network.hosts() for network in _MADE_UP))
        self._made_up: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def make_up(self, name: str) -> str | None:
        """None once the addresses have run out."""
        if name not in self._made_up and (address := next(self._unused, None)):
            self._made_up[name], self._names[address] = address, name
        return self._made_up.get(name)

    def name_of(self, address: str) -> str:
        return self._names.get(address, address)


class Attempts:
    def __init__(self, own_names: tuple[str, ...] = ()) -> None:
        self.book = AddressBook()
        self.datagrams: dict[Address, None] = {}  # which reached nobody
        self._own_names = own_names
        self._failed: dict[Address, None] = {}
        self._served: set[int] = set()

    def connected(self, ip: str, port: int, *, was_accepted: bool) -> None:
        """Every address is local in the seal, so the agent's own server may accept what was meant for another host."""
        address = self._address(ip, port)
        if was_accepted and address.is_local:
            self._served.add(port)
        elif len(self._failed) < _MOST_KEPT:
            self._failed[address] = None

    def sent_to_nobody(self, ip: str, port: int) -> None:
        if len(self.datagrams) < _MOST_KEPT:
            self.datagrams[self._address(ip, port)] = None

    @property
    def blocked(self) -> list[Address]:
        """A local port that accepted at any time is the agent's own: it was asked early, or by the wrong family."""
        found: dict[Address, Address] = {}
        for address in self._failed:
            if not address.is_local:
                found[address] = address
            elif address.port not in self._served:
                found[Address("localhost", address.port)] = address
        return list(found.values())

    def _address(self, ip: str, port: int) -> Address:
        name = self.book.name_of(ip)
        return Address("localhost" if name in self._own_names else name, port)
