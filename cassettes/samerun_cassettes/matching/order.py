"""Decides when each answer may go. It does no I/O and reads no clock: the time comes in with each event.

An agent with calls in flight together acts on whichever answer comes first, so a replay gives the answers in their
recorded order. Each call is a `Span` of recorded time, and its answer is a row of `Beat`s: a head, pieces or messages,
and an end. An input is something that the agent sent: a request, or a message on an open call. A call goes through

    not arrived --arrive--> held back --> admitted --its last beat, or leave--> gone

and there are four kinds of waiting on the way. "Earlier" always means earlier in the recording.

| Who waits | For what | Kept in | If it does not come |
|---|---|---|---|
| A request | Calls to its host that ended before it began, to be admitted | `_earlier` | `OutOfOrder`, after `grace` |
| A streamed beat | Earlier inputs, which may be what caused it | `_inputs` | It goes, after `grace` |
| Any beat | Earlier ends of other answers | `_finishes` | It goes, after `grace` |
| Any beat | Earlier inputs, which may still be on their way | `_unsettled` | It goes, after `SETTLE` |

A head waits for none of these, and a call that is not `ordered` only for `_inputs`. The last kind is short because a
whole answer seldom depends on a request that merely overlapped it, and a slower agent may send that only afterwards.

Besides, a beat waits for the messages that the agent had sent on its own call, and for two clocks: the ends of
overlapping calls are `gap` apart, and with `pace` a beat is as long after its request as it was when recorded.

Gaps add up for an answer at the back of a line, and its client has a timeout. All that is known of the timeout is that
it let the recorded call through. So each answer has an allowance of the time that it took, and the gaps narrow as far
as it takes to keep every answer in the line within its own. The least allowance is `SHORT_LINE`; it is `QUOTED_LINE`
where the order is known to reach a later request, since there a narrow gap would lose the replay.

No gap is wide enough for an agent that waits for a core. So where the agent can be seen, a quoted answer is also *held*
while the agent is busy, as it may be with the last answer, or with starting its batch. Some agents are always busy, so
the holds before an answer add up to `HOLD` at most. On an overloaded machine the holds and the gaps are longer.

`taken` may have put an answer before one that ended before it was even asked for. That one may have caused it, and so
waits for it only for `SETTLE`. And an agent that is still starting a batch takes the first answers all at once, in any
order, so the first of a quoted order lets the batch come in, for `SETTLE` at most.

A replay skips the time that services took, but not the agent's own pauses. So one worker can run far ahead of another
that sleeps, and `grace` starts only once the awaited call is overdue. Its pause may have begun at any earlier event of
its turn, so it is due at its recorded time plus `_lag`: the most that any event has come after its own recorded time.
That could make a real change of order as slow to find as the run was long. So where the recording shows no calls side
by side, a request waits `LONGEST_PAUSE` more at most, and a beat no more at all.

A call that was given up on, and then arrives after all, is answered and listed in `late`.

Invariants:
- Every wait is for something that came earlier in the recording, so the recorded schedule itself never stalls.
- Every wait ends: `grace` without progress, once the awaited call is overdue, either releases the earliest waiting
  answer or finds a call out of order.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from samerun_cassettes.matching.timeline import TICK, Beat, Span

GRACE = 5.0
LONGEST_PAUSE = 60.0
GAP = 0.02  # between the answers to overlapping calls; with less, a busy agent sees them in either order
SETTLE = 0.5  # how long a whole answer waits for requests that overlapped it, in case the agent is still sending them
LULL = 0.15  # with no request for this long, the agent has started all of a batch that it will start unanswered
SHORT_LINE = 0.2
QUOTED_LINE = 1.0
HOLD = 0.25
_WIDEST_GAP = 0.05
_LONGEST_HOLD = 2.5
_LOOK_AGAIN = 0.003


class Release(NamedTuple):
    step: int
    beat: Beat


class OutOfOrder(NamedTuple):
    step: int
    missing: int


class _Awaited:
    """Events that have yet to happen, earliest first. Each is a step and the number of a message in it, or 0."""

    def __init__(self, events: Iterable[tuple[float, int, int]] = ()) -> None:
        self._events = deque(sorted(events))
        self._done: set[tuple[int, int]] = set()

    def done(self, step: int, *numbers: int) -> None:
        self._done.update([(step, number) for number in numbers])

    def before(self, at: float) -> int | None:
        """The step of the earliest event, if that is before `at`."""
        while self._events and self._events[0][1:] in self._done:
            self._events.popleft()
        return self._events[0][1] if self._events and self._events[0][0] < at else None

    def give_up(self, at: float) -> list[int]:
        steps = []
        while self.before(at):
            steps.append(self._events.popleft()[1])
        return steps


@dataclass
class _Waiting:
    span: Span
    arrived: float
    beats: deque[Beat]
    allowed_until: float  # on the clock of `Order._in_gaps`
    held_until: float  # on the clock of `Order._in_holds`
    held_since: float | None = None
    admitted: bool = False
    heard: int = 0  # how many messages the agent has sent on it

    @property
    def next_at(self) -> float:
        return self.beats[0].at if self.admitted else self.span.start


class Order:
    def __init__(self, spans: Sequence[Span], *, grace: float = GRACE, pace: bool = False, load: float = 0) -> None:
        """`load` is how many threads want each of the machine's cores."""
        self.is_agent_busy: Callable[[], bool] = lambda: False
        self._spans, self._grace, self._pace = spans, grace, pace
        self._waiting: dict[int, _Waiting] = {}
        self._arrived: set[int] = set()
        self._given_up: set[int] = set()
        self._progress = self._last_finish = -math.inf
        self._widest_gap = self._gap = min(GAP * max(load, 1), _WIDEST_GAP)
        self._hold = min(HOLD * max(load, 1), _LONGEST_HOLD)
        self._in_holds = 0.0  # a clock that runs only while an answer is held
        self._in_gaps = 0.0  # a clock that runs only while an answer waits for a gap
        self._gap_began = -math.inf
        self._lag: dict[int, float] = {}  # by turn
        self._has_workers = any(span.crowded for span in spans)
        self.late: list[int] = []  # steps that came after later calls had been answered without them
        self.wake_at = math.inf
        self._await([span for span in spans if span.ordered])

    def _await(self, spans: list[Span]) -> None:
        inputs = [(at, span.step, number) for span in spans for number, at in enumerate((span.start, *span.said))]
        self._inputs, self._unsettled = _Awaited(inputs), _Awaited(inputs)
        self._finishes = _Awaited((span.finish, span.step, 0) for span in spans if span.finish is not None)
        by_host = defaultdict(list)
        for span in spans:
            by_host[span.host].append((span.end, span.step, 0))
        self._earlier = defaultdict(_Awaited, {host: _Awaited(ends) for host, ends in by_host.items()})

    def loosen(self) -> None:
        """From here on calls may come in any order: the run has gone live, and is no longer the recorded one."""
        self._await([])
        self._widest_gap = self._gap = self._hold = 0

    def arrive(self, step: int, now: float) -> None:
        span = self._spans[step - 1]
        allowance = max(span.end - span.start, QUOTED_LINE if span.quoted else SHORT_LINE)
        self._waiting[step] = _Waiting(
            span, now, deque(span.beats), self._in_gaps + allowance, self._in_holds + self._hold
        )
        self._arrived.add(step)
        if step in self._given_up:
            self.late.append(step)
        self._note_lag(span, span.start, now)
        self._happened(step, now, 0)

    def hear(self, step: int, number: int, now: float) -> None:
        """The agent has sent its `number`th message on this call."""
        if waiting := self._waiting.get(step):
            waiting.heard = max(waiting.heard, number)
        self._happened(step, now, number)

    def leave(self, step: int, now: float) -> None:
        """The agent has stopped listening to this call."""
        if waiting := self._waiting.get(step):
            waiting.beats.clear()
            if waiting.admitted:
                del self._waiting[step]
        self._forget(step)
        self._progress = now

    def delivered(self, now: float) -> None:
        """The last answer has reached its socket. On a busy machine that can be a whole gap after its release."""
        self._last_finish = now

    def held_back(self) -> set[int]:
        """The steps whose requests have come, and are waiting for an earlier call to their host."""
        return {step for step, waiting in self._waiting.items() if not waiting.admitted}

    def unadmitted(self) -> OutOfOrder | None:
        """The earliest request that is still waiting for an earlier call to its host."""
        for step, waiting in sorted(self._waiting.items()):
            if not waiting.admitted and (missing := self._missing(waiting.span)):
                return OutOfOrder(step, missing)
        return None

    def due(self, now: float) -> list[Release | OutOfOrder]:
        """What is to happen now. Ask again after each event, and at `wake_at`."""
        outcomes: list[Release | OutOfOrder] = []
        while True:
            self.wake_at = math.inf
            moved = False
            for waiting in sorted(self._waiting.values(), key=lambda waiting: waiting.next_at):
                moved |= self._advance(waiting, now, outcomes)
            if not self._waiting:
                return outcomes
            if moved:
                continue
            first = min(self._waiting.values(), key=lambda waiting: waiting.next_at)
            if self.wake_at == math.inf:  # no clock will move anything, so all are waiting for the agent
                self.wake_at = max(self._progress, self._overdue_at(first)) + self._grace
            if now < self.wake_at:
                return outcomes
            if not first.admitted:
                self.wake_at = math.inf
                return [*outcomes, OutOfOrder(first.span.step, self._missing(first.span) or 0)]
            self._give_up(first, now)

    def _missing(self, span: Span) -> int | None:
        """The step that keeps this call from being admitted."""
        return self._earlier[span.host].before(span.start) if span.ordered else None

    def _note_lag(self, span: Span, recorded: float, now: float) -> None:
        if not span.shared:
            self._lag[span.turn] = max(self._lag.get(span.turn, -math.inf), now - recorded)

    def _overdue_at(self, waiting: _Waiting) -> float:
        """When the call that this one waits for would have come, had the agent paused as long as it can have."""
        if waiting.admitted:
            at = waiting.beats[0].at
            steps = [self._finishes.before(at), self._inputs.before(at)] if self._has_workers else []
        else:
            steps = [self._missing(waiting.span)]
        absent = [self._spans[step - 1] for step in steps if step and step not in self._arrived]
        due = max((span.start + self._lag.get(span.turn, -math.inf) for span in absent), default=-math.inf)
        return due if self._has_workers else min(due, self._progress + LONGEST_PAUSE)

    def _advance(self, waiting: _Waiting, now: float, outcomes: list[Release | OutOfOrder]) -> bool:
        """Admits the call if it may be, and releases its beats that are ready. Gives whether anything changed."""
        span, moved = waiting.span, not waiting.admitted
        if not waiting.admitted:
            if self._missing(span):
                return False
            waiting.admitted = True
            self._earlier[span.host].done(span.step, 0)
        while waiting.beats:
            ready_at = self._ready_at(waiting, waiting.beats[0])
            if ready_at > now or self._is_held(waiting, now):
                self.wake_at = min(self.wake_at, ready_at if ready_at > now else now + _LOOK_AGAIN)
                return moved
            beat = waiting.beats.popleft()
            outcomes.append(Release(span.step, beat))
            self._progress, moved = now, True
            self._note_lag(span, beat.at, now)
            if beat.kind == "end" and span.ordered:
                self._unsettled.give_up(beat.at)
                self._finishes.done(span.step, 0)
                self._begin_gap(waiting, now, has_waited=ready_at == self._last_finish + self._gap)
        del self._waiting[span.step]
        return True

    def _is_held(self, waiting: _Waiting, now: float) -> bool:
        """For an answer whose next beat is ready."""
        if not (self._hold and waiting.span.quoted and waiting.beats[0].kind == "end"):
            return False
        since = now if waiting.held_since is None else waiting.held_since
        if self._in_holds + (now - since) >= waiting.held_until:
            return False
        is_last_unsent = now == self._last_finish  # the gaps are used up
        if not (is_last_unsent or self.is_agent_busy()):
            return False
        waiting.held_since = since
        return True

    def _begin_gap(self, ended: _Waiting, now: float, *, has_waited: bool) -> None:
        """Chooses the gap before the next end. The time counted is the real one, since a timer fires late."""
        held = 0 if ended.held_since is None else now - ended.held_since
        self._in_holds += held
        if has_waited:
            self._in_gaps += now - held - max(self._gap_began, ended.arrived)
        self._gap_began = self._last_finish = now
        line = sorted(
            (waiting.beats[-1].at, waiting.allowed_until)
            for waiting in self._waiting.values()
            if waiting.span.ordered and waiting.beats and waiting.beats[-1].kind == "end"
        )
        shares = [(allowed_until - self._in_gaps) / place for place, (_, allowed_until) in enumerate(line, 1)]
        self._gap = max(min([self._widest_gap, *shares]), 0)

    def _ready_at(self, waiting: _Waiting, beat: Beat) -> float:
        """When the beat may go if nothing else happens; never, if it is waiting for the agent."""
        span = waiting.span
        if waiting.heard < beat.heard:
            return math.inf
        times = [waiting.arrived]
        if self._pace:
            times.append(waiting.arrived + (beat.at + beat.early - span.start))
        is_stream_event = beat.kind != "head" and len(span.beats) > 1
        if is_stream_event and self._inputs.before(beat.at):
            return math.inf
        if span.ordered and beat.kind != "head":
            if ahead := self._finishes.before(beat.at):
                if not self._may_have_caused(span, ahead):
                    return math.inf
                times.append(self._progress + min(SETTLE, self._grace))
            if span.gathers is not None and self._unsettled.before(span.gathers + TICK):
                times.append(min(self._progress + LULL, waiting.arrived + SETTLE))
            if self._unsettled.before(beat.at):
                times.append(self._progress + min(SETTLE, self._grace))
            if beat.kind == "end" and (span.crowded or waiting.arrived < self._last_finish):
                times.append(self._last_finish + self._gap)
        return max(times)

    def _may_have_caused(self, span: Span, step: int) -> bool:
        """Whether this step is yet to be admitted, and began only after the span's answer had ended."""
        is_admitted = step in self._waiting and self._waiting[step].admitted
        return not is_admitted and self._spans[step - 1].start > span.beats[-1].at + span.beats[-1].early

    def _happened(self, step: int, now: float, *numbers: int) -> None:
        self._inputs.done(step, *numbers)
        self._unsettled.done(step, *numbers)
        self._progress = now

    def _forget(self, step: int) -> None:
        """No beat waits for this call any more."""
        numbers = range(len(self._spans[step - 1].said) + 1)
        self._inputs.done(step, *numbers)
        self._unsettled.done(step, *numbers)
        self._finishes.done(step, 0)

    def _give_up(self, waiting: _Waiting, now: float) -> None:
        """Stops waiting for all that keeps the call's next beat back."""
        beat = waiting.beats[0]
        waiting.heard = max(waiting.heard, beat.heard)
        self._unsettled.give_up(beat.at)
        for step in {*self._inputs.give_up(beat.at), *self._finishes.give_up(beat.at)} - self._arrived:
            self._given_up.add(step)
            self._forget(step)
        self._progress = now
