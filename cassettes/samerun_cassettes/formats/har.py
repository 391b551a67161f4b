"""HAR 1.2, as browsers, proxies and test recorders write it.

What HAR has no field for is written under `_samerun`. An entry that has that key is read exactly as it stands; any
other is repaired on the way in.
"""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from samerun_cassettes.formats import foreign
from samerun_cassettes.model import (
    Call,
    Cassette,
    End,
    Headers,
    Message,
    Outcome,
    Piece,
    Request,
    Response,
    Run,
    header,
)
from samerun_cassettes.shelf import Shelf
from samerun_cassettes.wire import codings, jsontext

VERSION = 1

_Number = Annotated[float, Meta(ge=-1e15, le=1e15)]
_Kind = Literal["text", "binary", "close"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9900, 1, 1, tzinfo=UTC)  # leaves room for any call's `at` before the calendar ends
_KINDS: dict[int, _Kind] = {1: "text", 2: "binary", 8: "close"}
_OPCODES = {kind: opcode for opcode, kind in _KINDS.items()}
_CHARSET = re.compile(r'charset="?(?!punycode|idna)([\w-]+)', re.IGNORECASE)
# As HTML, XML or CSS names its own. Python has codecs for host names too, which take quadratic time.
_DECLARED = re.compile(r"""(?:charset|encoding)[= ]["']?(?!punycode|idna)([\w-]+)""", re.IGNORECASE)
# What a browser, or mitmproxy, decodes with when it is given one of these names.
_WIDER = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii"), "cp1252") | dict.fromkeys(("gb2312", "gbk"), "gb18030")
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_UTF8_TO_MITMPROXY = re.compile("json|html|xml|script|css")
_OTHER_SCHEME = re.compile(r"(?!(?:http|ws)s?:)[a-z][a-z0-9+-]*:", re.IGNORECASE)


class _Pair(Struct):
    name: str
    value: Any = ""


class _Param(_Pair, rename="camel"):
    file_name: Any = None
    content_type: Any = None


class _Body(Struct, rename="camel"):
    """An answer's `content` or a request's `postData`."""

    text: str | None = None
    size: _Number | None = None
    compression: Any = None  # bytes saved
    mime_type: str | None = None
    encoding: str | None = None
    params: list[_Param] | None = None
    own_encoding: str | None = field(name="_encoding", default=None)
    is_hex: bool = field(name="_isBinary", default=False)  # Polly.JS 5
    file: str | None = field(name="_file", default=None)  # Playwright, in a zip or beside the HAR
    sha1: str | None = field(name="_sha1", default=None)

    @property
    def in_base64(self) -> bool:
        return (self.encoding or self.own_encoding or "").lower() == "base64"


class _Request(Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] | None = None
    post_data: _Body | None = None
    body_size: _Number | None = None


class _Response(Struct, rename="camel"):
    status: int | None
    status_text: str | None = None
    headers: list[_Pair] | None = None
    content: _Body | None = None
    error: Any = field(name="_error", default=None)
    failure: str | None = field(name="_failureText", default=None)


class _Message(Struct):
    type: str
    time: _Number = 0
    opcode: int = 1
    data: str = ""
    at: _Number | None = field(name="_at", default=None)
    encoding: str = field(name="_encoding", default="")


class _Timings(Struct):
    receive: _Number | None = None


class _OwnCall(Struct, omit_defaults=True):
    at: _Number | None = None
    took: _Number = 0.0
    end: End = "complete"
    error: str = ""
    answered: _Number = 0.0
    pieces: tuple[Piece, ...] = ()
    trailers: Headers = ()


class _Entry(Struct, rename="camel"):
    request: _Request
    response: _Response | None = None
    started_date_time: str | None = None
    time: _Number | None = None
    timings: _Timings | None = None
    messages: list[_Message] | None = field(name="_webSocketMessages", default=None)
    own: _OwnCall | None = field(name="_samerun", default=None)


class _OwnRun(Struct):
    version: int
    run: Run
    outcome: Outcome | None
    ingress: Any = None


