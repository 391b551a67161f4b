"""The shape of Protocol Buffers, with no schema: a message keeps the numbers and wire types of its own fields."""

import re

from samerun_cassettes.wire.events import Edit

_FIXED = {1: 8, 5: 4}
_FRAME_HEAD = 5
_TRAILERS = 0x80  # gRPC-Web sends them as a frame with this flag
_STATUS = re.compile(rb"grpc-status: ?\d\d?\r\n", re.IGNORECASE)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("not a varint")


def _filler(size: int) -> bytes:
    """Bytes that are valid as text, as packed numbers and as a message, since the field could be any of them."""
    return b"z\x01" + b"x" * (size - 2) if size > 1 and size % 2 else b"x" * size


def shaped_message(data: bytes) -> bytes:
    """Empty, which every schema reads, if the data is no message."""
    result, at = bytearray(), 0
    try:
        while at < len(data):
            tag, start = _varint(data, at)
            if tag & 7 == 0:
                value, end = _varint(data, start)
                result += data[at:start] + bytes([value > 0])
            elif tag & 7 == 2:
                size, start = _varint(data, start)
                if (end := start + size) > len(data):
                    return b""
                result += data[at:start] + _filler(size)
            else:
                end = start + _FIXED[tag & 7]
                result += data[at:start] + bytes(end - start)
            at = end
    except (ValueError, KeyError):
        return b""
    return bytes(result) if at == len(data) else b""


def grpc_edits(body: bytes) -> list[Edit]:
    """One edit for each of gRPC's frames. A compressed message becomes an empty one."""
    edits: list[Edit] = []
    start = 0
    while start < len(body):
        end = start + _FRAME_HEAD + int.from_bytes(body[start + 1 : start + _FRAME_HEAD])
        if end > len(body):
            return [*edits, (start, len(body), b"\xff" * (len(body) - start))]
        flags, message = body[start], body[start + _FRAME_HEAD : end]
        if flags == _TRAILERS:
            message = b"".join(_STATUS.findall(message))
        else:
            flags, message = 0, b"" if flags else shaped_message(message)
        edits.append((start, end, bytes([flags]) + len(message).to_bytes(4) + message))
        start = end
    return edits
