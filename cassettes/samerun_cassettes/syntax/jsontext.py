"""JSON with exact numbers: a fraction is a Decimal, so no digit is lost between reading and writing."""

import re
from decimal import Decimal
from typing import Any

import msgspec

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError

_OPENS = re.compile(rb"\s*[\[{]")
_AS_WRITTEN = msgspec.json.Decoder(float_hook=Decimal)


def _plain_text(value: Any) -> str:
    """msgspec encodes no subclass of `str` by itself."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return str(value)


_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=_plain_text)
_SORTED = msgspec.json.Encoder(decimal_format="number", order="sorted", enc_hook=_plain_text)
_LONGEST_INTEGER = 400


def _one_spelling(text: str) -> int | Decimal:
    number = Decimal(text)
    if not number:
        return 0
    sign, digits, exponent = number.as_tuple()
    assert isinstance(exponent, int)
    kept = len(bytes(digits).rstrip(b"\0"))
    exponent += len(digits) - kept
    if exponent >= 0 and kept + exponent <= _LONGEST_INTEGER:
        return int(number)
    return Decimal((sign, digits[:kept], exponent))


_BY_VALUE = msgspec.json.Decoder(float_hook=_one_spelling)


def _too_deep(tree: Any) -> bool:
    level = [tree]
    for _ in range(limits.DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True


def parse(data: bytes, *, by_value: bool = False) -> Any:
    """The object or array that `data` holds, or None if it holds neither or is past the depth limit.

    With `by_value`, every spelling of one number (40, 40.0, 4e1) gives the same result.
    """
    if not _OPENS.match(data):
        return None
    try:
        tree = (_BY_VALUE if by_value else _AS_WRITTEN).decode(data)
    except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError):
        return None
    if data.count(b"{") + data.count(b"[") > limits.DEPTH and _too_deep(tree):
        return None
    return tree


def check_values(document: bytes | bytearray) -> None:
    """Refuses a document whose values, each far larger in memory than in text, are past the limit."""
    if len(document) <= limits.VALUES:
        return
    value = rb'(?:[^"\[{,]++|"[^"\\]*+(?:\\.[^"\\]*+)*+")*+[\[{,]'
    if sum(map(document.count, b"[{,")) > limits.VALUES and re.match(b"(?:%s){%d}+" % (value, limits.VALUES), document):
        raise LimitError(f"it is past the limit of {limits.VALUES:,} values")


def dump(value: Any, *, sort: bool = False) -> bytes:
    return (_SORTED if sort else _ENCODER).encode(value)
