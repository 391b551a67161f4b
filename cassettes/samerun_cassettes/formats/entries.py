"""A call as both of samerun's formats spell it. docs/format.md describes these fields."""

import base64
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict

from samerun_cassettes import limits
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.model import (
    Call,
    Coded,
    End,
    Headers,
    Kept,
    Message,
    Outcome,
    Pack,
    Piece,
    Process,
    Request,
    Response,
    Run,
    Shared,
    Uncaptured,
    header,
)
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import coded, codings

VERSION = 2

T = TypeVar("T", bound=Struct)

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=0)]


def check_version(version: object) -> None:
    if str(version).isdecimal() and float(str(version)) > VERSION:
        raise CassetteError(f"its format version is {version}, newer than this release's {VERSION}; upgrade samerun")
    if str(version) not in ("1", "1.0", "2", "2.0"):
        raise CassetteError(f"its format version is {version!r}; expected `samerun: {VERSION}`")


class Content(Struct, omit_defaults=True, kw_only=True):
    """Bytes, spelled in one of three ways."""

    body: str | UnsetType = UNSET
    json: Any = UNSET
    base64: str | UnsetType = UNSET

    def data(self) -> bytes:
        if [self.body, self.json, self.base64].count(UNSET) < 2:
            raise ValueError("give only one of body, json and base64")
        if self.body is not UNSET:
            return self.body.encode()
        if self.base64 is not UNSET:
            return base64.b64decode("".join(self.base64.split()), validate=True)
        try:
            return b"" if self.json is UNSET else jsontext.dump(self.json)
        except TypeError as error:
            raise ValueError("a key under json is not text; put it in quotes") from error


class RequestEntry(Content):
    url: str
    method: str | UnsetType = UNSET
    headers: Any = ()


class Chunk(Content):
    at: Seconds = 0.0


class CodedEntry(Struct, omit_defaults=True):
    base64: str = ""
    sizes: tuple[Count, ...] = ()


class ResponseEntry(Content):
    status: Annotated[int, Meta(ge=100, le=999)] | UnsetType = UNSET
    reason: str = ""
    at: Seconds = 0.0
    headers: Any = ()
    pieces: tuple[tuple[Seconds, Annotated[int, Meta(ge=0)]], ...] = ()
    stream: tuple[Chunk, ...] = ()
    trailers: Any = ()
    coded: CodedEntry | None = None


class MessageEntry(Content):
    sender: Literal["agent", "service"] = msgspec.field(name="from")
    close: bool = False
    at: Seconds = 0.0


class CallEntry(Struct, omit_defaults=True, kw_only=True):
    step: int = 0
    at: Seconds | None = None
    took: Seconds = 0.0
    request: RequestEntry
    response: ResponseEntry | None = None
    messages: tuple[MessageEntry, ...] = ()
    end: End = "complete"
    error: str = ""
    shared: Shared = ""
    turn: Count = 0


class OutcomeEntry(Struct, omit_defaults=True):
    exit_code: int | None = None
    failed: bool | None = None
    inexact: str = ""
    lost: int = 0
    ingress: CallEntry | None = None
    kept: Kept = ""
    earlier: tuple[CallEntry, ...] = ()
    missing_turns: Count = 0
    missing_shared: Count = 0
    packs: tuple[Pack, ...] = ()
    uncaptured: tuple[Uncaptured, ...] = ()


def _binary(data: bytes) -> dict[str, Any]:
    return {"base64": base64.b64encode(data).decode()}


def content(data: bytes) -> dict[str, Any]:
    text = codings.as_text(data)
    if text is None:
        return _binary(data)
    return {"body": text} if text else {}


def _body(data: bytes) -> dict[str, Any]:
    # Zeros are valid text, but JSON spells each with six bytes.
    return _binary(data) if len(data) > limits.MIB and 8 * data.count(0) > len(data) else content(data)


def _message_entry(message: Message) -> MessageEntry:
    spelled = _binary(message.data) if message.kind == "binary" else content(message.data)
    return MessageEntry(sender=message.sender, close=message.kind == "close", at=message.at, **spelled)


def _coded_entry(response: Response) -> CodedEntry | None:
    kept = coded.to_store(response)
    return None if kept is None else CodedEntry(base64.b64encode(kept.data).decode(), kept.sizes)


