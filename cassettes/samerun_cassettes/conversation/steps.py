"""A run read from first call to last: each step with only what is new in it, and each tool call with its result."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes import words
from samerun_cassettes.config import Config
from samerun_cassettes.conversation import mcp, spelling
from samerun_cassettes.conversation.failures import failure_of
from samerun_cassettes.conversation.history import History, News
from samerun_cassettes.conversation.loose import items
from samerun_cassettes.conversation.parts import Part, Usage
from samerun_cassettes.conversation.rounds import Round, rounds_of
from samerun_cassettes.conversation.sources import Claim, Sources
from samerun_cassettes.model import Call, Tier
from samerun_cassettes.protocols import stdio
from samerun_cassettes.words import counted

_LONGEST_BODY = 20_000  # kept of a call that is no model's, so that a large run is not held in memory


class Line(Struct, frozen=True):
    """A part, and for a tool call the result that the agent gave back."""

    part: Part
    result: Part | None = None
    source: int | None = None  # the step whose answer the result repeats


class Step(Struct, frozen=True, kw_only=True):
    number: int
    kind: Literal["model", "mcp", "command", "http"]
    host: str
    method: str
    target: str
    status: str
    failure: str  # how it failed, or a tool that it called did; empty if none did
    error: str  # of the connection
    took: float
    model: str = ""
    tools: tuple[str, ...] = ()  # those offered, unless the call that this follows offered the same
    follows: int | None = None
    remark: str = ""  # on a prompt that does not simply go on from the call that it follows
    asked: tuple[Line, ...] = ()
    answered: tuple[Line, ...] = ()  # on a WebSocket, the later rounds too
    stop: str = ""
    usage: Usage | None = None
    sent: str = ""  # the bodies, where they are not read as parts
    received: str = ""
    messages: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return bool(self.failure)

    @property
    def title(self) -> str:
        """What was called, beside the host."""
        if self.kind == "command":
            return "a command"
        return self.model or f"{self.method} {self.target}"


class _Slot(NamedTuple):
    """Where a tool call's line is, so that its result can be put there."""

    place: int  # of its step among those read
    lines: list[Line]
    row: int

    @property
    def line(self) -> Line:
        return self.lines[self.row]


def _remark(news: News) -> str:
    if news.dropped:
        return f"keeps {counted(news.kept, 'part')} of step {news.follows}, and leaves out {news.dropped}"
    if news.edited:
        return f"the system prompt has changed since step {news.follows}"
    return f"the same turns as step {news.follows}" if news.follows and not news.parts else ""


def _failure_in(lines: Iterable[Line]) -> str:
    for line in lines:
        if line.part.kind == "error":
            return "the model's answer is an error"
        if line.part.failed or (line.result and line.result.failed):
            return f"{words.clip(line.part.name, 60) or 'a tool'} gave an error"
    return ""


