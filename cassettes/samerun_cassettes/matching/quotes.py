"""Tells which of several overlap calls is this run's, from what later traffic quotes. It does no I/O.

Forty sessions may each send `POST /tickets` with one body, and get forty ticket numbers. The hash cannot tell them
apart, but what came next can. A text is read as its terms: its words, and each pair of neighbours, so that the `7` of
`"stock": 7` is not any 7.

- A *witness* is a later request, or an ingress answer, that has terms which only one of the rival answers has.
- A witness is the run's own as far as it shares rare terms with what is known to be: the ingress requests and answers,
  and the calls that carry the run's id or have been played. A process call is every run's, and tells nothing.
- Sessions that began alike differ only in where they led. So a witness also counts the calls that follow from it: those
  that quote a term which it was the first to give.

The answer with the best witness is taken. It is a choice among recorded answers, and the verdict says that it was made.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from samerun_cassettes.model import Call, Cassette, Request, header

Terms = frozenset[int]  # hashes, which take less room than the words

_ESCAPE = re.compile(rb"\\+[nrt]?")
_WORD = re.compile(rb"[\w\x80-\xff-]+")
_MOST_READ = 256 * 1024  # of each end of a body


def words_of(text: bytes) -> list[bytes]:
    """The same for a text and for that text inside a JSON string."""
    return _WORD.findall(_ESCAPE.sub(b" ", text))


def _terms(*texts: bytes) -> Terms:
    ends = [text if len(text) <= 2 * _MOST_READ else text[:_MOST_READ] + text[-_MOST_READ:] for text in texts]
    words = words_of(b" ".join(ends))
    return frozenset([*map(hash, words), *map(hash, pairwise(words))])


def _asked(request: Request) -> Terms:
    return _terms(request.url.encode(errors="replace"), request.body)


def _answered(call: Call) -> Terms:
    if call.response is None:
        return frozenset()
    location = header(call.response.headers, "location").encode("latin-1", "replace")
    return _terms(location, call.response.body, *[message.data for message in call.messages])


class _Text(NamedTuple):
    start: float
    end: float
    asked: Terms
    answered: Terms
    is_own: bool


class Quotes:
    """Reads the run only when it is first asked, since most replays never have to choose."""

    def __init__(self, cassette: Cassette) -> None:
        self._cassette = cassette

    def likest(self, request: Request, steps: Iterable[int], count: int) -> list[int]:
        """The steps whose requests are most like this one, best first."""
        asked = _asked(request)

        def likeness(step: int) -> float:
            recorded = self._texts[step].asked
            return self._weight(recorded & asked) / (self._weight(recorded | asked) or 1)

        return sorted(steps, key=likeness, reverse=True)[:count]

    def quoted(self, rivals: Sequence[Sequence[int]], played: Collection[int]) -> list[int]:
        """The steps of the best-quoted answers; none if no answer is quoted. A rival is the steps of one answer."""
        telling = {step for step in played if self._cassette.calls[step - 1].shared != "process"}
        own = [text for step, text in self._texts.items() if text.is_own or step in telling]
        known = frozenset().union(*[text.asked | text.answered for text in own])
        answers = [self._texts[steps[0]].answered for steps in rivals]
        counts = Counter(term for answer in answers for term in answer)
        marks = [frozenset(term for term in answer if counts[term] == 1) for answer in answers]
        given_at = [min(self._texts[step].end for step in steps) for steps in rivals]

        witnesses: dict[int, list[float]] = {}
        for step, text in self._texts.items():
            if step not in played:
                said, at = (text.answered, text.end) if step < 0 else (text.asked, text.start)
                shares = [
                    len(said & mark) / len(mark) if mark and given <= at else 0.0
                    for mark, given in zip(marks, given_at, strict=True)
                ]
                if any(shares):
                    witnesses[step] = shares
        nearness = {
            step: self._weight(self._onward(step) & known) for step in witnesses if not self._texts[step].is_own
        }
        nearest = max(nearness.values(), default=0) or 1
        scores = [0.0] * len(rivals)
        for step, shares in witnesses.items():
            trust = 1.0 if self._texts[step].is_own else nearness[step] / nearest
            for number, share in enumerate(shares):
                if share == max(shares):
                    scores[number] = max(scores[number], share * trust * trust)
        best = max(scores)
        return [step for steps, score in zip(rivals, scores, strict=True) if best and score == best for step in steps]

    @cached_property
    def _texts(self) -> dict[int, _Text]:
        """Each call by its step. The ingress calls have steps below zero."""
        turns = self._cassette.outcome.turns if self._cassette.outcome else ()
        texts = {}
        for step, call in (*enumerate(turns, -len(turns)), *enumerate(self._cassette.calls, 1)):
            start = call.at or 0.0
            # A client is done with a stream at its last event, and may quote it before the stream has closed.
            took = call.response.pieces[0].at if step > 0 and call.response and call.response.pieces else call.took
            texts[step] = _Text(start, start + took, _asked(call.request), _answered(call), not call.shared)
        return texts

    @cached_property
    def _rarity(self) -> dict[int, float]:
        counts = Counter(term for text in self._texts.values() for term in text.asked | text.answered)
        return {term: math.log(len(self._texts) / count) ** 2 for term, count in counts.items()}

    def _weight(self, terms: Terms) -> float:
        return math.fsum([self._rarity.get(term, 0.0) for term in terms])

    @cached_property
    def _followers(self) -> dict[int, set[int]]:
        """For each call, the later ones that quote a term which no other answer has, and no earlier request."""
        givers = Counter(term for text in self._texts.values() for term in text.answered)
        giver = {term: step for step, text in self._texts.items() for term in text.answered if givers[term] == 1}
        followers: defaultdict[int, set[int]] = defaultdict(set)
        for step, text in sorted(self._texts.items(), key=lambda item: item[1].start):
            for term in text.asked & giver.keys():
                if self._texts[giver[term]].end <= text.start:
                    followers[giver[term]].add(step)
                else:
                    del giver[term]
        return followers

    def _onward(self, first: int) -> Terms:
        """The terms of a call, and of all that follow from it."""
        reached, todo = {first}, [first]
        while todo:
            new = self._followers[todo.pop()] - reached
            reached |= new
            todo += new
        return frozenset().union(*[self._texts[step].asked | self._texts[step].answered for step in reached])
