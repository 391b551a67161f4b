"""Warns that a recording without a workspace has commands and edits, which a replay will carry out."""

import re
from typing import TYPE_CHECKING

from samerun_cassettes.model import Call, Request
from samerun_cassettes.words import clip, listed

if TYPE_CHECKING:
    from samerun_addons.recording.sink import Sink

# Most answers are told by this alone to call no tool.
_MAY_CALL = re.compile(rb"tool_use|toolUse|tool_call|function_call|functionCall|shell_call|patch_call")
_LARGEST = 4 << 20  # no model says more in one answer


class EffectWatcher:
    """A sink that passes everything on. It reads answers only until one of them acts."""

    def __init__(self, sink: "Sink") -> None:
        self._sink = sink
        self._tools: list[str] = []

    def asked(self, request: Request) -> None:
        self._sink.asked(request)

    def skipped(self, request: Request, status: int | None) -> None:
        self._sink.skipped(request, status)

    def lose(self, why: str) -> None:
        self._sink.lose(why)

    def add(self, step: int, call: Call) -> None:
        self._sink.add(step, call)
        if self._tools or call.response is None:
            return
        bodies = (call.response.body, *[message.data for message in call.messages])
        if any(len(body) < _LARGEST and _MAY_CALL.search(body) for body in bodies):
            from samerun_cassettes.conversation.effects import acting_tools

            self._tools = acting_tools(call)

    @property
    def notes(self) -> list[str]:
        if not self._tools:
            return []
        names = listed(dict.fromkeys([clip(re.sub(r"[^\w.-]", "?", name), 60) for name in self._tools]))
        return [
            f"the model ran shell commands or edited files (with {names}), and a replay will do so again, for real. "
            "Record with --workspace DIR to have replays work on a copy of that folder, which is thrown away"
        ]
