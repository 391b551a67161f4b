"""Reads, from later requests, the order in which an agent took answers that ended close together. It does no I/O.

The proxy sees when answers end, but not which of the agent's threads then runs first. An agent for which that matters
usually lists the results in its next request, and a replay has to give them in the order of that list.

- An answer is *pending* from its end until a request has quoted it, or a few have passed it by.
- Its *marks* are the terms (as in `quotes`) that no other pending call has: of its answer, or else of its request.
- A request that has the marks of several pending answers is a *witness*, and their places in it are an order.
- A list may also be in the order of asking, or sorted, while the agent depends on the order of the ends elsewhere. So a
  witness is believed only if it mostly agrees with the ends that were clearly apart.

An answer is only ever moved earlier, so it never comes to wait for a request that it may have caused. A wrong reading
changes when answers go, and never which answer a request gets.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from samerun_cassettes.matching.quotes import words_of
from samerun_cassettes.matching.timeline import TICK, Span
from samerun_cassettes.model import Call

_BLUR = 0.005  # for each answer in a list: how far apart two ends can be, and still be taken in either order
_MOST_BLUR = 0.5
_MOST_DISAGREEING = 0.25  # of the pairs of ends that were clearly apart
_LONG_LIST = 8  # from here on, chance does not make a list look reversed
_QUICK = 0.1  # a call this short may be over before the next of its batch has begun
_PASSED_BY = 3  # requests made alone, after which an answer is no longer pending
_MOST_PENDING = 1000
_READ_OF_CALL = 8 * 1024  # from the start of a body
_READ_OF_WITNESS = 1024 * 1024  # from the end, where a conversation's newest results are
_READ_OF_RUN = 8 * 1024 * 1024  # past this, answers keep the order of their ends


def _terms(text: bytes) -> list[tuple[int, int]]:
    """Each term with its place."""
    words = words_of(text)
    return [*enumerate(map(hash, words)), *enumerate(map(hash, pairwise(words)))]


class _Pending(NamedTuple):
    answered: frozenset[int]
    asked: frozenset[int]
    size: int


class _Reader:
    """The pending answers. Their bodies are read only once there is a request that could quote them."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.bytes_read = 0
        self.ended: dict[int, Span] = {}  # by step, in the order of their ends
        self._calls = calls
        self._read: dict[int, _Pending] = {}
        self._owners: defaultdict[int, set[int]] = defaultdict(set)  # the steps that have each term

    def forget(self, steps: Sequence[int]) -> None:
        for step in steps:
            del self.ended[step]
            if pending := self._read.pop(step, None):
                for term in pending.answered | pending.asked:
                    self._owners[term].discard(step)
                    if not self._owners[term]:
                        del self._owners[term]

    def quoted_by(self, witness: Span) -> list[Span]:
        """The pending answers that this request quotes, in its order."""
        request = self._calls[witness.step - 1].request
        text = request.body or request.target.partition("?")[2].encode(errors="replace")
        if not text:
            return []
        for step in self.ended.keys() - self._read.keys():
            self._add(self.ended[step])
        room = _READ_OF_CALL + sum(2 * pending.size + 512 for pending in self._read.values())
        text = text[-min(room, _READ_OF_WITNESS) :]
        self.bytes_read += len(text) + len(self.ended)  # the look at each pending answer counts too
        marks: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, term in _terms(text):
            if len(owners := self._owners.get(term, ())) == 1:
                marks[min(owners)][term].append(place)
        places = _places({step: self._best(step, found) for step, found in marks.items()})
        return [self.ended[step] for step in sorted(places, key=lambda step: (places[step], self.ended[step].end))]

    def _best(self, step: int, marks: dict[int, list[int]]) -> list[list[int]]:
        """The places of each of its marks. What the agent asked may be listed apart from the results."""
        answered = [places for term, places in marks.items() if term in self._read[step].answered]
        return answered or list(marks.values())

    def _add(self, span: Span) -> None:
        call = self._calls[span.step - 1]
        body = call.response.body if call.response else b""
        texts = body[:_READ_OF_CALL], call.request.target.encode(errors="replace") + b" " + call.request.body[:1024]
        answered, asked = (frozenset([term for _, term in _terms(text)]) for text in texts)
        self._read[span.step] = _Pending(answered, asked, len(body))
        self.bytes_read += sum(map(len, texts))
        for term in answered | asked:
            self._owners[term].add(span.step)


