"""Finds the items that changed places within a text, and the `unordered_text` pattern for them.

The first line that moved suggests a few patterns: for an element around it, for lines like it, or for the items of a
list on it. A pattern fits if both texts have the same matches in another order. The one that leaves the fewest lines
differing is taken, and the search goes on in what is left.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from samerun_cassettes import words
from samerun_cassettes.noise import kinds, texts
from samerun_cassettes.noise.kinds import Form

_MOST_LISTS = 8  # in one text
_MOST_LINES = 50  # that differ for another reason, before the first that moved
_LONGEST_ELEMENT = 20_000
_LONGEST_LINE = 20_000
_LINES = (
    Form(kinds.FILE_ORDER, r"(?m)^[^\s:]*[A-Za-z][^\s:]*:\d+:.*$"),  # as grep prints them
    Form(kinds.FILE_ORDER, r"(?m)^(?=[\w-]*[./])[\w./-]*[A-Za-z][\w/]{0,8}$"),
    Form(kinds.TEXT_ORDER, r"(?m)^ *[-*] [\w:.-]+: .*$"),
)
_ITEMS = (r"'[^'\n]*'", r'"[^"\n]*"', r"(?<![\w-])[\w-]+")
_FIRST_WORD = re.compile(r"\W{0,4}[A-Za-z]{2,24}\W")
_NEXT_WORD = re.compile(r"\W{0,8}(?:[A-Za-z]{1,24}|\Z)")


class Reordering(NamedTuple):
    form: Form
    old: tuple[str, ...]
    new: tuple[str, ...]


def _differing(old: str, new: str) -> Iterator[tuple[int, str, str]]:
    """Where each such line starts in `old`, and both sides of it."""
    start = 0
    for was, now in zip(old.split("\n"), new.split("\n"), strict=True):
        if was != now:
            yield start, was, now
        start += len(was) + 1


def _elements(text: str, at: int) -> Iterator[Form]:
    tags = re.findall(r"<([A-Za-z][\w-]{0,40})[ >]", text[max(at - _LONGEST_ELEMENT, 0) : at + 1])
    for tag in islice(dict.fromkeys(reversed(tags)), 8):
        if text.rfind(f"<{tag}") < text.rfind(f"</{tag}>"):  # each search for an end then finds one
            yield Form(kinds.TEXT_ORDER, f"(?s)<{tag}[ >].*?</{tag}>")


def _lists(text: str, start: int, line: str, at: int) -> Iterator[Form]:
    """Items with commas between them. They are told from other lists by what follows the last."""
    for item in _ITEMS:
        for found in re.finditer(f"{item}(?:, {item})+", line):
            after = _NEXT_WORD.match(text, start + found.end())
            if found.start() <= at < found.end() and after:
                end = texts.literal(after[0]) + (r"\Z" if after.end() == len(text) else "")
                yield Form(kinds.TEXT_ORDER, f"{item}(?=(?:, {item}){{0,200}}{end})")


def _forms(old: str, new: str) -> Iterator[Form]:
    lines = set(old.split("\n"))
    for start, was, now in islice(_differing(old, new), _MOST_LINES):
        at = words.shared_start(was, now)
        if now in lines:
            yield from _elements(old, start + at)
            yield from (form for form in _LINES if len(was) < _LONGEST_LINE and re.match(form.pattern, was))
            if first := _FIRST_WORD.match(was[:at]):
                yield Form(kinds.TEXT_ORDER, f"(?m)^{texts.literal(first[0])}.*$")
            return
        if len(was) == len(now) < _LONGEST_LINE and sorted(was) == sorted(now):
            yield from _elements(old, start + at)
            yield from _lists(old, start, was, at)
            return


def _fitting(old: str, new: str) -> Iterator[tuple[Reordering, str]]:
    """With each, `new` as it would be in the old order."""
    for form in _forms(old, new):
        was, now = (tuple(re.findall(form.pattern, text)) for text in (old, new))
        if was != now and sorted(was) == sorted(now):
            rest = re.split(form.pattern, new)
            yield Reordering(form, was, now), "".join(map(str.__add__, rest, (*was, "")))


@lru_cache(256)  # a conversation repeats its history in every request
def undone(old: str, new: str) -> tuple[tuple[Reordering, ...], str]:
    """What changed places, and `new` with those items back in the old order."""
    found: list[Reordering] = []
    while len(found) < _MOST_LISTS and old != new and old.count("\n") == new.count("\n"):
        best = min(_fitting(old, new), key=lambda one: len(list(_differing(old, one[1]))), default=None)
        if best is None:
            break
        found.append(best[0])
        new = best[1]
    return tuple(found), new
