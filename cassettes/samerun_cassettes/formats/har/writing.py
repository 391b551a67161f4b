"""Makes a HAR file of a run."""

import base64
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec.structs import replace

from samerun_cassettes.formats.har.records import (
    CHARSET,
    EPOCH,
    KINDS,
    LATEST,
    VERSION,
    OwnCall,
    OwnRun,
    moment_of,
    stamp_of,
)
from samerun_cassettes.model import Call, Cassette, Headers, Message, Response, header
from samerun_cassettes.wire import coded, codings

_OPCODES = {kind: opcode for opcode, kind in KINDS.items()}


def dump(cassette: Cassette) -> bytes:
    from importlib.metadata import version

    began = EPOCH
    with suppress(ValueError, OverflowError):  # a synthetic run has no time
        began = min(moment_of(cassette.run.time), LATEST)
    entries, clock = [], 0.0
    for call in cassette.calls:
        at = min(clock, 1e9) if call.at is None else call.at
        entries.append(_entry(call, began + timedelta(seconds=at)))
        clock = max(clock, at + call.took + 0.001)
    outcome = cassette.outcome
    ingress = _entry(outcome.ingress, began) if outcome and outcome.ingress else None
    earlier = [_entry(call, began) for call in outcome.earlier] if outcome else []
    own = OwnRun(VERSION, cassette.run, outcome and replace(outcome, ingress=None, earlier=()), ingress, earlier)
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
    named, differs = CHARSET.search(header(headers, "content-type")), False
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
        "startedDateTime": stamp_of(start),
        "time": wait + receive,
        "request": sent,
        "response": answer,
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": receive},
        "_samerun": OwnCall(
            call.at,
            call.took,
            call.end,
            call.error,
            response.at,
            response.pieces,
            response.trailers,
            call.shared,
            call.turn,
            coded.to_store(response),
        ),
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
