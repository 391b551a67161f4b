"""The details of a cassette's report as lines of text, for a terminal or JUnit. They hold recorded values."""

import shlex
from collections.abc import Iterator

from samerun.reports.report import AgentRun, CassetteReport
from samerun.reports.result import MOST_SHOWN
from samerun.reports.result_text import departure_text, difference_text, divergence_text
from samerun_cassettes.conversation import spelling
from samerun_cassettes.review import Review
from samerun_cassettes.words import clip, counted

_LAST_LINES = 8
_WIDEST = 500


def _agent(run: AgentRun, note: str) -> Iterator[str]:
    yield f"the {run.role}: {clip(shlex.join(run.command), _WIDEST)}"
    yield f"  {run.ending}"
    if run.meets_expect is not None:
        what = "answer" if run.answer else "output"
        yield f"  its {what} {'matches' if run.meets_expect else 'does not match'} --expect"
    if run.answer:
        yield f"  answered {clip(run.answer, _WIDEST)}"
    quoted = [f"| {line[:_WIDEST]}" for line in run.output[-_LAST_LINES:]]
    if not all(line in note for line in quoted):  # an error's note may have quoted them
        if earlier := len(run.output) - len(quoted):
            yield f"  after {counted(earlier, 'line')} that --report has:"
        yield from (f"  {line}" for line in quoted)


def _probes(report: CassetteReport) -> Iterator[str]:
    for probe in report.probes or ():
        for difference in probe.differences[:MOST_SHOWN]:
            first, *rest = difference_text(difference)
            yield from (f"step {probe.step}, {probe.host}: {first.strip()}", *rest)
        if more := len(probe.differences[MOST_SHOWN:]) + probe.more_differences:
            yield f"step {probe.step}, {probe.host}: and {counted(more, 'more difference')}"
    for like in report.unchecked:
        one, numbers = like[0], clip(", ".join(str(probe.step) for probe in like), 120)
        yield f"{one.state.replace('-', ' ')}: {'steps' if like[1:] else 'step'} {numbers}, {one.call} ({one.why})"


def _review(review: Review) -> Iterator[str]:
    for change in review.request[:MOST_SHOWN]:
        yield from difference_text(change)
    if more := len(review.request[MOST_SHOWN:]):
        yield f"  and {counted(more, 'more difference')}, which --report lists"
    for change in review.result:
        yield from difference_text(change)
    if tokens := review.tokens():
        yield f"  tokens: {tokens}"


def details_of(report: CassetteReport) -> list[str]:
    lines = [report.ending] if report.ending else []
    if report.comparison and report.comparison.expect is not None:
        lines.append(f"--expect {shlex.quote(report.comparison.expect)}")
    for run in report.agents:
        lines += _agent(run, report.note)
    if report.review:
        lines += _review(report.review)
    if report.result:
        lines += departure_text(report.result, told=report.changes)
    for new in report.new_calls[: MOST_SHOWN * 4]:
        if new.departure.how == "live":
            lines.append(f"  step {new.step}: {new.departure.host} answered {spelling.status(new.call)}, live")
    lines += _probes(report)
    if report.divergence:
        lines += divergence_text(report.divergence)
    return lines
