"""Makes a run of a HAR file."""

import re
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.call_list import CallList
from samerun_cassettes.formats import foreign
from samerun_cassettes.formats.har.attached import Attached, nowhere
from samerun_cassettes.formats.har.bodies import bytes_of, kind_of, lacks_answer, lacks_upload
from samerun_cassettes.formats.har.records import (
    EPOCH,
    KINDS,
    VERSION,
    File,
    OwnCall,
    OwnRun,
    Pair,
    SavedBody,
    SavedEntry,
    SavedRequest,
    SavedResponse,
    moment_of,
    stamp_of,
)
from samerun_cassettes.model import Call, Cassette, Headers, Message, Outcome, Request, Response, Run, is_upgrade
from samerun_cassettes.words import first_few

_OTHER_SCHEME = re.compile(r"(?!(?:http|ws)s?:)[a-z][a-z0-9+-]*:", re.IGNORECASE)


def read(tree: Any, attached: Attached = nowhere) -> Cassette:
    """Raises ValueError with the entry and the fault."""
    log = foreign.typed(tree, File).log
    if log.own and log.own.version > VERSION:
        raise ValueError(f"a newer samerun wrote it (format {log.own.version}); upgrade samerun to read it")
    creator = (log.creator.name or "").lower() if log.creator else ""
    calls, bodiless = CallList(), []
    starts: list[datetime | None] = []
    for number, item in enumerate(log.entries, 1):
        with foreign.naming(f"entry {number}"):
            entry = foreign.typed(item, SavedEntry)
            if entry.own:
                calls.append(_own_call(entry, entry.own))
                starts.append(None)
            elif entry.request.method != "CONNECT" and not _OTHER_SCHEME.match(entry.request.url):
                starts.append(_start(entry))
                calls.append(_foreign_call(entry, starts[-1], creator, attached))
                if lacks_upload(entry, calls[-1], creator) or lacks_answer(entry, calls[-1], creator):
                    bodiless.append(number)
    if log.own:
        return Cassette(log.own.run, calls, _own_outcome(log.own))
    outcome = Outcome()
    if bodiless:
        entries = first_few(bodiless, 10)
        outcome = Outcome(inexact=f"the HAR file was saved without some bodies, or with only a part (entry {entries})")
    times = [start for start in starts if start]
    if not calls or len(times) < len(calls):
        return Cassette(Run(), calls, outcome)
    first = min(times)
    order = sorted(range(len(times)), key=times.__getitem__)
    timed = CallList(replace(calls[index], at=(times[index] - first).total_seconds()) for index in order)
    return Cassette(Run(time=stamp_of(first)), timed, outcome)


def _start(entry: SavedEntry) -> datetime | None:
    try:
        start = moment_of(entry.started_date_time) if entry.started_date_time else EPOCH
    except ValueError as error:
        raise ValueError(f"startedDateTime {entry.started_date_time!r:.60} is not an ISO 8601 time") from error
    return start if start.year > EPOCH.year else None  # a browser gives a request that never started the time zero


def _seconds(milliseconds: float | None) -> float:
    return round(max(milliseconds or 0, 0) / 1000, 6)  # -1 is HAR for unknown


def _headers(pairs: list[Pair] | None) -> Headers:
    return foreign.headers((pair.name, pair.value) for pair in pairs or [])


def _sent_headers(sent: SavedRequest, creator: str) -> list[Pair]:
    """Firefox takes a body's lines before its first blank one for more headers, and adds them at the end."""
    pairs = list(sent.headers or [])
    head, blank, _ = ((sent.post_data or SavedBody()).text or "").partition("\r\n\r\n")
    if "firefox" in creator and blank and not head.startswith("---"):
        for name, colon, value in reversed([line.partition(":") for line in head.split("\r\n")]):
            if colon and pairs and (pairs[-1].name.strip(), pairs[-1].value) == (name.strip(), value.strip()):
                pairs.pop()
    return pairs


def _foreign_call(entry: SavedEntry, start: datetime | None, creator: str, attached: Attached) -> Call:
    sent, headers = entry.request, _headers(_sent_headers(entry.request, creator))
    upload = sent.post_data or SavedBody()
    request = foreign.request(
        sent.method, sent.url, headers, bytes_of(upload, headers, creator, attached), kind_of(upload)
    )
    took = _seconds(entry.time)
    saved = entry.response or SavedResponse(0)
    error = str(saved.error or saved.failure or "")
    if not saved.status or saved.status < 0:
        return Call(request, None, "dropped", error or "aborted", took=took)
    content, headers = saved.content or SavedBody(), _headers(saved.headers)
    body = bytes_of(content, headers, creator, attached)
    response = foreign.response(request.method, saved.status, saved.status_text or "", headers, body, kind_of(content))
    receiving = _seconds(entry.timings.receive) if entry.timings else 0
    response = replace(response, at=max(round(took - receiving, 6), 0))
    if is_upgrade(saved.status):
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


def _messages(entry: SavedEntry, start: datetime | None) -> tuple[Message, ...]:
    messages: list[Message] = []
    for saved in entry.messages or []:
        if saved.type not in ("send", "receive") or saved.opcode not in KINDS:
            continue
        kind, at = KINDS[saved.opcode], saved.at
        in_base64 = kind == "binary" or saved.encoding == "base64"
        data = foreign.from_base64(saved.data) if in_base64 else saved.data.encode(errors="surrogateescape")
        if at is None:
            seconds = saved.time / 1000 if saved.time > 1e11 else saved.time  # some recorders count milliseconds
            at = max(round(seconds - start.timestamp(), 6) if start else 0, messages[-1].at if messages else 0)
            if kind == "close" and not data[:4].isdigit():
                data = b"1000 "
        messages.append(Message("agent" if saved.type == "send" else "service", kind, data, at))
    return tuple(messages)


def _own_body(saved: SavedBody | None) -> bytes:
    if saved is None or saved.text is None:
        return b""
    return foreign.from_base64(saved.text) if saved.in_base64 else saved.text.encode()


def _own_call(entry: SavedEntry, own: OwnCall) -> Call:
    sent, saved, response = entry.request, entry.response, None
    request = foreign.checked(Request(sent.method, sent.url, _headers(sent.headers), _own_body(sent.post_data)))
    if saved and saved.status:
        foreign.check_status(saved.status)
        body, sizes = _own_body(saved.content), [piece.size for piece in own.pieces]
        pieces = own.pieces if sum(sizes) == len(body) and min(sizes, default=0) >= 0 else ()  # the body was edited
        reason, trailers = foreign.one_line(saved.status_text or ""), foreign.headers(own.trailers)
        headers = _headers(saved.headers)
        response = Response(saved.status, headers, body, reason, own.answered, pieces, trailers, own.coded)
    return Call(request, response, own.end, own.error, _messages(entry, None), own.at, own.took, own.shared, own.turn)


def _ingress(saved: Any) -> Call:
    with foreign.naming("the ingress entry"):
        entry = foreign.typed(saved, SavedEntry)
        return _own_call(entry, entry.own or OwnCall())


def _own_outcome(own: OwnRun) -> Outcome | None:
    if own.outcome is None or own.ingress is None:
        return own.outcome
    return replace(own.outcome, ingress=_ingress(own.ingress), earlier=tuple(map(_ingress, own.earlier)))
