"""Tells of many cassettes at once: on the terminal, as JSON or a page, and as JUnit."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from samerun.reports import files, terminal
from samerun.reports.findings import CassetteReport, Finding, findings_of
from samerun.reports.result import FINDING, allowed_ports_note
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.model import Cassette
from samerun_cassettes.words import counted

INTERRUPTED = 130

_MOST_NAMED = 3  # cassettes named for one finding
_MOST_ON_PAGE = 50  # runs that a page shows whole


def _table(findings: Sequence[Finding]) -> list[list[str]]:
    rows = [[str(found.count), found.kind, found.host, found.cause, found.path] for found in findings]
    return [["count", "finding", "host", "cause", "where"], *rows] if rows else []


def print_entry(entry: CassetteReport, *, values: bool) -> None:
    verdict = (entry.verdict, "green" if entry.ok else "red")
    terminal.show(verdict, f"  {entry.path}", f": {entry.note}" if entry.note else "", err=True)
    if values:
        for line in entry.values:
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
        counts = Counter(entry.verdict for entry in self.entries)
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
            "findings": findings_of(self.entries),
            "cassettes": [entry.record() for entry in self.entries],
            **more,
        }
        files.write_report(path, record, lambda: self._page(read, config))

    def _page(self, read: Callable[[str], Cassette], config: Config) -> bytes:
        from samerun.reports import page

        sections = []
        for number, entry in enumerate(sorted(self.entries, key=lambda entry: (entry.ok, not entry.is_notable))):
            cassette = None
            if number < _MOST_ON_PAGE and entry.verdict != "not-run":
                with suppress(CassetteError):  # the entry says so
                    cassette = read(entry.path)
            notes = [
                note for note in (entry.note, *entry.warnings) if note and not (cassette and note in cassette.caveats)
            ]
            sections.append(
                page.Section(
                    entry.path,
                    entry.verdict,
                    entry.ok,
                    notes,
                    cassette,
                    entry.divergence,
                    entry.played,
                    entry.drift,
                    entry.changes,
                )
            )
        lines = [self.line(), *filter(None, [self.caveat])]
        return page.render(f"samerun {self.command}", lines, sections, config, _table(findings_of(self.entries)))

    def write_junit(self, path: Path | None, *, values: bool) -> None:
        if path is None:
            return
        from xml.etree import ElementTree as xml

        tags = [
            None if entry.ok else {"error": "error", "not-run": "skipped"}.get(entry.verdict, "failure")
            for entry in self.entries
        ]
        counts = {
            "tests": len(tags),
            "failures": tags.count("failure"),
            "errors": tags.count("error"),
            "skipped": tags.count("skipped"),
        }
        root = xml.Element("testsuites")
        suite = xml.SubElement(root, "testsuite", {key: str(count) for key, count in counts.items()}, name="samerun")
        for entry, tag in zip(self.entries, tags, strict=True):
            name, time = terminal.printable(entry.path), f"{entry.seconds:.3f}"
            case = xml.SubElement(suite, "testcase", classname="samerun", name=name, time=time)
            if tag:
                fault = xml.SubElement(case, tag, type=entry.verdict, message=terminal.printable(entry.note))
                lines = [entry.note, *entry.values] if values else [entry.note]
                fault.text = terminal.printable("\n".join(lines))
            if entry.warnings:
                xml.SubElement(case, "system-err").text = terminal.printable("\n".join(entry.warnings))
        files.write(path, xml.tostring(root, encoding="utf-8", xml_declaration=True))
