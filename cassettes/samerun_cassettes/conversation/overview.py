"""A run in a few lines: how it ended, what it was asked, which tools it used, and what the model said last."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.parts import Part, Usage
from samerun_cassettes.conversation.steps import Step
from samerun_cassettes.model import Cassette
from samerun_cassettes.words import counted


class Said(NamedTuple):
    step: int
    part: Part


class Used(NamedTuple):
    """A tool that the model called one or more times in a row, from this step on."""

    step: int
    name: str
    times: int


class Overview(Struct, frozen=True):
    ending: str
    failed: bool | None
    measures: tuple[str, ...]
    question: Said | None
    tools: tuple[Used, ...]
    last: Said | None
    failures: tuple[Step, ...]


def _ending(cassette: Cassette) -> tuple[str, bool | None]:
    outcome = cassette.outcome
    if outcome and outcome.exit_code is not None:
        return f"exited {outcome.exit_code}", bool(outcome.exit_code or outcome.failed)
    if outcome and outcome.failed is not None:
        return "failed" if outcome.failed else "succeeded", outcome.failed
    return "outcome unknown", None


def overview_of(cassette: Cassette, steps: Sequence[Step]) -> Overview:
    measures = [counted(len(steps), "call"), counted(len({step.host for step in steps}), "host")]
    times = [(call.at, call.at + call.took) for call in cassette.calls if call.at is not None and not call.shared]
    if times and (took := max(end for _, end in times) - min(start for start, _ in times)):
        measures.append(spelling.duration(took))
    if usages := [step.usage for step in steps if step.usage]:
        measures.append(f"tokens {spelling.tokens(sum(usages, Usage()))}")
    models = [step for step in steps if step.kind == "model"]
    asked = [Said(step.number, line.part) for step in models[:1] for line in step.asked]
    answered = [Said(step.number, line.part) for step in models for line in step.answered]
    answered = [said for said in answered if said.part.role == "model"]
    tools = []
    for name, row in groupby((said for said in answered if said.part.kind == "call"), lambda said: said.part.name):
        calls = list(row)
        tools.append(Used(calls[0].step, name, len(calls)))
    return Overview(
        *_ending(cassette),
        measures=tuple(measures),
        question=next((one for one in reversed(asked) if (one.part.role, one.part.kind) == ("user", "text")), None),
        tools=tuple(tools),
        last=next((one for one in reversed(answered) if one.part.kind in ("text", "call", "error")), None),
        failures=tuple([step for step in steps if step.failed]),
    )
