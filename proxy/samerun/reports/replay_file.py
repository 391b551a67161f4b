"""What `--report` writes of a single replay."""

from pathlib import Path

from samerun.reports import files
from samerun.reports.report import CassetteReport
from samerun.reports.report_json import record_of
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette


def write(path: Path | None, report: CassetteReport, cassette: Cassette, config: Config) -> None:
    def as_page() -> bytes:
        from samerun.reports import page

        return page.render(f"Replay of {report.path}", [], [page.Section(report, cassette)], config)

    files.write_report(path, record_of(report), as_page)
