"""The shape of headers and trailers."""

import re

from samerun_cassettes.defaults import newest
from samerun_cassettes.defaults import places as known
from samerun_cassettes.model import Headers
from samerun_cassettes.shape import names
from samerun_cassettes.shape.filling import Filler

BOUNDARY = "samerun-boundary"

_KEPT = {
    name: re.compile(rf"(?:^|,)\s*({pattern})(?=[\s,;:]|$)", re.IGNORECASE)
    for name, pattern in known.HEADER_VALUES.items()
}
_DROPPED = re.compile(known.DROPPED_HEADERS)
_VENDORS_JSON = re.compile(r"^application/(?!grpc)[\w.-]+\+json")
_WEB_LINK = re.compile(r'<([^<>]*)>\s*;\s*rel="?(next|prev|first|last)\b')


def protocol_value(name: str, value: str) -> str:
    """The protocol's own words in the value of the header with this lower-case name; empty if it has none."""
    if name == "content-type":
        value = _VENDORS_JSON.sub("application/json", value.partition(";")[0])
    return ", ".join(_KEPT[name].findall(value)) if name in _KEPT else ""


def is_dropped(name: str) -> bool:
    return _DROPPED.fullmatch(name) is not None


def _value(name: str, value: str, filler: Filler) -> str:
    if kept := protocol_value(name, value):
        if kept.lower().startswith("multipart/"):
            return f"{kept}; boundary={BOUNDARY}"
        return f"{kept}; charset=utf-8" if "charset=" in value.lower() else kept
    if name == "user-agent":
        for call in newest().agent_calls:
            if program := re.match(call.user_agent, value):
                return program[0]  # the built-in rules know the program by it
    if name in ("cookie", "set-cookie"):
        return f"x={names.REMOVED}"
    if name in known.NUMBER_HEADERS:
        return "1" if value.strip("0. ") else "0"
    if name == "link" and (links := _WEB_LINK.findall(value)):
        return ", ".join([f'<{filler.text(url)}>; rel="{relation}"' for url, relation in links])
    return filler.text(value).encode("latin-1", "replace").decode("latin-1")


def shaped_headers(headers: Headers, filler: Filler, length: int = 0) -> Headers:
    """`length` is what a `content-length` among them should now say."""
    result = []
    for name, value in headers:
        lowered = name.lower()
        if lowered == "content-length":
            result.append((name, str(length)))
        elif not is_dropped(lowered) and (filler.is_field_name(name) or filler.is_field_name(lowered)):
            result.append((name, _value(lowered, value, filler)))
    return tuple(result)
