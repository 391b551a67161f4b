"""Where a made-up value is swapped.

A long value is swapped wherever it stands alone. A short one, such as 7, may be anything, so it needs a reason:

| Bound by | Swapped |
|---|---|
| `bind` | As the whole of a JSON field of the same name |
| `bind_text` | Where its pattern matches it |
| | As the whole of a field that the words before it name: `session_id`, for `session ID 7` |
| | Anywhere in a tool call's arguments, if it has four characters and is not round |
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from samerun_cassettes.canonical.ruled import BoundText
from samerun_cassettes.matching.swaps import Field, Swaps, apart, clue, occurrences, spellings
from samerun_cassettes.syntax import patterns
from samerun_cassettes.wire.edits import TextEdit

_DISTINCTIVE = 8
_UNLIKELY_BY_CHANCE = 4
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAY_NOTHING = frozenset({"id", "ids", "number", "num", "no"})
_STARTS = re.compile(r"(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})")
_ENDS = re.compile(r"(?![0-9A-Za-z]|\.[0-9])")
_IN_FRACTION = re.compile(r"(?<=[0-9]\.)[0-9]")


def is_long(*values: str) -> bool:
    return min(map(len, values)) >= _DISTINCTIVE


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _alone(value: str, text: str) -> Iterator[tuple[int, int]]:
    """12345678 does not stand alone in 123456789."""
    for start, end in occurrences(value, text):
        if _STARTS.match(text, start) and _ENDS.match(text, end) and not _IN_FRACTION.match(text, start):
            yield start, end


@dataclass
class _Short:
    """What is known of a short value from `bind_text`. Both directions share it."""

    pattern: str
    words: frozenset[str]
    is_rare: bool
    given_in: set[str] = field(default_factory=set)  # the arguments in which an answer had it

    def is_named_by(self, place: Field) -> bool:
        words = set(_words(place.name))
        telling = words - _SAY_NOTHING
        return telling <= self.words if telling else bool(words) and place.in_call


class ValueSwaps(Swaps):
    def __init__(self, *, of_answers: bool) -> None:
        super().__init__()
        self._of_answers = of_answers
        self._long: dict[str, str] = {}  # by spelling
        self._in_urls: dict[str, str] = {}
        self._by_name: dict[tuple[str, str], str] = {}
        self._by_pattern: dict[str, dict[str, str]] = {}
        self._short: list[tuple[str, str, _Short]] = []

    def add(self, old: str, new: str, name: str = "") -> None:
        self.clues.add(clue(old))
        if is_long(old, new):
            pairs = list(zip(spellings(old), spellings(new), strict=True))
            self._long |= reversed(pairs)
            self._in_urls |= pairs[1:2]
        elif name:
            self._by_name[name, old] = new

    def add_text(self, old: BoundText, new: str, back: "ValueSwaps") -> None:
        """Adds it to both directions."""
        self.add(old.value, new)
        back.add(new, old.value)
        self._by_pattern.setdefault(old.pattern, {})[old.value] = new
        if not is_long(old.value, new):
            words = frozenset(_words(old.before.rpartition("\n")[2])[-4:])
            short = _Short(old.pattern, words, len(old.value) >= _UNLIKELY_BY_CHANCE and not old.value.endswith("00"))
            self._short.append((old.value, new, short))
            back._short.append((new, old.value, short))

    def in_plain(self, text: str, field: Field) -> list[TextEdit]:
        if (named := self._by_name.get((field.name, text))) is not None:
            return [(0, len(text), named)]
        long = self._long | self._in_urls if field.is_url else self._long
        edits = [(*span, new) for old, new in long.items() if old in text for span in _alone(old, text)]
        for pattern, pairs in self._by_pattern.items():
            spans = patterns.compiled(pattern).spans(text)
            edits += [(start, end, pairs[text[start:end]]) for start, end in spans if text[start:end] in pairs]
        for old, new, short in self._short:
            if old in text:
                edits += [(*span, new) for span in self._of_short(old, short, text, field)]
        return apart(edits)

    def _of_short(self, value: str, short: _Short, text: str, field: Field) -> list[tuple[int, int]]:
        # A match of the pattern is a gap in a request's form, and is checked as it was sent.
        matched = set(patterns.compiled(short.pattern).spans(text)) if not field.is_number else set()
        spans = [span for span in _alone(value, text) if span not in matched]
        if text == value and short.is_named_by(field):
            return spans
        if not (spans and field.in_call and short.is_rare):
            return []
        if self._of_answers:
            short.given_in.add(field.name)
        return spans if field.name in short.given_in else []
