"""What stands in a form for a value that is not compared as text: bytes, and what a rule hides.

No rule can reach inside these, and a report shows the request's own text in their place.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self

from msgspec import Struct

from samerun_cassettes.syntax import patterns
from samerun_cassettes.words import counted

GAP = "\ufdd0"  # Unicode sets this aside for a program's inner use. It is no letter, digit or space to a pattern.


class Binary(Struct, frozen=True):
    """Bytes that are not text. To a JSONPath or a mask it is one value with no parts."""

    bytes: int
    sha256: str

    def __str__(self) -> str:
        return f"{counted(self.bytes, 'byte')} of binary data"


def binary(data: bytes) -> Binary:
    return Binary(len(data), hashlib.sha256(data).hexdigest())


class Gapped(str):
    """Text with a GAP for each stretch that does not count. `hidden()` gives those stretches, in order."""

    hidden: Callable[[], Sequence[str]]

    @classmethod
    def of(cls, text: str, hidden: Callable[[], Sequence[str]]) -> Self:
        gapped = cls(text)
        gapped.hidden = hidden
        return gapped


def gap_for(value: Any) -> Gapped:
    return Gapped.of(GAP, lambda: [str(value)])


def filled(text: str, hidden: Iterator[str]) -> str:
    first, *rest = text.split(GAP)
    return first + "".join([next(hidden, GAP) + piece for piece in rest])


def _hidden_by(masks: Sequence[patterns.Pattern], text: str) -> list[str]:
    hidden = list(text.hidden()) if isinstance(text, Gapped) else [GAP] * text.count(GAP)
    for mask in masks:
        spans, earlier, hidden, done = list(mask.spans(text)), iter(hidden), [], 0
        for start, end in spans:
            hidden += islice(earlier, text.count(GAP, done, start))
            hidden.append(filled(text[start:end], earlier))
            done = end
        hidden += earlier
        text = patterns.replaced(text, spans, GAP)
    return hidden


def masked(value: Any, masks: Sequence[patterns.Pattern]) -> Any:
    if isinstance(value, str):
        text = value
        for mask in masks:
            text = mask.replace(text, GAP)
        return value if text == value else Gapped.of(text, partial(_hidden_by, masks, value))
    if isinstance(value, dict):
        return {key: masked(item, masks) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, masks) for item in value]
    return value


def carried(tree: Any, hidden: Iterator[str]) -> Any:
    """JSON that was parsed from gapped text, with each string given what its own gaps hide."""
    if isinstance(tree, str) and GAP in tree:
        return Gapped.of(tree, list(islice(hidden, tree.count(GAP))).copy)
    if isinstance(tree, dict):
        return {filled(key, hidden): carried(item, hidden) for key, item in tree.items()}
    if isinstance(tree, list):
        return [carried(item, hidden) for item in tree]
    return tree


def revealed(value: Any) -> Any:
    """A part of a form, as a report may show it."""
    if isinstance(value, Gapped):
        return filled(value, iter(value.hidden()))
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [revealed(item) for item in value]
    return str(value) if isinstance(value, Binary) else value


def stretches(text: str) -> Iterator[str]:
    """What each gap of the text hides, in order."""
    return iter(text.hidden() if isinstance(text, Gapped) else ())