class _Creator(Struct):
    name: str | None = None


class _Log(Struct):
    entries: list[Any]
    creator: _Creator | None = None
    own: _OwnRun | None = field(name="_samerun", default=None)


class _File(Struct):
    log: _Log


def read(tree: Any) -> Cassette:
    """Raises ValueError with the entry and the fault."""
    log = foreign.typed(tree, _File).log
    if log.own and log.own.version > VERSION:
        raise ValueError(f"a newer samerun wrote it (format {log.own.version}); upgrade samerun to read it")
    creator = (log.creator.name or "").lower() if log.creator else ""
    calls, bodiless = Shelf(), []
    starts: list[datetime | None] = []
    for number, item in enumerate(log.entries, 1):
        with foreign.naming(f"entry {number}"):
            entry = foreign.typed(item, _Entry)
            if entry.own:
                calls.append(_own_call(entry, entry.own))
                starts.append(None)
            elif entry.request.method != "CONNECT" and not _OTHER_SCHEME.match(entry.request.url):
                starts.append(_start(entry))
                calls.append(_foreign_call(entry, starts[-1], creator))
                bodiless += [number] * (
                    _lacks_upload(entry, calls[-1], creator) or _lacks_answer(entry, calls[-1], creator)
                )
    if log.own:
        return Cassette(log.own.run, calls, _own_outcome(log.own))
    outcome = Outcome()
    if bodiless:
        entries = ", ".join(map(str, bodiless[:10])) + ", ..." * (len(bodiless) > 10)
        outcome = Outcome(inexact=f"the HAR file was saved without some bodies, or with only a part (entry {entries})")
    times = [start for start in starts if start]
    if not calls or len(times) < len(calls):
        return Cassette(Run(), calls, outcome)
    first = min(times)
    order = sorted(range(len(times)), key=times.__getitem__)
    timed = Shelf(replace(calls[index], at=(times[index] - first).total_seconds()) for index in order)
    return Cassette(Run(time=_stamp(first)), timed, outcome)


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _start(entry: _Entry) -> datetime | None:
    try:
        start = _moment(entry.started_date_time) if entry.started_date_time else _EPOCH
    except ValueError as error:
        raise ValueError(f"startedDateTime {entry.started_date_time!r:.60} is not an ISO 8601 time") from error
    return start if start.year > _EPOCH.year else None  # a browser gives a request that never started the time zero


def _seconds(milliseconds: float | None) -> float:
    return round(max(milliseconds or 0, 0) / 1000, 6)  # -1 is HAR for unknown


def _headers(pairs: list[_Pair] | None) -> Headers:
    return foreign.headers((pair.name, pair.value) for pair in pairs or [])


def _sent_headers(sent: _Request, creator: str) -> list[_Pair]:
    """Firefox takes a body's lines before its first blank one for more headers, and adds them at the end."""
    pairs = list(sent.headers or [])
    head, blank, _ = ((sent.post_data or _Body()).text or "").partition("\r\n\r\n")
    if "firefox" in creator and blank and not head.startswith("---"):
        for name, colon, value in reversed([line.partition(":") for line in head.split("\r\n")]):
            if colon and pairs and (pairs[-1].name.strip(), pairs[-1].value) == (name.strip(), value.strip()):
                pairs.pop()
    return pairs


