"""A WebSocket's handshake, and the keys in it. What follows the handshake is in `websocket_frames`."""

import base64
import hashlib
import re

from samerun_cassettes.model import Headers, Request, header, without

SUBPROTOCOLS = "sec-websocket-protocol"

_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3


def extensions(headers: Headers) -> str:
    return header(headers, "sec-websocket-extensions")


def key_pattern(prefixes: tuple[str, ...]) -> re.Pattern[bytes]:
    """Finds, as its group, a key that is offered as a subprotocol after one of these prefixes."""
    return re.compile(rb"(?:%s)([^,\s]+)" % "|".join(map(re.escape, prefixes)).encode())


def handshake(request: Request, recorded: Headers) -> Headers:
    """The recorded headers of a 101, made to fit the request that asks now, and with no extension."""
    key = header(request.headers, "sec-websocket-key").encode("latin-1")
    accept = base64.b64encode(hashlib.sha1(key + _ACCEPT_SUFFIX, usedforsecurity=False).digest()).decode()
    kept = without(recorded, "upgrade", "connection", "sec-websocket-accept", "sec-websocket-extensions")
    return (("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", accept), *kept)