def entry_of(call: Call, step: int = 0) -> CallEntry:
    request, response = call.request, call.response
    answer = None
    if response:
        answer = ResponseEntry(
            status=response.status,
            reason=response.reason,
            at=response.at,
            headers=response.headers,
            pieces=tuple([(piece.at, piece.size) for piece in response.pieces]),
            trailers=response.trailers,
            coded=_coded_entry(response),
            **_body(response.body),
        )
    return CallEntry(
        step=step,
        at=call.at,
        took=call.took,
        request=RequestEntry(method=request.method, url=request.url, headers=request.headers, **_body(request.body)),
        response=answer,
        messages=tuple([_message_entry(message) for message in call.messages]),
        end=call.end,
        error=call.error,
        shared=call.shared,
        turn=call.turn,
    )


def _field(value: Any) -> str:
    if isinstance(value, dict | list | bytes):
        raise ValueError("headers are a mapping of names to values, or a list of [name, value] pairs")
    text = value if isinstance(value, str) else "" if value is None else jsontext.dump(value).decode()
    return text if text.isascii() or max(text) <= "\xff" else text.encode().decode("latin-1")


def _headers(given: Any, body: Content | None = None) -> Headers:
    if isinstance(given, dict):
        given = [(name, one) for name, value in given.items() for one in (value if type(value) is list else [value])]
    try:
        headers = msgspec.convert(given or (), tuple[tuple[Any, Any], ...])
    except msgspec.ValidationError as error:
        raise ValueError("headers are a mapping of names to values, or a list of [name, value] pairs") from error
    headers = tuple([(_field(name), _field(value)) for name, value in headers])
    if body and body.json is not UNSET and not header(headers, "content-type"):
        headers += (("content-type", "application/json"),)
    return headers


def _request(entry: RequestEntry) -> Request:
    url = entry.url.strip()
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "ws", "wss", "stdio") or not parts.hostname:
        raise ValueError("the url must be whole, like https://claims.test/claims/CLM-1")
    method = (entry.method or "").strip().upper() or "GET"
    return Request(method, url, _headers(entry.headers, entry), entry.data())


def _response(entry: ResponseEntry) -> Response:
    body, pieces = entry.data(), tuple([Piece(*piece) for piece in entry.pieces])
    if entry.stream:
        if body:
            raise ValueError("give a body or a stream, not both")
        chunks = [chunk.data() for chunk in entry.stream]
        body = b"".join(chunks)
        pieces = tuple(Piece(chunk.at, len(data)) for chunk, data in zip(entry.stream, chunks, strict=True))
    if pieces and sum([piece.size for piece in pieces]) != len(body):
        raise ValueError("the sizes of the pieces do not add up to the body's")
    headers = _headers(entry.headers, entry)
    kept = None if entry.coded is None else Coded(Content(base64=entry.coded.base64).data(), entry.coded.sizes)
    return Response(entry.status or 200, headers, body, entry.reason, entry.at, pieces, _headers(entry.trailers), kept)


def _message(entry: MessageEntry) -> Message:
    kind: Literal["text", "binary"] = "text" if entry.base64 is UNSET else "binary"
    return Message(entry.sender, "close" if entry.close else kind, entry.data(), entry.at)


def call_of(entry: CallEntry) -> Call:
    """Raises ValueError."""
    if entry.response is None and entry.end == "complete":
        raise ValueError("it has no response; give one, or say `end: dropped` or `end: open`")
    response = _response(entry.response) if entry.response else None
    messages = tuple([_message(message) for message in entry.messages])
    request = _request(entry.request)
    return Call(request, response, entry.end, entry.error, messages, entry.at, entry.took, entry.shared, entry.turn)


def reread(record: T) -> T:
    """The record as a cassette would give it back. Raises ValueError for one that a cassette cannot hold."""
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(record), type=type(record))
    except UnicodeEncodeError as error:
        raise ValueError(f"{error.object[error.start]!a} is half of a character; remove it") from error
    except OverflowError as error:
        raise ValueError("a number is too large") from error


def process_entry(run: Run) -> Process | None:
    return None if run.process == Process() else run.process


def outcome_entry(outcome: Outcome) -> OutcomeEntry:
    ingress = entry_of(outcome.ingress) if outcome.ingress else None
    fields = asdict(outcome)
    fields.update(ingress=ingress, earlier=tuple(map(entry_of, outcome.earlier)))
    return OutcomeEntry(**fields)


def outcome_of(entry: OutcomeEntry) -> Outcome:
    failed = entry.failed if entry.failed is not None or entry.exit_code is None else entry.exit_code != 0
    ingress = call_of(entry.ingress) if entry.ingress else None
    fields = asdict(entry)
    fields.update(failed=failed, ingress=ingress, earlier=tuple(map(call_of, entry.earlier)))
    return Outcome(**fields)
