"""A run read from first call to last: each step with only what is new in it, and each tool call with its result."""

import shlex
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes import words
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import mcp, prompts, replies, spelling
from samerun_cassettes.conversation.history import History, News
from samerun_cassettes.conversation.loose import items
from samerun_cassettes.conversation.parts import Part, Reply, Usage
from samerun_cassettes.model import Call, Tier
from samerun_cassettes.protocols import stdio
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.words import counted

_LONGEST_BODY = 20_000  # kept of a call that is no model's, so that a large run is not held in memory


class Line(Struct, frozen=True):
    """A part, and for a tool call the result that the agent gave back."""

    part: Part
    result: Part | None = None
    source: int | None = None  # the step whose answer the result repeats


class Step(Struct, frozen=True, kw_only=True):
    number: int
    kind: Literal["model", "mcp", "http"]
    host: str
    method: str
    target: str
    status: str
    failed: bool
    error: str  # of the connection
    took: float
    model: str = ""
    tools: tuple[str, ...] = ()  # those offered, unless the call that this follows offered the same
    follows: int | None = None
    remark: str = ""  # on a prompt that does not simply go on from the call that it follows
    asked: tuple[Line, ...] = ()
    answered: tuple[Line, ...] = ()
    stop: str = ""
    usage: Usage | None = None
    sent: str = ""  # the bodies, where they are not read as parts
    received: str = ""
    messages: tuple[str, ...] = ()


def _mark(text: str) -> int:
    tree = jsontext.parse(text.encode(), by_value=True)
    return hash(text.strip() if tree is None else jsontext.dump(tree, sort=True))


def _remark(news: News) -> str:
    if news.dropped:
        return f"keeps {counted(news.kept, 'part')} of step {news.follows}, and leaves out {news.dropped}"
    if news.edited:
        return f"the system prompt has changed since step {news.follows}"
    return f"the same turns as step {news.follows}" if news.follows and not news.parts else ""


class _Reader:
    def __init__(self) -> None:
        self._history = History()
        self._tools: dict[int | None, tuple[str, ...]] = {}
        self._lists: list[tuple[list[Line], list[Line]]] = []  # each step's lines, which later results complete
        self._steps: list[Step] = []
        self._waiting: dict[tuple[str, str], list[tuple[int, list[Line], int]]] = {}
        self._answers: dict[int, int] = {}

    def steps(self) -> list[Step]:
        return [
            replace(step, asked=tuple(asked), answered=tuple(answered))
            for step, (asked, answered) in zip(self._steps, self._lists, strict=True)
        ]

    def add(self, call: Call, host: str) -> None:
        step = Step(
            number=len(self._steps) + 1,
            kind="http",
            host=host,
            method=call.request.method,
            target=call.request.target,
            status=spelling.status(call),
            failed=call.failed and call.end != "open",
            error=call.error,
            took=call.took,
            messages=tuple([words.clip(spelling.message(message), 400) for message in call.messages]),
        )
        self._lists.append(([], []))
        self._steps.append(
            self._command(step, call) or self._model(step, call) or self._mcp(step, call) or self._http(step, call)
        )

    def _command(self, step: Step, call: Call) -> Step | None:
        if call.protocol != "command":
            return None
        sent, events = stdio.parsed(call.request.body), stdio.events_of(call)
        line = shlex.join(map(str, items(sent, "arguments")))
        wrote = "".join([str(event.get(name, "")) for event in events for name in stdio.OUTPUTS.values()])
        if output := "".join([str(event.get("output", "")) for event in events]):
            self._answers[_mark(output)] = step.number
        was_stopped = any(event.get("awaits") == "signal" for event in events)
        return replace(
            step,
            failed=step.failed or (bool(stdio.exit_code(call)) and not was_stopped),
            sent=words.clip(f"$ {line}\n{sent.get('input', '')}".rstrip(), _LONGEST_BODY),
            received=words.clip(wrote, _LONGEST_BODY),
        )

    def _model(self, step: Step, call: Call) -> Step | None:
        prompt = prompts.prompt_of(call.request)
        if prompt is None:
            return None
        reply = (replies.reply_of(call.response) if call.response else None) or Reply()
        news = self._history.add(step.number, prompt.parts, reply.parts)
        # An agent may send a call back under an id of its own, and then only the name ties its result to it.
        names = {part.id: part.name for part in prompt.parts if part.kind == "call" and part.id}
        new = [replace(part, name=part.name or names.get(part.id, "")) for part in news.parts]
        for lines, parts in zip(self._lists[-1], (new, reply.parts), strict=True):
            for part in parts:
                self._place(step.number, lines, part)
        self._tools[step.number] = prompt.tools
        return replace(
            step,
            kind="model",
            failed=step.failed or any(part.kind == "error" for part in reply.parts),
            model=prompt.model,
            tools=() if prompt.tools == self._tools.get(news.follows) else prompt.tools,
            follows=news.follows,
            remark=_remark(news),
            stop=reply.stop,
            usage=reply.usage,
            received="" if reply.parts or reply.stop else _received(call),
        )

    def _place(self, number: int, lines: list[Line], part: Part) -> None:
        """Adds a part to its step, or puts a result beside the call that it answers."""
        keys = [key for key in (("id", part.id), ("name", part.name)) if key[1]]
        if part.kind == "result":
            for key in keys:
                waiting = [place for place in self._waiting.pop(key, ()) if place[1][place[2]].result is None]
                # With no id to go by, results answer the latest step's calls of that name in order.
                if waiting := [place for place in waiting if place[0] == waiting[-1][0]]:
                    (asked_at, owner, index), self._waiting[key] = waiting[0], waiting[1:]
                    source = self._answers.get(_mark(part.text), 0)
                    owner[index] = Line(owner[index].part, part, source if source > asked_at else None)
                    return
        elif part.kind == "call":
            for key in keys:
                self._waiting.setdefault(key, []).append((number, lines, len(lines)))
        lines.append(Line(part))

    def _mcp(self, step: Step, call: Call) -> Step | None:
        exchanges = mcp.exchanges_of(call)
        if not exchanges:
            return None
        results = [result for _, result in exchanges if result]
        self._lists[-1][1].extend(Line(part, result) for part, result in exchanges)
        self._answers.update({_mark(result.text): step.number for result in results})
        failed = step.failed or any(result.failed for result in results)
        return replace(step, kind="mcp", failed=failed, received="" if results else _received(call))

    def _http(self, step: Step, call: Call) -> Step:
        received = _received(call)
        if received:
            self._answers[_mark(received)] = step.number
        return replace(step, sent=words.clip(spelling.request_body(call.request), _LONGEST_BODY), received=received)


def _received(call: Call) -> str:
    return words.clip(spelling.response_body(call.response), _LONGEST_BODY) if call.response else ""


def steps_of(calls: Iterable[Call], config: Config, tier: Tier = "full") -> list[Step]:
    reader = _Reader()
    for call in calls:
        reader.add(call, config.rules(call.request).alias or call.request.host)
    # A shape's numbers are filler, and must not pass for token counts.
    return [replace(step, usage=None) if tier == "shape" else step for step in reader.steps()]
