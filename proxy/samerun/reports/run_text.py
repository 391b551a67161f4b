"""A run as `show` prints it: in brief, with one line for each new part, or one call in full."""

import shutil
from collections.abc import Iterable, Iterator
from itertools import islice

from samerun.reports import terminal
from samerun.reports.terminal import Span
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.chapters import chapters_of
from samerun_cassettes.conversation.overview import overview_of
from samerun_cassettes.conversation.parts import Part
from samerun_cassettes.conversation.steps import Line, Step, steps_of
from samerun_cassettes.matching.keys import keys_of
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.privacy import credentials
from samerun_cassettes.words import counted

Row = tuple[str, str, str | None]  # a label, its text, and the text's style

_MARGIN = 14
_MOST_MESSAGES = 6


def _one_line(text: str, width: int) -> str:
    line = terminal.printable(" ".join(text[: 20 * width].split()))
    return line if len(line) <= width and len(text) <= 20 * width else line[: width - 1] + "…"


def _width() -> int:
    return max(shutil.get_terminal_size((120, 24)).columns, 60)


def _row(part: Part) -> Row:
    if part.kind == "call":
        return "calls", f"{part.name} {part.content}", "cyan"
    if part.kind == "attachment":
        return part.role, f"[{part.text}]", "dim"
    quiet = part.role == "system" or part.kind == "thinking"
    return (
        part.role if part.kind == "text" else part.kind,
        part.text,
        "red" if part.failed else "dim" if quiet else None,
    )


def _rows(lines: Iterable[Line], brief: bool) -> Iterator[Row]:
    for line in lines:
        yield _row(line.part)
        # In brief, a result that repeats a later step's answer is read there.
        if line.result and not (brief and line.source):
            yield _row(line.result)


def _conversation(step: Step, brief: bool) -> Iterator[Row]:
    if step.remark:
        yield "prompt", step.remark, "dim"
    if step.tools:
        yield "tools", ", ".join(step.tools), "dim"
    yield from _rows(step.asked + step.answered, brief)


def _bodies(step: Step) -> Iterator[Row]:
    rows: list[Row] = [("sent", step.sent, None), ("answer", step.received, None)]
    rows += [("message", message, None) for message in step.messages[:_MOST_MESSAGES]]
    if (more := len(step.messages) - _MOST_MESSAGES) > 0:
        rows.append(("", f"and {counted(more, 'more message')}", "dim"))
    return (row for row in [*rows, ("error", step.error, "red")] if row[1])


def _print_heading(step: Step, number: str, width: int) -> None:
    measures = [spelling.duration(step.took) if step.took else "", spelling.tokens(step.usage) if step.usage else ""]
    terminal.show(
        (f"{number:>3}  {_one_line(step.host, width)}", "bold"),
        f"  {_one_line(step.title, width // 2)}  ",
        (step.status, "red" if step.failed else "green"),
        (f"  {_one_line(step.failure, 80)}" if step.failure not in ("", step.status) else "", "red"),
        *[(f"  {_one_line(measure, 60)}", "dim") for measure in (*measures, step.stop) if measure],
    )


def _label(label: str) -> Span:
    return f"     {label}".ljust(_MARGIN), "dim"


def _ingress(cassette: Cassette) -> list[Call]:
    return [cassette.outcome.ingress] if cassette.outcome and cassette.outcome.ingress else []


def steps_in(cassette: Cassette) -> range:
    """The numbers that `print_step` takes. Step 0 is the request that started the run, if it was recorded."""
    return range(0 if _ingress(cassette) else 1, len(cassette.calls) + 1)


def _print_brief(step: Step, number: str, width: int) -> None:
    _print_heading(step, number, width)
    for label, text, style in (*_conversation(step, brief=True), *_bodies(step)):
        terminal.show(_label(label), (_one_line(text, width - _MARGIN), style))


def print_run(cassette: Cassette, config: Config) -> None:
    cassette = credentials.shown(cassette, config)
    run, width = cassette.run, _width()
    steps = steps_of(islice(cassette.calls, cassette.overlap_starts), config, run.tier)
    overview = overview_of(cassette, steps)
    terminal.show(
        (overview.ending, {True: "red", False: "green", None: "bold"}[overview.failed]),
        "; ".join(["", *overview.measures, f"{run.tier} tier"]),
    )
    facts = [f"run {run.id}" if run.id else "", run.time, *[f"{name}={value}" for name, value in run.labels.items()]]
    if run.parent:
        facts.append(f"forked from {run.parent.run} at step {run.parent.step}")
    if cassette.outcome and cassette.outcome.kept:
        facts.append(f"kept: {cassette.outcome.kept}")
    if any(facts):
        terminal.show(("  ".join([_one_line(fact, width) for fact in facts if fact]), "dim"))
    if failures := overview.failures:
        numbers = _one_line(", ".join([str(step.number) for step in failures]), width - 30)
        terminal.show((f"{counted(len(failures), 'call')} failed: step {numbers}", "red"))
    terminal.show()
    for chapter in chapters_of(cassette.outcome, zip(steps, cassette.calls, strict=False)):
        if chapter.title:
            terminal.show((chapter.title, "dim"))
        if chapter.ingress:
            _print_brief(steps_of([chapter.ingress], config)[0], "in", width)
        for step in chapter.steps:
            _print_brief(step, str(step.number), width)
    if overlap := len(cassette.calls) - len(steps):
        what = f"and {counted(overlap, 'call')} with no run id, from step {len(steps) + 1}: this run's and others'"
        terminal.show((f"{what}. A replay with -o writes the run with only its own.", "dim"))


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").rstrip("\n")


def _print_wire(name: str, head: list[str], *bodies: str) -> None:
    terminal.show()
    terminal.show((name, "bold"))
    for index, line in enumerate(head):
        terminal.show((line.replace("\n", "\\n"), "dim" if index else None))
    for body in filter(None, bodies):
        terminal.show()
        terminal.show(_lines(spelling.indented(body)))


def print_step(cassette: Cassette, config: Config, number: int) -> None:
    recorded, cassette = cassette, credentials.shown(cassette, config)
    calls, index = (cassette.calls, number - 1) if number else (_ingress(cassette), 0)
    call, step = calls[index], steps_of(calls, config, cassette.run.tier)[index]
    _print_heading(step, str(number or "in"), _width())
    if number:
        terminal.show(_label("key"), (str(keys_of(recorded, config)[index]), "dim"))
    for label, text, style in _conversation(step, brief=False):
        terminal.show(_label(label), (_lines(text).replace("\n", "\n" + " " * _MARGIN), style))
    _print_wire("Request", spelling.request_head(call.request), spelling.request_body(call.request))
    answer = spelling.response_body(call.response) if call.response else ""
    _print_wire("Answer", spelling.response_head(call), answer, "\n".join(map(spelling.message, call.messages)))
