"""`samerun ls`."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import click
from msgspec import Struct, to_builtins

from samerun.reports import terminal
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import replies
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Cassette, Kept, Outcome
from samerun_cassettes.store import encryption, names, sources
from samerun_cassettes.store.base import Store
from samerun_cassettes.store.names import StoredFile
from samerun_cassettes.store.opening import store_at
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events
from samerun_cassettes.words import clip


class Row(Struct):
    run: str
    path: str
    time: str
    tier: names.Kind
    outcome: names.Ending
    labels: dict[str, str]
    expires: str
    shape: str | None  # the path of the shape twin
    calls: int = 0
    inexact: str = ""
    lost: int = 0
    encrypted: bool = False
    error: str | None = None  # why the cassette cannot be read
    kept: Kept = ""
    request: str = ""  # the method and path of its ingress request
    status: int | None = None  # of the answer to that


class Filter(NamedTuple):
    labels: Mapping[str, str]
    outcome: str | None
    tier: str | None
    since: float | None  # seconds ago
    before: float | None
    run: str | None
    grep: re.Pattern[str] | None

    def admits(self, entry: StoredFile) -> bool:
        age = time.time() - entry.started
        return (
            self.outcome in (None, entry.ending)
            and self.tier in (None, entry.tier)
            and (self.since is None or age <= self.since)
            and (self.before is None or age > self.before)
            and (self.run is None or names.digest(self.run) == entry.digest)
        )


def _texts(call: Call) -> Iterator[str]:
    """As they were sent, and as a person reads them: without JSON's escapes, and with a stream's text put together."""
    yield call.request.url
    bodies = [call.request.body, *[message.data for message in call.messages]]
    if call.response:
        bodies += [call.response.body, *events.payloads(call.response)]
        if reply := replies.reply_of(call.response):
            yield from (part.text for part in reply.parts)
    for body in bodies:
        yield body.decode(errors="replace")
        if b"\\" in body and (tree := jsontext.parse(body)) is not None:
            yield jsontext.dump(tree).decode()


def _has(cassette: Cassette, pattern: re.Pattern[str]) -> bool:
    """Shared calls are not searched: they would make each run a match for its neighbours' words."""
    own = (call for call in cassette.calls if not call.shared)
    calls = chain(cassette.outcome.turns if cassette.outcome else (), own)
    return any(pattern.search(text) for call in calls for text in _texts(call))


def _row(
    store: Store, entry: StoredFile, twin: StoredFile | None, wanted: Filter, config: Config, identity: Path | None
) -> tuple[Row, bool]:
    """The row, and whether the run has the wanted text."""
    started, expires = names.iso(entry.started), names.iso(entry.expires(config))
    row = Row("", store.name(entry), started, entry.tier, entry.ending, {}, expires, twin and store.name(twin))
    try:
        data = store.get(entry)
        row.encrypted = data.startswith(files.AGE_MAGIC)
        if row.encrypted and not identity and twin:
            data = store.get(twin)
        cassette = sources.load(data, row.path, config, identity)
    except SamerunError as error:
        row.error = str(error)
        return row, not wanted.grep
    row.run, row.labels = cassette.run.id, cassette.run.labels
    row.calls = sum(call.shared != "overlap" for call in cassette.calls)
    outcome = cassette.outcome or Outcome(kept="unfinished")
    row.calls += sum(len(pack.steps) for pack in outcome.packs if pack.is_part)
    row.inexact, row.lost, row.kept = outcome.inexact, outcome.lost, outcome.kept
    if asked := outcome.ingress:
        row.request = f"{asked.request.method} {clip(asked.request.path, 200)}"
        row.status = asked.response.status if asked.response else None
    return row, not wanted.grep or _has(cassette, wanted.grep)


def _rows(store: Store, wanted: Filter, config: Config, identity: Path | None) -> list[Row]:
    """Each run that has not expired, once, oldest first."""
    if identity:
        encryption.identities(identity)  # one error, and not one for each run
    since = 0 if wanted.since is None else time.time() - wanted.since
    entries = store.entries(since, "" if wanted.run is None else names.digest(wanted.run))
    twins = {one.token: one for one in entries if one.tier == "shape" and not one.is_expired(config)}
    chosen = names.living(filter(wanted.admits, entries), config)
    with ThreadPoolExecutor(8) as pool:
        made = list(
            pool.map(lambda entry: _row(store, entry, twins.get(entry.token), wanted, config, identity), chosen)
        )
    found = [row for row, _ in made]
    terminal.warn(row.error for row in found if row.error)
    if (wanted.labels or wanted.grep) and not identity and any(row.encrypted for row in found):
        terminal.warn(["an encrypted run's labels and text are those of its shape; --identity gives the real ones"])
    return [row for row, has_text in made if has_text and wanted.labels.items() <= row.labels.items()]


def _print_table(found: list[Row]) -> None:
    def notes(row: Row) -> str:
        marks = {"inexact": row.inexact, "incomplete": row.lost, "encrypted": row.encrypted, "unreadable": row.error}
        return " ".join([*[f"{k}={v}" for k, v in row.labels.items()], *[f"({k})" for k, v in marks.items() if v]])

    table = [("TIME", "RUN", "REQUEST", "OUTCOME", "KEPT", "TIER", "CALLS", "LABELS", "PATH")]
    for row in found:
        request = f"{row.request} {row.status or 'unanswered'}" if row.request else "-"
        how = (row.outcome, row.kept or "-", row.tier, str(row.calls))
        table.append((row.time, row.run, request, *how, notes(row), row.path))
    cells = [[terminal.printable(" ".join(cell.split())) for cell in line] for line in table]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    for line in cells:
        terminal.show("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def run(location: str, wanted: Filter, config: Config, identity: Path | None, *, as_json: bool) -> None:
    rows = _rows(store_at(location), wanted, config, identity)
    if as_json:
        click.echo(json.dumps(to_builtins(rows), indent=2))
    else:
        _print_table(rows)
