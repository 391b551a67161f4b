"""The shape of Protocol Buffers, with no schema: a message keeps the numbers and wire types of its own fields."""

_FIXED = {1: 8, 5: 4}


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
