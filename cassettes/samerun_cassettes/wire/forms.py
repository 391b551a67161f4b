"""Query strings, URL-encoded forms and multipart bodies."""

import re
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from samerun_cassettes.model import Headers, header

_BOUNDARY = re.compile(r'multipart/.*?boundary="?([^";]+)', re.IGNORECASE)
_NAME = re.compile(rb'[; ]name=(?:"([^"]*)"|([^;\s]+))', re.IGNORECASE)


class Part(NamedTuple):
    name: bytes
    head: bytes
    start: int  # of the content, in the body
    content: bytes


def fields(encoded: bytes) -> list[tuple[bytes, bytes | None]]:
    """Decoded names and values, in order. A name with no `=` has the value None."""
    pairs = [field.replace(b"+", b" ").partition(b"=") for field in encoded.split(b"&") if field]
    return [(unquote_to_bytes(name), unquote_to_bytes(value) if equals else None) for name, equals, value in pairs]


def is_form(headers: Headers) -> bool:
    return "x-www-form-urlencoded" in header(headers, "content-type").lower()


def parts(headers: Headers, body: bytes) -> list[Part]:
    """The parts of a well-formed multipart body; none for any other."""
    found = _BOUNDARY.match(header(headers, "content-type"))
    if not found:
        return []
    delimiter = b"\r\n--" + found[1].strip().encode("latin-1", "replace")
    preamble, *sections = (b"\r\n" + body).split(delimiter)
    if preamble.strip() or not sections or sections.pop().strip() != b"--":
        return []
    result, position = [], len(preamble) - 2
    for section in sections:
        head, blank, content = section.partition(b"\r\n\r\n")
        if not blank:
            return []
        position += len(delimiter) + len(section)
        name = _NAME.search(head)
        result.append(
            Part((name[1] or name[2] or b"") if name else b"", head.strip(), position - len(content), content)
        )
    return result
