"""How much input a recorded process read. A replay takes that much and no more: the rest may be the parent's."""

from functools import cached_property
from typing import NamedTuple

from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Call
from samerun_cassettes.protocols import stdio


class Extent(NamedTuple):
    """It is counted in lines, since a mask or a removed credential changes their length."""

    lines: int = 0
    tail: int = 0  # bytes after the last line
    to_end: bool = False


def extents_of(call: Call) -> list[Extent]:
    """One for the request, and one for each message."""
    sent = [call.request.body, *[one.data for one in call.messages if one.kind != "close"]]
    inputs = [stdio.data_of(stdio.parsed(one), "input") for one in sent]
    extents = [Extent(data.count(b"\n"), len(data.rpartition(b"\n")[2])) for data in inputs]
    events = stdio.events_of(call)
    read = [index for index, event in enumerate(events) if event.get("awaits") == "input"]
    after_last = events[read[-1] + 1 if read else 0 :]
    if after_last and after_last[0].get("awaits") == "close":
        extents[-1] = extents[-1]._replace(to_end=True)
    return extents


class Script:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher

    @cached_property
    def _runs(self) -> dict[int, tuple[str, object]]:
        """The name and the arguments of each step that is a process."""
        return {
            step: (call.request.host, stdio.parsed(call.request.body).get("arguments"))
            for step, call in enumerate(self._matcher.cassette.calls, 1)
            if call.protocol == "command"
        }

    def first(self, name: str, arguments: list[str]) -> Extent:
        """The input is part of the request, so this goes by the likeliest call that is left."""
        used = {step for step in self.played() if self._matcher.spans[step - 1].shared != "process"}
        left = [step for step, run in self._runs.items() if run[0] == name and step not in used]
        same = [step for step in left if self._runs[step][1] == arguments]
        steps = same or left
        return extents_of(self._matcher.cassette.calls[steps[0] - 1])[0] if steps else Extent()

    def played(self) -> set[int]:
        return self._matcher.played & self._runs.keys()

    def later(self, played_before: set[int]) -> list[Extent]:
        """For the process that has been matched since then, if one has."""
        steps = self.played() - played_before
        return extents_of(self._matcher.cassette.calls[steps.pop() - 1])[1:] if steps else []
