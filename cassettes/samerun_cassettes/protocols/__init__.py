"""What is particular to each protocol: its framing, its canonical form, and where it keeps credentials.

`Request.protocol` names a request's protocol, and `TRAITS` tells recording and replay how to read and answer it. A new
protocol is a name there, a module here and a row below. MCP has a module and no row, since it rides on the others.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple
from typing import Protocol as Interface

from samerun_cassettes.model import Protocol, Request, Response
from samerun_cassettes.protocols import grpc, stdio


class MessageReader(Interface):
    """Cuts what the agent sends into messages. The first is the request, since the rest may wait for an answer."""

    rest: bytearray  # what is not yet a whole message

    def read(self, data: bytes) -> Iterator[bytes]: ...


class Traits(NamedTuple):
    reader: Callable[[], MessageReader] | None = None  # None if the whole body is the request
    empty_answer: Response | None = None  # for a skipped request, if its client could not parse an empty 200
    message_kind: Literal["text", "binary"] = "binary"  # of what the reader gives


TRAITS: Mapping[Protocol, Traits] = {
    "http": Traits(),
    "websocket": Traits(),  # its messages start only once the answer has upgraded
    "grpc": Traits(grpc.Reader, grpc.EMPTY_ANSWER),
    "command": Traits(stdio.Reader, stdio.EMPTY_ANSWER, "text"),
}


def reader_for(request: Request) -> MessageReader | None:
    reader = TRAITS[request.protocol].reader
    return reader() if reader else None
