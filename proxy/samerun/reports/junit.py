"""Reports on many cassettes as JUnit XML: a test case for each."""

from collections.abc import Sequence
from xml.etree import ElementTree as xml

from samerun.reports.report import CassetteReport
from samerun.reports.report_text import details_of
from samerun.reports.terminal import printable


def _fault(report: CassetteReport) -> str | None:
    return None if report.ok else {"error": "error", "not-run": "skipped"}.get(report.verdict, "failure")


def _add_lines(parent: xml.Element, tag: str, lines: Sequence[str], **attributes: str) -> None:
    xml.SubElement(parent, tag, attributes).text = printable("\n".join(filter(None, lines)))


def document(reports: Sequence[CassetteReport], summary: Sequence[str], *, values: bool) -> bytes:
    faults = [_fault(report) for report in reports]
    counts = {
        "tests": len(faults),
        "failures": faults.count("failure"),
        "errors": faults.count("error"),
        "skipped": faults.count("skipped"),
    }
    root = xml.Element("testsuites")
    suite = xml.SubElement(root, "testsuite", {key: str(count) for key, count in counts.items()}, name="samerun")
    for report, fault in zip(reports, faults, strict=True):
        name, time = printable(report.path), f"{report.seconds:.3f}"
        case = xml.SubElement(suite, "testcase", classname="samerun", name=name, time=time)
        lines = [report.note, *details_of(report)] if values else [report.note]
        if fault:
            _add_lines(case, fault, lines, type=report.verdict, message=printable(report.note))
        elif any(lines):
            _add_lines(case, "system-out", [report.label, *lines])
        if report.warnings:
            _add_lines(case, "system-err", report.warnings)
    _add_lines(suite, "system-out", summary)
    data: bytes = xml.tostring(root, encoding="utf-8", xml_declaration=True)
    return data