def _foreign_call(entry: _Entry, start: datetime | None, creator: str) -> Call:
    sent, headers = entry.request, _headers(_sent_headers(entry.request, creator))
    upload = sent.post_data or _Body()
    request = foreign.request(sent.method, sent.url, headers, _body(upload, headers, creator), _kind(upload))
    took = _seconds(entry.time)
    saved = entry.response or _Response(0)
    error = str(saved.error or saved.failure or "")
    if not saved.status or saved.status < 0:
        return Call(request, None, "dropped", error or "aborted", took=took)
    content, headers = saved.content or _Body(), _headers(saved.headers)
    body = _body(content, headers, creator)
    response = foreign.response(request.method, saved.status, saved.status_text or "", headers, body, _kind(content))
    receiving = _seconds(entry.timings.receive) if entry.timings else 0
    response = replace(response, at=max(round(took - receiving, 6), 0))
    if saved.status == 101:
        messages = _messages(entry, start)
        closed = any(message.kind == "close" for message in messages)
        if messages:  # a socket's `time` may be its handshake's or its whole life's
            response, took = replace(response, at=min(response.at, messages[0].at)), max(took, messages[-1].at)
        faults = [frame.data for frame in entry.messages or [] if frame.type == "error"]
        if faults and not closed:
            return Call(request, response, "dropped", foreign.one_line(faults[0]) or "aborted", messages, took=took)
        return Call(request, response, "complete" if closed else "open", messages=messages, took=took)
    # After a status, ERR_ABORTED says only that the page had read all it wanted.
    if error and error != "net::ERR_ABORTED":
        return Call(request, response, "dropped", error, took=took)
    return Call(request, response, took=took)


def _kind(body: _Body) -> str:
    """The content type that stands beside a body, unless it is a recorder's word for none."""
    kind = foreign.one_line(body.mime_type)
    return kind if "/" in kind and "x-unknown" not in kind and kind != "text/plain" else ""


def _body(saved: _Body, headers: Headers, creator: str) -> bytes:
    text = saved.text or ""
    if not text and (saved.file or saved.sha1):
        raise ValueError("a body is kept in a file of its own; record with Playwright's content option set to 'embed'")
    if not text and saved.params:
        return _form(saved.params, header(headers, "content-type") or _kind(saved))
    if saved.in_base64 or saved.is_hex or ("polly" in creator and header(headers, "content-encoding")):
        # Polly.JS keeps a compressed body as a JSON list of its chunks, in base64 or, before version 6, in hex.
        chunks = jsontext.parse(text.encode(errors="replace"))
        chunks = chunks if isinstance(chunks, list) and all(isinstance(chunk, str) for chunk in chunks) else [text]
        if saved.in_base64:
            return b"".join(map(foreign.from_base64, chunks))
        with suppress(ValueError):
            binary = b"".join(map(bytes.fromhex, chunks))
            if saved.is_hex or codings.decode(headers, [binary])[1] != [binary]:
                return binary
    return _encoded(saved, header(headers, "content-type"), creator)


def _form(params: list[_Param], kind: str) -> bytes:
    values = ["" if param.value is None else str(param.value) for param in params]
    if "multipart" not in kind.lower():
        return urlencode([(param.name, value) for param, value in zip(params, values, strict=True)]).encode()
    if not (boundary := _BOUNDARY.search(kind)):
        return b""
    text = ""
    for param, value in zip(params, values, strict=True):
        file = "" if param.file_name is None else f'; filename="{param.file_name}"'
        typed = f"Content-Type: {param.content_type}\r\n" if param.content_type else ""
        text += (
            f'--{boundary[1]}\r\nContent-Disposition: form-data; name="{param.name}"{file}\r\n{typed}\r\n{value}\r\n'
        )
    return f"{text}--{boundary[1]}--\r\n".encode(errors="replace")


def _encoded(saved: _Body, kind: str, creator: str) -> bytes:
    """HAR holds text decoded, and the client will decode it again. Of the likely charsets, the size tells which."""
    text, size, named = saved.text or "", saved.size, _CHARSET.search(kind)
    by_mitmproxy = creator.startswith("mitmproxy")
    unnamed = "latin-1" if by_mitmproxy and not _UTF8_TO_MITMPROXY.search(kind) else "utf-8"
    likely = [named[1] if named else unnamed]
    if size and not text.isascii():
        likely += [_WIDER.get(likely[0].lower(), "utf-8"), "utf-8", *["utf-8-sig"] * by_mitmproxy]
        if "json" not in kind and (declared := _DECLARED.search(text, 0, 1024)):
            likely += [declared[1], _WIDER.get(declared[1].lower(), "utf-8")]
    if by_mitmproxy and size and isinstance(saved.compression, int):  # its size is that of the compressed body
        size = int(size) + saved.compression
    first = None
    for charset in dict.fromkeys(likely):
        with suppress(LookupError, UnicodeError):
            data = text.encode(charset, "surrogateescape")
            if len(data) == size:
                return data
            first = data if first is None else first
    return text.encode(errors="surrogateescape") if first is None else first


