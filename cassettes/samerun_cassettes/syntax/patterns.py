"""A user's regular expression: the matches that `re` finds, and where possible without its quadratic search.

The speed comes from `shortcuts`, which reads `re`'s private modules. No result depends on them: if they are missing,
raise, or get a known search wrong, plain `re` finds the same matches.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

_SHORT = 32  # no shortcut pays in a text of this length
# Between them they have a twin, a choice, a group, a repeated group and a clue.
_PROBES = (r"1a\d+b|(a+)@", r"(?:a+1)+b", r"\d{2}-a")
_PROBED = f"1a{'1' * 40}a1b {'a' * 40} aa@ {'a' * 40}1a1b 111-a"


class Pattern:
    def __init__(self, text: str, *, is_probe: bool = False) -> None:
        self._plain = re.compile(text)
        self._alternatives: list[re.Pattern[str]] = []
        self._clue: tuple[re.Pattern[str], int] | None = None
        self._mark = 0
        with suppress(Exception):  # a private module may change in any way
            from samerun_cassettes.syntax import shortcuts

            alternatives, clue, mark = shortcuts.find(text)
            if alternatives and (is_probe or _shortcuts_work()):
                self._alternatives, self._clue, self._mark = alternatives, clue, mark

    def _next(self, alternative: re.Pattern[str], text: str, position: int) -> re.Match[str] | None:
        while True:
            if self._clue:
                clue, reach = self._clue
                if not (near := clue.search(text, position)):
                    return None
                position = max(position, near.start() - reach)
            found = alternative.search(text, position)
            if not (found and self._mark and found.start(self._mark) >= 0):
                return found
            position = found.end()

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not self._alternatives:
            yield from map(re.Match.span, self._plain.finditer(text))
            return
        coming = [found for one in self._alternatives if (found := self._next(one, text, 0))]
        while len(coming) > 1:
            start, end = min(coming, key=re.Match.start).span()
            yield start, end
            later = [one if one.start() >= end else self._next(one.re, text, end) for one in coming]
            coming = [one for one in later if one]
        found = coming[0] if coming else None
        while found:
            yield found.span()
            found = self._next(found.re, text, found.end())

    def replace(self, text: str, new: str) -> str:
        """`new` has no backslash."""
        if not self._alternatives or len(text) <= _SHORT:
            return self._plain.sub(new, text)
        return replaced(text, self.spans(text), new)


@cache
def _shortcuts_work() -> bool:
    for probe in _PROBES:
        with suppress(Exception):
            # One match more than is right is enough, since a wrong search may never end.
            expected = [found.span() for found in re.finditer(probe, _PROBED)]
            if list(islice(Pattern(probe, is_probe=True).spans(_PROBED), len(expected) + 1)) == expected:
                continue
        return False
    return True


def replaced(text: str, spans: Iterable[tuple[int, int]], new: str) -> str:
    parts, done = [], 0
    for start, end in spans:
        parts.append(text[done:start])
        done = end
    return new.join([*parts, text[done:]])


compiled = cache(Pattern)
