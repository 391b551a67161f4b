"""A cassette's report as `--report` writes it in JSON. A field that was released keeps its name and its meaning."""

from typing import Any

from msgspec.structs import asdict

from samerun.reports.report import CassetteReport, NewCall
from samerun_cassettes.formats import entries


def _new_call(new: NewCall) -> dict[str, Any]:
    return {"step": new.step, "how": new.departure.how, "call": entries.entry_of(new.call)}


def record_of(report: CassetteReport) -> dict[str, Any]:
    record: dict[str, Any] = {"path": report.path, "verdict": report.verdict, "ok": report.ok, "note": report.note}
    if report.result:
        record = record | asdict(report.result) | record  # the report's own fields come first, and win
    record |= {"warnings": report.warnings, "divergence": report.divergence, "agents": report.agents}
    if report.tier:
        record["tier"] = report.tier
    if report.seconds:
        record["seconds"] = round(report.seconds, 3)
    if report.played is not None:
        record["played_steps"] = sorted(report.played)
    if report.new_calls:
        record |= {"new_calls": [_new_call(new) for new in report.new_calls], "order": report.order}
    if report.comparison:
        record |= asdict(report.comparison)
    if report.probes is not None:
        record["calls"] = [probe for probe in report.probes if probe.state != "left-out"]
        record["left_out"] = [probe for probe in report.probes if probe.state == "left-out"]
    if report.review:
        record["review"] = report.review
    return record
