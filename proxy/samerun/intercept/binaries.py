"""What a program's file tells: whether the preloaded library reaches its connections, and whether it has a client."""

import mmap
import os
import struct
from contextlib import suppress

_ELF_64 = b"\x7fELF\x02\x01"
_INTERPRETER = 3
_LONGEST_TABLE = 1 << 16


def _is_static_or_go(descriptor: int) -> bool:
    header = os.pread(descriptor, 64, 0)
    if not header.startswith(_ELF_64):
        return False
    segments_at, sections_at, size, count, section_size, _, names = struct.unpack_from("<QQ6xHHHHH", header, 32)
    segments = os.pread(descriptor, min(size * count, _LONGEST_TABLE), segments_at)
    if all(struct.unpack_from("<I", segments, size * index)[0] != _INTERPRETER for index in range(count)):
        return True
    names_at, length = struct.unpack_from("<QQ", os.pread(descriptor, 64, sections_at + section_size * names), 24)
    return b".go.buildinfo\0" in os.pread(descriptor, min(length, _LONGEST_TABLE), names_at)


def is_out_of_reach(path: str) -> bool:
    """A static program loads no library, and Go makes its own system calls. It reads only the file's headers."""
    with (
        suppress(OSError, ValueError, OverflowError, struct.error),
        open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
    ):
        return _is_static_or_go(file.fileno())
    return False


def has_http_client(path: str) -> bool:
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(b"HTTP/1.") >= 0
    return False
