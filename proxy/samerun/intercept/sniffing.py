"""Tells from a connection's first bytes whether it is HTTP, and for which host. It does no I/O."""

import re
from typing import Literal, NamedTuple

LONGEST = 1 << 16

_REQUEST_LINE = re.compile(rb"([A-Z-]{3,20}) (\S+) HTTP/(?:1\.[01]|2\.0)\r?\n")
_MAY_BECOME_ONE = re.compile(rb"[A-Z-]{0,20}|[A-Z-]{3,20} [!-~\x80-\xff]*(?: [HTP/0-2.]{0,8}\r?)?")
_HOST = re.compile(rb"(?im)^host:[ \t]*(?:\[([0-9a-f:.]+)\]|([\w.-]+))")
_NAME = re.compile(rb"[\w.-]+")
_HANDSHAKE = b"\x16\x03"
_SERVER_NAME, _PROTOCOLS = 0, 16


class Opening(NamedTuple):
    """`tls` is TLS that does not say what it carries. `proxy` is HTTP as it is sent to a proxy."""

    kind: Literal["http", "proxy", "tls", "other"]
    host: str = ""


def _sized(data: bytes, width: int) -> tuple[bytes, bytes]:
    """A field that starts with its length, and what follows it."""
    end = width + int.from_bytes(data[:width])
    return data[width:end], data[end:]


def _client_hello(hello: bytes) -> Opening:
    rest = hello[38:]  # past its type, length, version and random bytes
    for width in (1, 2, 1):  # the session, the ciphers and the compression methods
        _, rest = _sized(rest, width)
    rest, extensions = _sized(rest, 2)[0], {}
    while rest:
        kind = int.from_bytes(rest[:2])
        extensions[kind], rest = _sized(rest[2:], 2)
    name = _sized(extensions.get(_SERVER_NAME, b"")[3:], 2)[0]
    host = name.decode() if _NAME.fullmatch(name) else ""
    rest, offered = extensions.get(_PROTOCOLS, b"")[2:], set()
    while rest:
        protocol, rest = _sized(rest, 1)
        offered.add(protocol)
    if not offered:
        return Opening("tls", host)
    return Opening("http" if offered & {b"h2", b"http/1.1", b"http/1.0"} else "other", host)


def sniff(seen: bytes) -> Opening | None:
    """None while more bytes could change the answer."""
    if _HANDSHAKE.startswith(seen[:2]):
        is_whole = len(seen) >= 5 + int.from_bytes(seen[3:5])
        return _client_hello(_sized(seen[3:], 2)[0]) if is_whole else None
    line = _REQUEST_LINE.match(seen)
    if not line:
        return None if len(seen) < LONGEST and _MAY_BECOME_ONE.fullmatch(seen) else Opening("other")
    head, *body = re.split(rb"\r?\n\r?\n", seen, maxsplit=1)
    if not body and len(seen) < LONGEST:
        return None
    if line[1] == b"CONNECT" or b"://" in line[2][:8]:
        return Opening("proxy")
    host = _HOST.search(head)
    return Opening("http", (host[1] or host[2]).decode() if host else "")
