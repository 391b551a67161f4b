"""What an update changed in a run, for its reviewer: the prompt, the path, the last answer, the ending and the cost."""

from typing import Literal, NamedTuple

from msgspec import Struct

from samerun_cassettes import run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.overview import overview_of
from samerun_cassettes.conversation.parts import Usage
from samerun_cassettes.conversation.steps import steps_of
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.model import Call, Cassette

Kind = Literal["ended-otherwise", "other-path", "answered-otherwise", "same-result"]


class Review(Struct, frozen=True):
    kind: Kind  # the weightiest that holds
    host: str  # of the first request that differs
    request: tuple[Difference, ...]  # of that request
    result: tuple[Difference, ...]  # of the path, the last answer and the outcome
    tokens_before: Usage
    tokens_now: Usage
    new_steps: tuple[int, ...] = ()  # those of the new run that the old one did not have

    def tokens(self) -> str:
        return tokens_compared(self.tokens_before, self.tokens_now)


def tokens_compared(before: Usage, now: Usage) -> str:
    was, is_now = ("not counted" if usage == Usage() else spelling.tokens(usage) for usage in (before, now))
    return "" if before == now == Usage() else f"{is_now}; before, {was}"


class _Story(NamedTuple):
    path: str
    answer: str
    ending: str
    tokens: Usage


def _story(run: Cassette, config: Config) -> _Story:
    steps = [step for step, call in zip(steps_of(run.calls, config), run.calls, strict=True) if not call.shared]
    overview, models = overview_of(run, steps), [step for step in steps if step.kind == "model"]
    path = []
    for step in steps:
        if step.kind == "model":
            path += [line.part.name for line in step.answered if line.part.kind == "call"]
        else:
            request = run.calls[step.number - 1].request
            path.append(f"{request.method} {step.host}{request.path}")
    said = [line.part for step in models[-1:] for line in step.answered if line.part.kind != "thinking"]
    said = [part for part in said if part.role != "user"]
    answer = " ".join(f"{part.name}({part.content})" if part.kind == "call" else part.content for part in said)
    if run.outcome and run.outcome.ingress and (response := run.outcome.ingress.response):
        answer = f"{response.status} {response.body.decode(errors='replace')}"
    return _Story(", ".join(path), answer, overview.ending, sum((step.usage for step in steps if step.usage), Usage()))


def _mark(call: Call) -> int:
    return hash((call.request.url, call.request.body, call.response and call.response.body))


def _new_steps(old: Cassette, new: Cassette) -> tuple[int, ...]:
    before = set(map(_mark, old.calls))
    return tuple(step for step, call in enumerate(new.calls, 1) if _mark(call) not in before)


def between(old: Cassette, new: Cassette, config: Config) -> Review:
    before, now = _story(old, config), _story(new, config)
    had_ending = bool(old.outcome and (old.outcome.exit_code, old.outcome.failed) != (None, None))
    aspects: list[tuple[Kind, str, str, str]] = [
        ("ended-otherwise", "the outcome", before.ending if had_ending else now.ending, now.ending),
        ("other-path", "the tools and calls", before.path, now.path),
        ("answered-otherwise", "the last answer", before.answer, now.answer),
    ]
    changed = [aspect for aspect in aspects if aspect[2] != aspect[3]]
    first = next((step for step in run_diff.between_runs(old, new, config) if step.request), None)
    return Review(
        changed[0][0] if changed else "same-result",
        first.host if first else "",
        tuple(first.request) if first else (),
        tuple(differences.of_texts(name, was, is_now) for _, name, was, is_now in changed),
        before.tokens,
        now.tokens,
        _new_steps(old, new),
    )