def _length(pairs: list[_Pair] | None) -> int:
    """The size of a body as its headers give it, or -1. That of a compressed body says nothing of the text."""
    said = {pair.name.lower(): str(pair.value).strip() for pair in pairs or []}
    length = said.get("content-length", "")
    return int(length) if length.isdecimal() and len(length) < 16 and "content-encoding" not in said else -1


def _lacks_upload(entry: _Entry, call: Call, creator: str) -> bool:
    sent, upload, size = entry.request, entry.request.post_data or _Body(), len(call.request.body)
    if not size:
        return (sent.body_size or 0) > 0 or _length(sent.headers) > 0 or bool(upload.params)
    if not upload.text:
        return any(param.file_name and not param.value for param in upload.params or [])
    # Firefox cuts a long body short, and Chrome leaves out the files of a form.
    may_cut = "firefox" in creator or ("webinspector" in creator and "multipart" in _kind(upload))
    return may_cut and _length(sent.headers) > size


def _lacks_answer(entry: _Entry, call: Call, creator: str) -> bool:
    if not (call.response and entry.response and foreign.has_body(call.request.method, call.response.status)):
        return False
    content, length = entry.response.content or _Body(), _length(entry.response.headers)
    if call.response.body:
        return "firefox" in creator and (content.size or 0) > len(call.response.body) + 3  # a BOM is not in the text
    if content.text is None and (content.size or 0) > 0:
        return True
    if call.end != "complete" or 300 <= call.response.status < 400:  # no browser saves a redirect's body
        return False
    return length > 0 or (length < 0 and content.text is None and content.size == -1)


def _messages(entry: _Entry, start: datetime | None) -> tuple[Message, ...]:
    messages: list[Message] = []
    for saved in entry.messages or []:
        if saved.type not in ("send", "receive") or saved.opcode not in _KINDS:
            continue
        kind, at = _KINDS[saved.opcode], saved.at
        in_base64 = kind == "binary" or saved.encoding == "base64"
        data = foreign.from_base64(saved.data) if in_base64 else saved.data.encode(errors="surrogateescape")
        if at is None:
            seconds = saved.time / 1000 if saved.time > 1e11 else saved.time  # some recorders count milliseconds
            at = max(round(seconds - start.timestamp(), 6) if start else 0, messages[-1].at if messages else 0)
            if kind == "close" and not data[:4].isdigit():
                data = b"1000 "
        messages.append(Message("agent" if saved.type == "send" else "service", kind, data, at))
    return tuple(messages)


def _own_body(saved: _Body | None) -> bytes:
    if saved is None or saved.text is None:
        return b""
    return foreign.from_base64(saved.text) if saved.in_base64 else saved.text.encode()


def _own_call(entry: _Entry, own: _OwnCall) -> Call:
    sent, saved, response = entry.request, entry.response, None
    request = foreign.checked(Request(sent.method, sent.url, _headers(sent.headers), _own_body(sent.post_data)))
    if saved and saved.status:
        foreign.check_status(saved.status)
        body, sizes = _own_body(saved.content), [piece.size for piece in own.pieces]
        pieces = own.pieces if sum(sizes) == len(body) and min(sizes, default=0) >= 0 else ()  # the body was edited
        reason, trailers = foreign.one_line(saved.status_text or ""), foreign.headers(own.trailers)
        response = Response(saved.status, _headers(saved.headers), body, reason, own.answered, pieces, trailers)
    return Call(request, response, own.end, own.error, _messages(entry, None), own.at, own.took)


def _own_outcome(own: _OwnRun) -> Outcome | None:
    if own.outcome is None or own.ingress is None:
        return own.outcome
    with foreign.naming("the ingress entry"):
        entry = foreign.typed(own.ingress, _Entry)
        return replace(own.outcome, ingress=_own_call(entry, entry.own or _OwnCall()))