def _places(marks: dict[int, list[list[int]]]) -> dict[int, int]:
    """One place for each step. A mark that stands several times counts where the sure ones are, or else last."""
    once = {step: [places[0] for places in found if len(places) == 1] for step, found in marks.items()}
    sure = {step: median_low(places) for step, places in once.items() if places}
    middle = median_low(sure.values()) if sure else _READ_OF_WITNESS
    nearest = {
        step: median_low([min(places, key=lambda place: abs(place - middle)) for places in found])
        for step, found in marks.items()
        if step not in sure
    }
    return sure | nearest


def _batched(spans: Sequence[Span], calls: Sequence[Call]) -> set[int]:
    """The steps that were made side by side, and the quick ones of their kind that were over just before."""

    def kind(span: Span) -> tuple[str, str, str]:
        request = calls[span.step - 1].request
        return span.host, request.method, request.path.rpartition("/")[0]

    steps = {span.step for span in spans if span.crowded and not span.said}
    for later, span in pairwise(reversed(spans)):
        is_just_before = later.step in steps and span.step not in steps and later.start - span.start < _QUICK
        if is_just_before and span.finish is not None and not span.said and kind(span) == kind(later):
            steps.add(span.step)
    return steps


def _lists(spans: Sequence[Span], calls: Sequence[Call]) -> Iterator[list[Span]]:
    """What each witness quotes."""
    spans = [span for span in spans if span.ordered]
    batched, reader = _batched(spans, calls), _Reader(calls)
    ends = sorted(span.end for span in spans)
    to_end = sorted((span for span in spans if span.step in batched), key=lambda span: span.finish or 0, reverse=True)
    alone, alone_before = 0, {}
    for begun, witness in enumerate(spans):
        while to_end and (to_end[-1].finish or 0) < witness.start:
            span = to_end.pop()
            reader.ended[span.step], alone_before[span.step] = span, alone
        if len(reader.ended) > _MOST_PENDING:
            reader.forget(list(reader.ended)[: -_MOST_PENDING // 2])
        if reader.bytes_read > _READ_OF_RUN:
            return
        if len(reader.ended) > 1 and len(quoted := reader.quoted_by(witness)) > 1:
            yield quoted
            # While the batch is still under way, this may be one of its own requests, which has the marks by chance.
            if len(quoted) > begun - bisect_left(ends, witness.start):
                reader.forget([span.step for span in quoted])
        if witness.step not in batched:
            alone += 1
            reader.forget([step for step in reader.ended if alone - alone_before[step] >= _PASSED_BY])


def _disagreement(order: Sequence[Span], blur: float) -> float:
    """Of the pairs whose ends were more than `blur` apart, the share that is the other way round in this order."""
    earlier: list[float] = []
    agreeing = disagreeing = 0
    for span in order:
        end = span.finish or 0
        agreeing += bisect_left(earlier, end - blur)
        disagreeing += len(earlier) - bisect_left(earlier, end + blur)
        insort(earlier, end)
    return disagreeing / (agreeing + disagreeing or 1)


def _believed(order: list[Span]) -> list[Span]:
    """The order in which these answers were taken, if the list tells it."""
    if len(order) >= _LONG_LIST and _disagreement(order, 0) > 1 - _MOST_DISAGREEING / 2:
        order = order[::-1]  # newest first
    is_likely = _disagreement(order, min(_BLUR * len(order), _MOST_BLUR)) <= _MOST_DISAGREEING
    return order if is_likely and len(order) > 1 else []


def _moved(span: Span, finish: float) -> Span:
    beats = [beat._replace(at=finish, early=beat.at - finish) if beat.at > finish else beat for beat in span.beats]
    return replace(span, beats=beats, crowded=True, quoted=True)


def in_taken_order(spans: Sequence[Span], calls: Sequence[Call]) -> Sequence[Span]:
    """The spans, with their answers ending in the order in which the agent is seen to have taken them."""
    if not any(span.crowded for span in spans):
        return spans
    result = list(spans)
    for quoted in sorted(_lists(spans, calls), key=len, reverse=True):
        order = _believed([span for span in quoted if not result[span.step - 1].quoted])
        finish = float("inf")
        for span in reversed(order):
            finish = min(span.finish or 0, finish - TICK)
            result[span.step - 1] = _moved(span, finish)
        if any(later.step < span.step for span, later in pairwise(order)):
            result[order[0].step - 1].gathers = max(span.start for span in order)
    return result
