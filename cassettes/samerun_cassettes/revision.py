"""A cassette of a replay that left its recording. What did not change stays as it was, so that a diff shows the rest.

A new call that takes the place of a recorded one takes its times too. Any other is fitted in after the calls that had
ended when it was made, and later calls move only if they have to. The times of a replay itself are of no use: its
recorded answers came at once.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Call, Cassette, Outcome

_GAP = 0.001  # seconds
_LOOKED_BACK = 200  # calls


class Made(NamedTuple):
    """A call of the replay: a recorded step, or else a new call. The times are the replay's."""

    start: float
    end: float
    step: int | None
    call: Call | None
    departure: Departure | None = None  # why the call is new


class _Placed(NamedTuple):
    made: Made
    call: Call
    before: Call | None  # the recorded call that it is, or replaces


def _lasting(call: Call, took: float) -> Call:
    scale = took / call.took if call.took else 0.0
    answer = call.response and replace(
        call.response,
        at=round(call.response.at * scale, 6),
        pieces=tuple(replace(piece, at=round(piece.at * scale, 6)) for piece in call.response.pieces),
    )
    messages = tuple(replace(message, at=round(message.at * scale, 6)) for message in call.messages)
    return replace(call, response=answer, messages=messages, took=took)


def _route(call: Call) -> tuple[str, str, str]:
    return call.request.method, call.request.host, call.request.path


def steps_taken(old: Cassette, made: Sequence[Made]) -> list[int | None]:
    """For each call, the recorded step that it is, or else the first unplayed one of its route, if any is left."""
    played, unplayed = {one.step for one in made}, defaultdict[tuple[str, str, str], deque[int]](deque)
    for step, call in enumerate(old.calls, 1):
        if step not in played and not call.shared:
            unplayed[_route(call)].append(step)
    steps = []
    for one in made:
        left = unplayed[_route(one.call)] if one.call else None
        steps.append(left.popleft() if left else one.step)
    return steps


def _placed(old: Cassette, made: Sequence[Made]) -> list[_Placed]:
    placed: list[_Placed] = []
    for one, step in zip(made, steps_taken(old, made), strict=True):
        if one.step is not None:
            if not (call := old.calls[one.step - 1]).shared:
                placed.append(_Placed(one, call, call))
        elif one.call and step:
            before = old.calls[step - 1]
            placed.append(
                _Placed(one, replace(_lasting(one.call, before.took), at=before.at, turn=before.turn), before)
            )
        elif one.call:
            placed.append(_Placed(one, replace(one.call, at=None, turn=placed[-1].call.turn if placed else 0), None))
    return placed


def _overlapped(one: Call | None, other: Call | None) -> bool:
    if one is None or other is None or one.at is None or other.at is None:
        return False
    return one.at < other.at + other.took and other.at < one.at + one.took


def _in_order(placed: Sequence[_Placed]) -> list[Call]:
    pairs = pairwise(placed)
    if all(one.call.at is None for one in placed) and all(one.made.end <= next_.made.start for one, next_ in pairs):
        return [one.call for one in placed]  # a call with no time follows the one before it
    timed: list[_Placed] = []
    for one in placed:
        ended = [
            (earlier.call.at or 0.0) + earlier.call.took
            for earlier in timed[-_LOOKED_BACK:]
            if earlier.made.end <= one.made.start and not _overlapped(earlier.before, one.before)
        ]
        at, earliest = one.call.at, round(max(ended, default=0.0), 6)
        if at is None or at < earliest:
            at = round(earliest + _GAP, 6)
        timed.append(
            one._replace(
                call=replace(one.call, at=at, took=one.call.took or (0 if one.call.at is not None else _GAP / 2))
            )
        )
    return sorted((one.call for one in timed), key=lambda call: call.at or 0.0)


def _turn(before: Call, now: Call) -> Call:
    """The request is the recorded one. The one that was sent has the replay's address and headers."""
    answers = [call.response and (call.response.status, call.response.body) for call in (before, now)]
    if answers[0] == answers[1] and before.end == now.end:
        return before
    return replace(_lasting(now, before.took), request=before.request, at=before.at)


def _outcome(before: Outcome | None, now: Outcome) -> Outcome:
    before = before or Outcome()
    turns = [_turn(*pair) for pair in zip(before.turns, now.turns, strict=False)] or list(before.turns)
    ending = replace(before, exit_code=now.exit_code, failed=now.failed, lost=0, uncaptured=now.uncaptured, packs=())
    if before.failed is None and before.exit_code is not None:
        ending = replace(ending, failed=None)
    return replace(ending, ingress=turns[-1], earlier=tuple(turns[:-1])) if turns else ending


def revised(old: Cassette, made: Sequence[Made], outcome: Outcome, config: Config) -> Cassette:
    """Unused calls are dropped. Those that a replay need not make stay, but for other runs' overlap calls."""
    played = {one.step for one in made}
    calls = _in_order(_placed(old, made))
    replaced = {_route(one.call) for one in made if one.call}
    for span, call in zip(timeline(old.calls, config), old.calls, strict=True):
        is_spare = (span.optional or span.skipped) and span.step not in played and _route(call) not in replaced
        if is_spare and not call.shared:
            calls.append(call)
    if all(call.at is not None for call in calls):
        calls.sort(key=lambda call: call.at or 0.0)
    calls += [
        call for step, call in enumerate(old.calls, 1) if call.shared == "process" or (call.shared and step in played)
    ]
    return Cassette(old.run, CallList(calls), _outcome(old.outcome, outcome))
