"""Tells of many cassettes at once: on the terminal, as JSON or a page, and as JUnit."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from samerun.reports import files, terminal
from samerun.reports.findings import Finding, findings_of
from samerun.reports.report import CassetteReport
from samerun.reports.report_json import record_of
from samerun.reports.report_text import details_of
from samerun.reports.result import FINDING, allowed_ports_note
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette
from samerun_cassettes.words import counted

INTERRUPTED = 130

_MOST_NAMED = 3  # cassettes named for one finding
_COLOURS = {"good": "green", "partial": "yellow", "bad": "red"}


def _table(findings: Sequence[Finding]) -> list[list[str]]:
    rows = [[str(found.count), found.kind, found.host, found.cause, found.path] for found in findings]
    return [["count", "finding", "host", "cause", "where"], *rows] if rows else []


def print_entry(entry: CassetteReport, *, values: bool) -> None:
    verdict = (entry.label, _COLOURS[entry.tone])
    terminal.show(verdict, f"  {entry.path}", f": {entry.note}" if entry.note else "", err=True)
    if values:
        for line in details_of(entry):
            terminal.show(f"    {line}", err=True)


class Summary(NamedTuple):
    command: str
    entries: Sequence[CassetteReport]
    interrupted: bool
    caveat: str = ""
    allowed_ports: tuple[int, ...] = ()

    @property
    def status(self) -> int:
        if self.interrupted:
            return INTERRUPTED
        return 0 if all(entry.ok for entry in self.entries) else FINDING

    def line(self) -> str:
        counts = Counter(entry.label for entry in self.entries)
        verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        found = len(findings_of(self.entries))
        parts = [
            f"{counted(len(self.entries), 'cassette')}: {verdicts or 'nothing to run'}",
            counted(found, "finding") if found and self.status else "",
            "interrupted" if self.interrupted else "",
            allowed_ports_note(self.allowed_ports),
        ]
        return "; ".join(filter(None, parts))

    def _warnings(self) -> list[str]:
        counts = Counter(note for entry in self.entries for note in entry.warnings)
        return [f"in {counted(count, 'cassette')}, {note}" for note, count in counts.most_common(10)]

    def print(self, *, values: bool, every_entry: bool = False) -> None:
        findings = findings_of(self.entries)
        named = {path for found in findings for path in found.cassettes[:_MOST_NAMED]}
        for entry in self.entries:
            if entry.verdict != "not-run" and (every_entry or entry.path in named or entry.is_notable):
                print_entry(entry, values=values or bool(entry.changes))
        if (table := _table(findings)) and not (every_entry and len(self.entries) == 1):
            widths = [max(len(cell) for cell in column) for column in zip(*table, strict=True)]
            terminal.show(err=True)
            for row in table:
                cells = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
                terminal.show((cells.rstrip(), "bold" if row is table[0] else None), err=True)
            terminal.show(err=True)
        terminal.warn(self._warnings())
        if self.caveat:
            terminal.say(self.caveat)
        terminal.say(self.line(), "red" if self.status else "green")

    def write_report(
        self, path: Path | None, read: Callable[[str], Cassette], config: Config, more: Mapping[str, object] = {}
    ) -> None:
        record = {
            "command": self.command,
            "ok": not self.status,
            "interrupted": self.interrupted,
            "allowed_ports": self.allowed_ports,
            "summary": self.line(),
            "caveat": self.caveat,
            "findings": findings_of(self.entries),
            "cassettes": [record_of(entry) for entry in self.entries],
            **more,
        }
        files.write_report(path, record, lambda: self._page(read, config))

    def _page(self, read: Callable[[str], Cassette], config: Config) -> bytes:
        from samerun.reports import page

        sections, lines = page.sections_of(self.entries, read), [self.line(), self.caveat]
        return page.render(f"samerun {self.command}", lines, sections, config, findings_of(self.entries))

    def write_junit(self, path: Path | None, *, values: bool) -> None:
        if path is not None:
            from samerun.reports import junit

            lines = [*map("  ".join, _table(findings_of(self.entries))), self.caveat, self.line()]
            files.write(path, junit.document(self.entries, lines, values=values))
