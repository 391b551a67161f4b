"""What `samerun attach` tells a recorder of its agent's commands, as the body of one long `POST /commands`.

The body is frames, each a length and a MessagePack event. The first has the rules. The others tell of numbered calls
as they happen, so a call has its place in a run from its start, and one that hangs is recorded too.
"""

import struct
from collections.abc import Iterator
from typing import Literal

import msgspec

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Headers

PATH = "/commands"
LONGEST_DATA = limits.MIB

_LENGTH = struct.Struct("!I")


class Named(msgspec.Struct, frozen=True, tag=True, array_like=True):
    commands: dict[str, str]


class Opened(msgspec.Struct, frozen=True, tag=True, array_like=True):
    call: int
    name: str
    is_rpc: bool
    context: Headers = ()  # the trace context in the message's `_meta`, as the headers of the same names


class Head(msgspec.Struct, frozen=True, tag=True, array_like=True):
    call: int
    status: int
    is_stream: bool


class Passed(msgspec.Struct, frozen=True, tag=True, array_like=True):
    call: int
    what: Literal["request_data", "request_end", "response_data", "response_end", "left"]
    data: bytes = b""


Event = Named | Opened | Head | Passed

_DECODER: "msgspec.msgpack.Decoder[Event]" = msgspec.msgpack.Decoder(Event)


def framed(event: Event) -> bytes:
    body = msgspec.msgpack.encode(event)
    return _LENGTH.pack(len(body)) + body


class Reader:
    def __init__(self) -> None:
        self._unread = bytearray()

    def read(self, data: bytes) -> Iterator[Event]:
        self._unread += data
        while len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if end > 2 * LONGEST_DATA:
                raise LimitError(f"an event on {PATH} is past the limit of {2 * LONGEST_DATA} bytes")
            if len(self._unread) < end:
                return
            body = self._unread[_LENGTH.size : end]
            del self._unread[:end]
            yield _DECODER.decode(body)
