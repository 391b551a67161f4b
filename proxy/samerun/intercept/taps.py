"""Reads the seal's taps: answers the agent's lookups, and notes each connection that was refused or accepted."""

import asyncio
import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from samerun.intercept.attempts import AddressBook, Attempts

_SYN = 0x02
_PORT_UNREACHABLE = {socket.AF_INET: b"\x03\x03", socket.AF_INET6: b"\x01\x04"}
_HOST_NAME = re.compile(r"[\w.-]+", re.ASCII)
_ADDRESS_RECORD = b"\0\1\0\1"  # type A, class IN
_IPV6_RECORD = b"\0\x1c\0\1"
_FOUND, _NO_SUCH_NAME = 0x8580, 0x8583


@cache
def _search_domains() -> tuple[str, ...]:
    with suppress(OSError):
        lines = [line.split() for line in Path("/etc/resolv.conf").read_text("latin-1").lower().splitlines()]
        return tuple(
            f".{name.strip('.')}" for line in lines if line[:1] in (["search"], ["domain"]) for name in line[1:]
        )
    return ()


def has_search_domain(name: str) -> bool:
    return name.endswith(_search_domains())


def asks_for_address(question: bytes) -> bool:
    return question.endswith((_ADDRESS_RECORD, _IPV6_RECORD))


def question_of(query: bytes) -> tuple[str, bytes]:
    """The name that is asked about, and the whole question. Raises IndexError if the query is cut short."""
    labels, at = [], 12
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode("latin-1").lower())
        at += 1 + size
    return ".".join(labels), query[12 : at + 5]


def dns_answer(query: bytes, book: AddressBook) -> bytes:
    (name, question), record = question_of(query), b""
    # The resolver may try a name with a search domain after it first. It then goes on to the name as it was given.
    is_guess = any(name.endswith(domain) and "." in name.removesuffix(domain) for domain in _search_domains())
    is_known = bool(_HOST_NAME.fullmatch(name)) and not is_guess and not name.endswith(".arpa")
    if is_known and question.endswith(_ADDRESS_RECORD) and (address := book.make_up(name)):
        record = b"\xc0\x0c" + _ADDRESS_RECORD + struct.pack("!IH", 60, 4) + socket.inet_aton(address)
    counts = struct.pack("!5H", _FOUND if is_known else _NO_SUCH_NAME, 1, 1 if record else 0, 0, 0)
    return query[:2] + counts + question + record


def _after_ip_header(packet: bytes) -> bytes:
    return packet[(packet[0] & 0x0F) * 4 :]


class Taps:
    def __init__(self, sockets: Sequence[socket.socket], attempts: Attempts) -> None:
        self.attempts = attempts
        self._sockets = sockets
        for tap in self._sockets:
            tap.setblocking(False)
            asyncio.get_running_loop().add_reader(tap, self._read, tap)

    def close(self) -> None:
        self.catch_up()
        for tap in self._sockets:
            asyncio.get_running_loop().remove_reader(tap)

    def catch_up(self) -> None:
        for tap in self._sockets:
            self._read(tap)

    def _read(self, tap: socket.socket) -> None:
        for _ in range(10_000):  # an agent that never stops trying must not starve the proxy
            try:
                packet, arrival, _, sender = tap.recvmsg(512, 256)
                if tap.type == socket.SOCK_DGRAM:
                    tap.sendmsg([dns_answer(packet, self.attempts.book)], arrival, 0, sender)
                else:
                    self._note(tap, _after_ip_header(packet) if tap.family == socket.AF_INET else packet, sender[0])
            except (IndexError, struct.error):
                continue
            except OSError:
                return

    def _note(self, tap: socket.socket, payload: bytes, sender: str) -> None:
        """Each packet is the kernel's answer to the agent, and so comes from the address that the agent tried."""
        if tap.proto == socket.IPPROTO_TCP:
            port, _, sequence, _, _, flags = struct.unpack_from("!HHIIBB", payload)
            if flags & _SYN or sequence == 0:  # any other reset ends a connection that was open
                self.attempts.connected(sender, port, was_accepted=bool(flags & _SYN))
        elif payload[:2] == _PORT_UNREACHABLE[tap.family]:
            datagram = _after_ip_header(payload[8:]) if tap.family == socket.AF_INET else payload[48:]
            self.attempts.sent_to_nobody(sender, struct.unpack_from("!HH", datagram)[1])
