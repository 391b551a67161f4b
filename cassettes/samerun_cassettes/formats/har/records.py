"""The fields of a HAR file that samerun reads, and how it spells times."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from samerun_cassettes.model import Coded, End, Headers, Outcome, Piece, Run, Shared

VERSION = 2

_Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
Kind = Literal["text", "binary", "close"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9900, 1, 1, tzinfo=UTC)  # leaves room for any call's `at` before the calendar ends
KINDS: dict[int, Kind] = {1: "text", 2: "binary", 8: "close"}
CHARSET = re.compile(r'charset="?(?!punycode|idna)([\w-]+)', re.IGNORECASE)


class Pair(Struct):
    name: str
    value: Any = ""


class Param(Pair, rename="camel"):
    file_name: Any = None
    content_type: Any = None


class SavedBody(Struct, rename="camel"):
    """An answer's `content` or a request's `postData`."""

    text: str | None = None
    size: _Number | None = None
    compression: Any = None  # bytes saved
    mime_type: str | None = None
    encoding: str | None = None
    params: list[Param] | None = None
    own_encoding: str | None = field(name="_encoding", default=None)
    is_hex: bool = field(name="_isBinary", default=False)  # Polly.JS 5
    file: str | None = field(name="_file", default=None)  # Playwright, in a zip or beside the HAR
    sha1: str | None = field(name="_sha1", default=None)

    @property
    def in_base64(self) -> bool:
        return (self.encoding or self.own_encoding or "").lower() == "base64"


class SavedRequest(Struct, rename="camel"):
    method: str
    url: str
    headers: list[Pair] | None = None
    post_data: SavedBody | None = None
    body_size: _Number | None = None


class SavedResponse(Struct, rename="camel"):
    status: int | None
    status_text: str | None = None
    headers: list[Pair] | None = None
    content: SavedBody | None = None
    error: Any = field(name="_error", default=None)
    failure: str | None = field(name="_failureText", default=None)


class SavedMessage(Struct):
    type: str
    time: _Number = 0
    opcode: int = 1
    data: str = ""
    at: _Number | None = field(name="_at", default=None)
    encoding: str = field(name="_encoding", default="")


class _Timings(Struct):
    receive: _Number | None = None


class OwnCall(Struct, omit_defaults=True):
    at: _Number | None = None
    took: _Number = 0.0
    end: End = "complete"
    error: str = ""
    answered: _Number = 0.0
    pieces: tuple[Piece, ...] = ()
    trailers: Headers = ()
    shared: Shared = ""
    turn: int = 0
    coded: Coded | None = None


class SavedEntry(Struct, rename="camel"):
    request: SavedRequest
    response: SavedResponse | None = None
    started_date_time: str | None = None
    time: _Number | None = None
    timings: _Timings | None = None
    messages: list[SavedMessage] | None = field(name="_webSocketMessages", default=None)
    own: OwnCall | None = field(name="_samerun", default=None)


class OwnRun(Struct):
    version: int
    run: Run
    outcome: Outcome | None
    ingress: Any = None
    earlier: list[Any] = []


class _Creator(Struct):
    name: str | None = None


class _Log(Struct):
    entries: list[Any]
    creator: _Creator | None = None
    own: OwnRun | None = field(name="_samerun", default=None)


class File(Struct):
    log: _Log


def moment_of(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def stamp_of(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
