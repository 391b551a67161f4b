"""gRPC: a body is a row of frames, each a flag, a length and a message, and a status ends the call.

gRPC-Web has the same frames, but is one request and one answer, so its protocol is `http`.
"""

import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from samerun_cassettes import limits
from samerun_cassettes.model import Headers, Request, Response, header
from samerun_cassettes.wire.edits import Edit

CONTENT_TYPE = ("content-type", "application/grpc")
FAILED_PRECONDITION = 9  # a status that clients do not retry
UNAVAILABLE = 14  # one that they may

_FRAME_HEAD = 5
_TRAILERS = 0x80  # gRPC-Web sends them as a frame with this flag
_STATUS = re.compile(rb"grpc-status: ?\d\d?\r\n", re.IGNORECASE)
_METHOD = re.compile(r"/[A-Za-z][\w.]*/[A-Z]\w*", re.ASCII)

EMPTY_ANSWER = Response(200, (CONTENT_TYPE,), bytes(_FRAME_HEAD), trailers=(("grpc-status", "0"),))


def has_frames(content_type: str) -> bool:
    """Whether a body of this type is gRPC's or gRPC-Web's."""
    return "grpc" in content_type


def is_protobuf(content_type: str) -> bool:
    """Whether a body's fields carry their lengths, in frames or bare, so that scrubbing has to keep each length."""
    return (has_frames(content_type) or "protobuf" in content_type) and "json" not in content_type


def names_method(request: Request) -> bool:
    """Whether the path is a service and its method, and so holds no data."""
    return has_frames(header(request.headers, "content-type")) and bool(_METHOD.fullmatch(request.path))


def status(code: int, message: str) -> Headers:
    """The trailers that end a call. The message is cut short, since clients refuse metadata past 8 KiB."""
    return (("grpc-status", str(code)), ("grpc-message", quote(message.encode()[:2000], safe=" :#$(),")))


class Reader:
    def __init__(self) -> None:
        self.rest = bytearray()

    def read(self, data: bytes) -> Iterator[bytes]:
        """Each message that is now whole, with its frame's head."""
        self.rest += data
        limits.check_body(len(self.rest))
        while len(self.rest) >= (size := _FRAME_HEAD + int.from_bytes(self.rest[1:_FRAME_HEAD])):
            message = bytes(self.rest[:size])
            del self.rest[:size]
            yield message


def shape_edits(body: bytes, shaped_message: Callable[[bytes], bytes]) -> list[Edit]:
    """One edit for each frame. A compressed message becomes an empty one."""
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
