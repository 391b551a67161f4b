"""The timeline: a lane for each host, and a bar for each call. Places are percentages of the lane."""

from collections.abc import Sequence
from typing import NamedTuple

from samerun_cassettes.conversation import spelling
from samerun_cassettes.conversation.steps import Step
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Call


class Bar(NamedTuple):
    step: Step
    left: float
    width: float


class Timeline(NamedTuple):
    lanes: dict[str, list[Bar]]
    ticks: list[str]  # evenly spaced, from the left end to the right
    cut: float | None  # where the replay left the recording


def timeline_of(calls: Sequence[Call], steps: Sequence[Step], divergence: Divergence | None) -> Timeline:
    """By the clock if every call has a time, and else by step."""
    spans = [(call.at, call.at + call.took) for call in calls if call.at is not None]
    first = min((start for start, _ in spans), default=0.0)
    length = max((end for _, end in spans), default=0.0) - first
    if len(spans) == len(steps) and length > 0:
        ticks = ["0", *[spelling.duration(length * quarter / 4) for quarter in range(1, 5)]]
    else:
        spans, first, length = [(index, index + 0.92) for index in range(len(steps))], 0, len(steps)
        ticks = ["first", "in order, not by the clock", "last"]
    # A quick call beside slow ones must still be seen and hit.
    least = max(0.15, min(0.8, 40 / len(steps)))
    lanes: dict[str, list[Bar]] = {}
    lefts: dict[int, float] = {}
    for step, (start, end) in zip(steps, spans, strict=True):
        width = max(100 * (end - start) / length, least)
        lefts[step.number] = round(min(100 * (start - first) / length, 100 - width), 2)
        lanes.setdefault(step.host, []).append(Bar(step, lefts[step.number], round(width, 2)))
    if divergence is None:
        return Timeline(lanes, ticks, None)
    lanes.setdefault(divergence.host, [])
    return Timeline(lanes, ticks, lefts.get(divergence.step, 100))