class _Reader:
    def __init__(self) -> None:
        self._history = History()
        self._tools: dict[int | None, tuple[str, ...]] = {}
        self._lists: list[tuple[list[Line], list[Line]]] = []  # each step's lines, which later results complete
        self._steps: list[Step] = []
        self._waiting: dict[tuple[str, str], list[_Slot]] = {}
        self._sources = Sources()
        self._claims: list[tuple[_Slot, Claim]] = []

    @property
    def _place(self) -> int:
        """Of the call that is being read."""
        return len(self._steps)

    def steps(self) -> list[Step]:
        sources = self._sources.of([claim for _, claim in self._claims])
        for (slot, _), place in zip(self._claims, sources, strict=True):
            if place is not None:
                slot.lines[slot.row] = replace(slot.line, source=self._steps[place].number)
        return [
            replace(step, asked=(*asked,), answered=(*answered,), failure=step.failure or _failure_in(asked + answered))
            for step, (asked, answered) in zip(self._steps, self._lists, strict=True)
        ]

    def add(self, number: int, call: Call, host: str) -> None:
        step = Step(
            number=number,
            kind="http",
            host=host,
            method=call.request.method,
            target=call.request.target,
            status=spelling.status(call),
            failure=failure_of(call),
            error=call.error,
            took=call.took,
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
        asked = words.clip(f"$ {line}\n{sent.get('input', '')}".rstrip(), _LONGEST_BODY)
        if output := "".join([str(event.get("output", "")) for event in events]):
            self._sources.add(self._place, "", asked, output)
        received = words.clip(wrote, _LONGEST_BODY)
        return replace(step, kind="command", sent=asked, received=received, messages=_messages(call))

    def _model(self, step: Step, call: Call) -> Step | None:
        rounds = rounds_of(call)
        if not rounds:
            return None
        asked, answered = self._lists[-1]
        news = self._round(step.number, rounds[0], asked, answered)
        for later in rounds[1:]:
            self._round(step.number, later, answered, answered)
        prompt, reply = rounds[0].prompt, rounds[-1].reply
        usages = [one.reply.usage for one in rounds if one.reply.usage]
        tools = tuple(dict.fromkeys(name for one in rounds for name in one.prompt.tools))
        was_abandoned = call.end == "open" and not reply.stop
        self._tools[step.number] = tools
        return replace(
            step,
            kind="model",
            failure=step.failure or ("the agent left before the answer ended" if was_abandoned else ""),
            model=prompt.model,
            tools=() if tools == self._tools.get(news.follows) else tools,
            follows=news.follows,
            remark="" if prompt.goes_on and not news.edited else _remark(news),
            stop=reply.stop,
            usage=sum(usages, Usage()) if usages else None,
            received="" if reply.parts or reply.stop else _received(call),
        )

    def _round(self, number: int, one: Round, asked: list[Line], answered: list[Line]) -> News:
        prompt, reply = one
        news = self._history.add(number, prompt.parts, reply.parts)
        new = news.parts
        if prompt.goes_on:
            new = [part for part in new if part.role == "system"]
            new += [part for part in prompt.parts if part.role != "system"]
        # An agent may send a call back under an id of its own, and then only the name ties its result to it.
        names = {part.id: part.name for part in prompt.parts if part.kind == "call" and part.id}
        for part in new:
            self._put(asked, replace(part, name=part.name or names.get(part.id, "")))
        for part in reply.parts:
            self._put(answered, part)
        return news

    def _put(self, lines: list[Line], part: Part) -> None:
        """Adds a part to its step, or puts a result beside the call that it answers."""
        keys = [key for key in (("id", part.id), ("name", part.name)) if key[1]]
        if part.kind == "result":
            for key in keys:
                waiting = [slot for slot in self._waiting.pop(key, ()) if slot.line.result is None]
                # With no id to go by, results answer the latest step's calls of that name in order.
                if waiting := [slot for slot in waiting if slot.place == waiting[-1].place]:
                    slot, self._waiting[key] = waiting[0], waiting[1:]
                    slot.lines[slot.row] = Line(slot.line.part, part)
                    self._claims.append((slot, Claim(slot.line.part.arguments, part.text, slot.place, self._place)))
                    return
        elif part.kind == "call":
            for key in keys:
                self._waiting.setdefault(key, []).append(_Slot(self._place, lines, len(lines)))
        lines.append(Line(part))

    def _mcp(self, step: Step, call: Call) -> Step | None:
        exchanges = mcp.exchanges_of(call)
        if not exchanges:
            return None
        for part, result in exchanges:
            self._lists[-1][1].append(Line(part, result))
            if result:
                self._sources.add(self._place, "", words.clip(part.content, _LONGEST_BODY), result.text)
        has_results = any(result for _, result in exchanges)
        return replace(step, kind="mcp", received="" if has_results else _received(call))

    def _http(self, step: Step, call: Call) -> Step:
        sent = words.clip(spelling.request_body(call.request), _LONGEST_BODY)
        answer = spelling.response_body(call.response) if call.response else ""
        if answer:
            self._sources.add(self._place, step.target, sent, answer)
        return replace(step, sent=sent, received=words.clip(answer, _LONGEST_BODY), messages=_messages(call))


def _messages(call: Call) -> tuple[str, ...]:
    return tuple([words.clip(spelling.message(message), 400) for message in call.messages])


def _received(call: Call) -> str:
    return words.clip(spelling.response_body(call.response), _LONGEST_BODY) if call.response else ""


def steps_of(calls: Iterable[Call], config: Config, tier: Tier = "full", numbers: Sequence[int] = ()) -> list[Step]:
    """`numbers` are for calls that are not in their recorded order."""
    reader = _Reader()
    for number, call in zip(numbers or count(1), calls, strict=False):
        reader.add(number, call, config.rules(call.request).alias or call.request.host)
    # A shape's numbers are filler, and must not pass for token counts.
    return [replace(step, usage=None) if tier == "shape" else step for step in reader.steps()]
