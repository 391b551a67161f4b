"""The YAML form of a cassette: the same run as text, and how synthetic runs are written."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.formats import entries
from samerun_cassettes.model import Call, Cassette, Headers, Outcome, Parent, Process, Run, Tier, header
from samerun_cassettes.syntax import jsontext, schema, yamltext
from samerun_cassettes.wire import codings
from samerun_cassettes.workspace import Workspace

_ORDER = ("method", "url", "status", "reason", "from", "at", "headers")


class _Document(msgspec.Struct, kw_only=True, omit_defaults=True):
    samerun: Any
    defaults: int = 1
    process: Process | None = None
    run: str | int = ""
    time: str = ""
    tier: Tier = "full"
    labels: dict[str, str | int | float | bool] = {}
    parent: Parent | None = None
    unfinished: bool = False
    outcome: entries.OutcomeEntry | None = None
    calls: list[Any] = []
    workspace: Workspace | None = None


def _call(tree: Any, step: int) -> Call:
    try:
        call = entries.call_of(schema.convert(tree, entries.CallEntry))
        if not re.fullmatch(r"[A-Z0-9_-]+", call.request.method):
            raise ValueError(f"{call.request.method!r} is not an HTTP method, such as GET or POST")
    except ValueError as error:
        raise ValueError(f"step {step}: {error}") from error
    call = replace(call, request=codings.decode_request(call.request))
    if call.response is None or call.response.coded:
        return call
    headers, body = codings.decode_saved(call.response.headers, call.response.body)
    pieces = call.response.pieces if body == call.response.body else ()
    return replace(call, response=replace(call.response, headers=headers, body=body, pieces=pieces))


def _in_utc(time: str) -> str:
    try:
        moment = datetime.fromisoformat(time) if time else None
        return moment.astimezone(UTC).isoformat().replace("+00:00", "Z") if moment and moment.utcoffset() else time
    except (ValueError, OverflowError) as error:
        raise ValueError(f"time: {time!r} is not an ISO 8601 time; write it like 2026-01-31T09:30:00Z") from error


def read(tree: dict[str, Any]) -> Cassette:
    """Raises ValueError."""
    entries.check_version(tree.get("samerun"))
    document = schema.convert(tree, _Document)
    limits.check_calls(len(document.calls))
    labels = {
        key: text if isinstance(text, str) else jsontext.dump(text).decode() for key, text in document.labels.items()
    }
    run = Run(
        str(document.run),
        _in_utc(document.time),
        document.tier,
        labels,
        document.parent,
        document.defaults,
        document.process or Process(),
        document.workspace,
    )
    outcome = entries.outcome_of(document.outcome) if document.outcome else Outcome()
    calls = CallList(_call(call, step) for step, call in enumerate(document.calls, 1))
    return Cassette(run, calls, None if document.unfinished else outcome)


def _as_json(data: bytes) -> Any:
    """The data as a tree, if reading that tree back gives these very bytes; else None."""
    # The brackets stand for the document around a body, which counts toward the depth limit. `<<` would be a merge.
    if data[:1] not in (b"{", b"[") or b'"<<"' in data or jsontext.parse(b"[" * 8 + data + b"]" * 8) is None:
        return None
    try:
        tree = msgspec.json.decode(data)
    except ValueError:
        return None
    return tree if jsontext.dump(tree) == data else None


def _readable(part: dict[str, Any], headers: Headers, body: bytes) -> dict[str, Any]:
    if headers and len(dict(headers)) == len(headers):
        part["headers"] = dict(headers)
    if header(headers, "content-type") and "body" in part and (tree := _as_json(body)) is not None:
        del part["body"]
        part["json"] = tree
    return {key: part[key] for key in _ORDER if key in part} | part


def spelled(call: Call) -> dict[str, Any]:
    tree: dict[str, Any] = msgspec.to_builtins(entries.entry_of(call))
    tree["request"] = _readable(tree["request"], call.request.headers, call.request.body)
    if response := call.response:
        answer = tree["response"]
        if answer.pop("pieces", None):
            answer.pop("body", None)
            answer.pop("base64", None)
            pieces = zip(response.pieces, codings.chunks_of(response), strict=True)
            answer["stream"] = [{"at": piece.at, **entries.content(chunk)} for piece, chunk in pieces]
        tree["response"] = _readable(answer, response.headers, response.body)
    if call.messages:
        tree["messages"] = [_readable(message, (), b"") for message in tree["messages"]]
    return tree


def head(cassette: Cassette) -> dict[str, Any]:
    """All but the calls."""
    run, outcome = cassette.run, cassette.outcome
    document = _Document(
        samerun=entries.VERSION,
        defaults=run.defaults,
        process=entries.process_entry(run),
        workspace=run.workspace,
        run=run.id,
        time=run.time,
        tier=run.tier,
        labels=dict(run.labels),
        parent=run.parent,
        unfinished=outcome is None,
        outcome=entries.outcome_entry(outcome) if outcome and outcome != Outcome() else None,
    )
    tree: dict[str, Any] = msgspec.to_builtins(document)
    return tree


def dump(cassette: Cassette) -> bytes:
    return yamltext.dump(head(cassette) | {"calls": [spelled(call) for call in cassette.calls]}).encode()
