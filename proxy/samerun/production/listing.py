"""`samerun ls`."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from samerun.reports import terminal
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Tier
from samerun_cassettes.store import encryption, names, sources
from samerun_cassettes.store.base import Store
from samerun_cassettes.store.names import Entry


class Row(Struct):
    run: str
    path: str
    time: str
    tier: Tier
    outcome: names.Ending
    labels: dict[str, str]
    expires: str
    shape: str | None  # the path of the shape twin
    calls: int = 0
    inexact: str = ""
    lost: int = 0
    encrypted: bool = False
    error: str | None = None  # why the cassette cannot be read


class Filter(NamedTuple):
    labels: Mapping[str, str]
    outcome: str | None
    tier: str | None
    since: float | None  # seconds ago
    before: float | None
    run: str | None

    def admits(self, entry: Entry) -> bool:
        age = time.time() - entry.started
        return (
            self.outcome in (None, entry.ending)
            and self.tier in (None, entry.tier)
            and (self.since is None or age <= self.since)
            and (self.before is None or age > self.before)
            and (self.run is None or names.digest(self.run) == entry.digest)
        )


def _row(store: Store, entry: Entry, twin: Entry | None, config: Config, identity: Path | None) -> Row:
    started, expires = names.iso(entry.started), names.iso(entry.expires(config))
    row = Row("", store.name(entry), started, entry.tier, entry.ending, {}, expires, twin and store.name(twin))
    try:
        data = store.get(entry)
        row.encrypted = data.startswith(encryption.MAGIC)
        if row.encrypted and not identity and twin:
            data = store.get(twin)
        cassette = sources.load(data, row.path, config, identity)
    except SamerunError as error:
        row.error = str(error)
        return row
    row.run, row.labels, row.calls = cassette.run.id, cassette.run.labels, len(cassette.calls)
    if cassette.outcome:
        row.inexact, row.lost = cassette.outcome.inexact, cassette.outcome.lost
    return row


def rows(store: Store, wanted: Filter, config: Config, identity: Path | None) -> list[Row]:
    """Each run that has not expired, once, oldest first."""
    if identity:
        encryption.identities(identity)  # one error, and not one for each run
    entries = store.entries()
    twins = {one.token: one for one in entries if one.tier == "shape" and not one.is_expired(config)}
    chosen = names.living(filter(wanted.admits, entries), config)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda entry: _row(store, entry, twins.get(entry.token), config, identity), chosen))
    terminal.warn(row.error for row in found if row.error)
    if wanted.labels and not identity and any(row.encrypted for row in found):
        terminal.warn(["the labels of encrypted runs are those of their shapes; --identity gives the real ones"])
    return [row for row in found if wanted.labels.items() <= row.labels.items()]


def print_table(found: list[Row]) -> None:
    def notes(row: Row) -> str:
        marks = {"inexact": row.inexact, "incomplete": row.lost, "encrypted": row.encrypted, "unreadable": row.error}
        return " ".join([*[f"{k}={v}" for k, v in row.labels.items()], *[f"({k})" for k, v in marks.items() if v]])

    table = [("TIME", "RUN", "OUTCOME", "TIER", "CALLS", "LABELS", "PATH")]
    table += [(row.time, row.run, row.outcome, row.tier, str(row.calls), notes(row), row.path) for row in found]
    cells = [[terminal.printable(" ".join(cell.split())) for cell in line] for line in table]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    for line in cells:
        terminal.show("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
