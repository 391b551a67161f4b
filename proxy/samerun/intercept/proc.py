"""What /proc says of a process. A process may end at any moment, so each function gives nothing for one that has."""

import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LISTENING = "0A"


class TcpSocket(NamedTuple):
    inode: int
    local: tuple[str, int]
    peer: tuple[str, int]
    is_listening: bool


def _text(path: str) -> str:
    with suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""


def _entries(path: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(path)
    return []


def link(pid: int, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""


def command_line(pid: int) -> list[str]:
    return [word for word in _text(f"/proc/{pid}/cmdline").split("\0") if word]


def parent(pid: int) -> int:
    fields = _text(f"/proc/{pid}/stat").rpartition(") ")[2].split()
    return int(fields[1]) if fields else 0


def children(pid: int) -> list[int]:
    threads = _entries(f"/proc/{pid}/task")
    return [int(child) for thread in threads for child in _text(f"/proc/{pid}/task/{thread}/children").split()]


def tcp_inodes(pid: int) -> set[int]:
    found = set()
    for descriptor in _entries(f"/proc/{pid}/fd"):
        target = link(pid, f"fd/{descriptor}")
        with suppress(OSError):
            path = f"/proc/{pid}/fd/{descriptor}"
            if target.startswith("socket:[") and os.getxattr(path, "system.sockprotoname").startswith(b"TCP"):
                found.add(int(target[8:-1]))
    return found


def _address(field: str) -> tuple[str, int]:
    """The kernel prints an address as 32-bit numbers."""
    digits, _, port = field.partition(":")
    packed = b"".join(struct.pack("I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
    packed = packed.removeprefix(bytes(10) + b"\xff\xff")
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed), int(port, 16)


def tcp_sockets(pid: int) -> list[TcpSocket]:
    """All those of the process's network namespace."""
    rows = [line.split() for name in ("tcp", "tcp6") for line in _text(f"/proc/{pid}/net/{name}").splitlines()[1:]]
    rows = [row for row in rows if row[9] != "0"]  # which no process holds any more
    return [TcpSocket(int(row[9]), _address(row[1]), _address(row[2]), row[3] == _LISTENING) for row in rows]
