"""The shared calls of one replay. They are found by hash, in any order, and need not be asked for.

- A process call may be asked for again and again. Equal ones are given in order, and then the last one repeats.
- An overlap call is given out once.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from samerun_cassettes.matching.keys import Key
from samerun_cassettes.matching.quotes import Quotes
from samerun_cassettes.model import Cassette, Request, Shared
from samerun_cassettes.words import counted

_MOST_COMPARED = 8  # for a request that has no hash among them
_MOST_NOTES = 5


class SharedCalls:
    def __init__(self, cassette: Cassette) -> None:
        self.notes: list[str] = []
        self._calls, self._quotes = cassette.calls, Quotes(cassette)
        self._keys: dict[int, Key] = {}
        self._left: defaultdict[tuple[Shared, str, str], list[int]] = defaultdict(list)
        self._latest_start = 0.0  # of the calls that have been played

    def add(self, key: Key, kind: Shared) -> None:
        self._keys[key.step] = key
        self._left[kind, key.host, key.hash].append(key.step)

    def equal(self, kind: Shared, host: str, digest: str) -> Sequence[int]:
        return self._left.get((kind, host, digest), ())

    def nearest(self, host: str, request: Request) -> list[int]:
        steps = [step for (_, other, _), steps in self._left.items() if other == host for step in steps[:1]]
        return steps if len(steps) <= _MOST_COMPARED else self._quotes.likest(request, steps, _MOST_COMPARED)

    def choose(self, steps: Sequence[int], played: Collection[int]) -> int:
        """One of these overlap calls, whose requests are equal."""
        by_answer: defaultdict[object, list[int]] = defaultdict(list)
        for step in steps:
            call = self._calls[step - 1]
            by_answer[call.end, call.response and (call.response.status, call.response.body)].append(step)
        if len(by_answer) == 1:
            return self._next_in_time(steps)
        quoted = self._quotes.quoted(list(by_answer.values()), played)
        step = self._next_in_time(quoted or steps)
        if len(self.notes) < _MOST_NOTES:
            why = "which later traffic quotes" if quoted else "the next in time, since nothing quotes any of them"
            self.notes.append(
                f"equal requests to {self._keys[step].host} had {counted(len(by_answer), 'different answer')} among "
                f"the calls with no run id; the replay took step {step}, {why}"
            )
        return step

    def played(self, step: int, kind: Shared) -> None:
        """Is told of every call that is played, shared or not."""
        if kind != "process" and self._keys:
            self._latest_start = max(self._latest_start, self._calls[step - 1].at or 0.0)
        if kind:
            left = self._left[kind, self._keys[step].host, self._keys[step].hash]
            if kind == "overlap" or len(left) > 1:
                left.remove(step)

    def _next_in_time(self, steps: Sequence[int]) -> int:
        """The first that started after all that has been played; failing that, the last before."""

        def distance(step: int) -> tuple[bool, float]:
            start = self._calls[step - 1].at or 0.0
            return start <= self._latest_start, abs(start - self._latest_start)

        return min(steps, key=distance)
