"""A section of the page: a report, and the run that it is about."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from samerun.reports.findings import findings_of
from samerun.reports.report import CassetteReport
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.model import Cassette

MOST_RUNS = 50  # on one page


class Section(NamedTuple):
    report: CassetteReport
    cassette: Cassette | None = None
    is_left_out: bool = False  # the page has no room for its run


def _with_run(report: CassetteReport, read: Callable[[str], Cassette]) -> Section:
    try:
        return Section(report, read(report.path))
    except CassetteError as error:
        if report.verdict == "error":  # its note says so
            return Section(report)
        return Section(replace(report, warnings=(*report.warnings, f"its run could not be read again: {error}")))


def sections_of(reports: Sequence[CassetteReport], read: Callable[[str], Cassette]) -> list[Section]:
    """Failures come first. Room goes to the first cassette of each finding, and then to the others in order."""
    reports = sorted(reports, key=lambda report: (report.ok, not report.is_notable))
    ran = [report.path for report in reports if report.verdict != "not-run"]
    examples = [finding.cassettes[0] for finding in findings_of(reports) if finding.kind != "not-run"]
    whole = set(list(dict.fromkeys([*examples, *ran]))[:MOST_RUNS])
    return [
        _with_run(report, read) if report.path in whole else Section(report, is_left_out=report.verdict != "not-run")
        for report in reports
    ]