def dump(cassette: Cassette) -> bytes:
    from importlib.metadata import version

    began = _EPOCH
    with suppress(ValueError, OverflowError):  # a synthetic run has no time
        began = min(_moment(cassette.run.time), _LATEST)
    entries, clock = [], 0.0
    for call in cassette.calls:
        at = min(clock, 1e9) if call.at is None else call.at
        entries.append(_entry(call, began + timedelta(seconds=at)))
        clock = max(clock, at + call.took + 0.001)
    outcome = cassette.outcome
    ingress = _entry(outcome.ingress, began) if outcome and outcome.ingress else None
    own = _OwnRun(VERSION, cassette.run, outcome and replace(outcome, ingress=None), ingress)
    creator = {"name": "samerun", "version": version("samerun")}
    log = {"version": "1.2", "creator": creator, "entries": entries, "_samerun": own}
    return msgspec.json.format(msgspec.json.encode({"log": log})) + b"\n"


def _pairs(pairs: Headers) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def _spelled(data: bytes, key: str, mark: str, *, binary: bool = False) -> dict[str, str]:
    text = None if binary else codings.as_text(data)
    return {key: base64.b64encode(data).decode(), mark: "base64"} if text is None else {key: text}


def _text(headers: Headers, body: bytes, mark: str) -> dict[str, str]:
    """Other tools encode text by its charset, so bytes that would not come back from that are written as base64."""
    named, differs = _CHARSET.search(header(headers, "content-type")), False
    with suppress(LookupError, UnicodeError):
        differs = named is not None and body.decode(named[1], "replace") != body.decode()
    return _spelled(body, "text", mark, binary=differs)


def _cookies(headers: Headers) -> Headers:
    fields = [field for name, value in headers if name.lower() == "cookie" for field in value.split(";")]
    fields += [value.partition(";")[0] for name, value in headers if name.lower() == "set-cookie"]
    pairs = [field.partition("=") for field in fields]
    return tuple([(name.strip(), value.strip()) for name, equals, value in pairs if equals])


def _side(headers: Headers, body: bytes) -> dict[str, Any]:
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": _pairs(_cookies(headers)),
        "headers": _pairs(headers),
        "headersSize": -1,
        "bodySize": len(body),
    }


def _entry(call: Call, start: datetime) -> dict[str, Any]:
    request, response = call.request, call.response or Response(0)
    query = tuple(parse_qsl(urlsplit(request.url).query, keep_blank_values=True))
    sent: dict[str, Any] = {"method": request.method, "url": request.url, "queryString": _pairs(query)}
    sent |= _side(request.headers, request.body)
    if request.body:
        upload = {"mimeType": header(request.headers, "content-type")} | _text(
            request.headers, request.body, "_encoding"
        )
        sent |= {"postData": upload}
    content = {"size": len(response.body), "mimeType": header(response.headers, "content-type")}
    answer = {"status": response.status, "statusText": response.reason} | _side(response.headers, response.body)
    answer |= {"content": content | _text(response.headers, response.body, "encoding")}
    answer |= {"redirectURL": header(response.headers, "location")} | ({"_error": call.error} if call.error else {})
    wait = round(1000 * (response.at or call.took), 3)
    receive = max(round(1000 * call.took - wait, 3), 0)
    entry = {
        "startedDateTime": _stamp(start),
        "time": wait + receive,
        "request": sent,
        "response": answer,
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "_samerun": _OwnCall(call.at, call.took, call.end, call.error, response.at, response.pieces, response.trailers),
    }
    if call.messages:
        entry["_webSocketMessages"] = [_message(message, start) for message in call.messages]
    return entry


def _message(message: Message, start: datetime) -> dict[str, Any]:
    return {
        "type": "send" if message.sender == "agent" else "receive",
        "time": start.timestamp() + message.at,
        "opcode": _OPCODES[message.kind],
        "_at": message.at,
    } | _spelled(message.data, "data", "_encoding", binary=message.kind == "binary")
