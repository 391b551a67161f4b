"""The recorded order of a run's events, on one clock that starts with the run."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from samerun_cassettes.config import Config, Rules
from samerun_cassettes.model import Call, Shared
from samerun_cassettes.protocols import stdio
from samerun_cassettes.protocols.mcp import is_listening

TICK = 1e-7  # keeps apart events that have one time, or none; recorded times are whole microseconds
_BEFORE_ALL = -1e6  # where a shared call starts, so that no part of its answer waits for another call
_WITH_LAST_PIECE = 0.05  # an end this soon after the last piece is one event with it


class Beat(NamedTuple):
    """Something for the agent. The `end` of a call takes along whatever has not been sent."""

    at: float
    kind: Literal["head", "piece", "message", "end"]
    number: int = 0  # of the piece or the message
    heard: int = 0  # how many messages the agent had sent on this call by then
    early: float = 0.0  # how much `at` is before its recorded time, where `taken` has moved it


class Span(Struct):
    step: int
    host: str
    start: float
    end: float
    beats: list[Beat]
    said: list[float]  # when the agent sent each of its messages
    skipped: bool
    optional: bool
    ordered: bool  # whether other calls wait for it, and it for them
    closes: bool = True  # whether the answer is over at its `end`; if not, the agent is the one to hang up
    crowded: bool = False  # whether the agent was waiting for another answer at the same time
    shared: Shared = ""
    turn: int = 0
    quoted: bool = False  # whether a later request shows its place in the order in which the agent took its answers
    gathers: float | None = None  # for the first answer of such an order: when the last of those calls began

    @property
    def finish(self) -> float | None:
        return self.beats[-1].at if self.beats and self.beats[-1].kind == "end" else None


def _events(call: Call, start: float) -> tuple[list[Beat], list[float], float]:
    response = call.response
    beats: list[Beat] = []
    said: list[float] = []
    offsets: list[tuple[float, Literal["head", "piece", "message", "said"], int]] = []
    streamed = response and (response.pieces or call.is_upgraded or call.end != "complete")
    if response and streamed:
        offsets.append((response.at, "head", 0))
        times = [piece.at for piece in response.pieces]
        if response.body and not times:
            times = [response.at]
        for number, at in enumerate(times):
            offsets.append((max(at, offsets[-1][0]), "piece", number))
    latest = response.at if response and call.is_upgraded else 0.0
    for number, message in enumerate(call.messages):
        latest = max(latest, message.at)
        offsets.append((latest, "said" if message.sender == "agent" else "message", number))
    now = start
    for offset, kind, number in sorted(offsets, key=lambda event: event[0]):
        now = max(start + offset, now + TICK)
        if kind == "said":
            said.append(now)
        else:
            beats.append(Beat(now, kind, number, len(said)))
    end = max(start + call.took, now + TICK)
    # A client that has had its last event may hang up before the service does. That is a finish like any other.
    if call.end != "open" or (beats and beats[-1].kind == "piece" and end - beats[-1].at < _WITH_LAST_PIECE):
        beats.append(Beat(end, "end", 0, len(said)))
    return beats, said, end


def _join_last_pieces(spans: list[Span]) -> None:
    # A client is done with a stream at its last event, so that is where its place among the answers is decided.
    inputs = sorted(at for span in spans for at in (span.start, *span.said))
    for span in spans:
        if span.finish is not None and len(span.beats) > 1 and span.beats[-2].kind == "piece":
            piece, end = span.beats[-2:]
            if end.at - piece.at < _WITH_LAST_PIECE and bisect_left(inputs, piece.at) == bisect_left(inputs, end.at):
                span.beats[-2:] = [end._replace(at=piece.at)]


def _mark_crowds(spans: list[Span]) -> None:
    longest: Span | None = None
    for span in spans:
        if span.ordered and span.finish is not None and len(span.said) < 2:
            if longest and span.start < longest.end:
                span.crowded = longest.crowded = True
            if longest is None or span.end > longest.end:
                longest = span


def _shared(call: Call, rules: Rules) -> Shared:
    if call.shared == "process" or (rules.shared and not call.shared):
        return "process" if call.is_repeatable else "overlap"  # which is given out once, message by message
    return call.shared


def timeline(calls: Iterable[Call], config: Config) -> list[Span]:
    spans: list[Span] = []
    listening: list[Span] = []
    start = latest = 0.0
    for step, call in enumerate(calls, 1):
        rules = config.rules(call.request)
        host = rules.alias or call.request.host
        if shared := _shared(call, rules):
            beats, said, end = _events(call, _BEFORE_ALL)
            closes, skipped = call.end != "open", bool(rules.skip)
            spans.append(Span(step, host, _BEFORE_ALL, end, beats, said, skipped, True, False, closes, shared=shared))
            continue
        start = max(latest if call.at is None else call.at, start) + TICK
        beats, said, end = _events(call, start)
        latest = max(latest, end)
        listens = is_listening(call.request)
        if is_server := stdio.is_server(call):
            beats = [Beat(start, "end")]  # its events say what they wait for
        optional = listens if rules.optional is None else rules.optional
        ordered = not (rules.skip or optional or rules.order == "any" or is_server)
        closes, skipped = call.end != "open", bool(rules.skip)
        spans.append(Span(step, host, start, end, beats, said, skipped, optional, ordered, closes, turn=call.turn))
        if listens and call.end == "complete" and call.response and call.response.status == 200:
            listening.append(spans[-1])
    for span in listening:
        # It ended with its session. Ended any sooner, the client would connect again, and that was not recorded.
        if not any(other.host == span.host and other.start > span.end for other in listening):
            del span.beats[-1]
            span.beats = span.beats or [Beat(span.start, "head"), Beat(span.start, "piece")]
    _join_last_pieces(spans)
    _mark_crowds(spans)
    return spans
