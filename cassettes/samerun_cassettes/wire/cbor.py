"""The strings in a CBOR body, as some AWS services speak it. A container counts items, so a string may change size."""

from collections.abc import Iterator
from typing import NamedTuple

_BYTES, _TEXT = 2, 3
_ARGUMENT_SIZES = {24: 1, 25: 2, 26: 4, 27: 8}


class String(NamedTuple):
    start: int  # of its head
    end: int
    content: bytes
    after: bytes  # the item before it, if that is a string: for a map's value, its key


def strings(body: bytes) -> Iterator[String]:
    position, previous = 0, b""
    while position < len(body):
        start, (major, argument) = position, divmod(body[position], 32)
        position += 1 + _ARGUMENT_SIZES.get(argument, 0)
        if major not in (_BYTES, _TEXT) or argument > 27:
            previous = b""
            continue
        size = argument if argument < 24 else int.from_bytes(body[start + 1 : position])
        content = body[position : position + size]
        position += len(content)
        yield String(start, position, content, previous)
        previous = content


def respelled(old_head: int, content: bytes) -> bytes:
    """A string of the same type as the one that starts with this byte."""
    major = old_head & 0xE0
    if len(content) < 24:
        return bytes([major | len(content)]) + content
    return bytes([major | 26]) + len(content).to_bytes(4) + content
