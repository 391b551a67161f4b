"""Words for reports: counts, and what changed between two texts, in time that grows only with their length."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

Mark = Literal["same", "removed", "added"]

_WORDS = re.compile(r"\s+|\w+|[^\w\s]")
_CONTEXT = 40
_LONGEST_CHANGE = 160
_MOST_WORDS = 1500  # difflib is quadratic, so it gets only a changed part of this size


def shared_start(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters are the same at the start and at the end, not counting part of a changed word."""
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    for _ in range(_CONTEXT):
        if start > 0 and old[start - 1].isalnum():
            start -= 1
        if end > 0 and old[-end].isalnum():
            end -= 1
    return start, end


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(numbers: Sequence[int], most: int) -> str:
    shown = ", ".join(map(str, numbers[:most]))
    return f"{shown}, ..." if len(numbers) > most else shown


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3) :]}"


def excerpts(old: str, new: str) -> tuple[str, str]:
    """Both texts cut down to what changed and a little on each side. Short texts stay whole."""
    if max(len(old), len(new)) <= 2 * _CONTEXT:
        return old, new
    start, end = _shared_ends(old, new)
    before, after = old[max(start - _CONTEXT, 0) : start], old[len(old) - end :][:_CONTEXT]
    if start > _CONTEXT:
        before = "…" + (before.partition(" ")[2] or before)
    if end > _CONTEXT:
        after = (after.rpartition(" ")[0] or after) + "…"
    old, new = (before + clip(text[start : len(text) - end], _LONGEST_CHANGE) + after for text in (old, new))
    return old, new


def marked(old: str, new: str) -> list[tuple[Mark, str]]:
    """Both texts in one: `same` and `removed` spell the old, `same` and `added` the new."""
    from difflib import SequenceMatcher

    start, end = _shared_ends(old, new)
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    middle: list[tuple[Mark, str]] = [("removed", removed), ("added", added)]
    if len(removed) + len(added) <= 20 * _MOST_WORDS:
        before, after = _WORDS.findall(removed), _WORDS.findall(added)
        if max(len(before), len(after)) <= _MOST_WORDS:
            middle = []
            for tag, a, b, c, d in SequenceMatcher(str.isspace, before, after).get_opcodes():
                middle.append(("same" if tag == "equal" else "removed", "".join(before[a:b])))
                middle.append(("added", "" if tag == "equal" else "".join(after[c:d])))
    whole: list[tuple[Mark, str]] = [("same", old[:start]), *middle, ("same", old[len(old) - end :])]
    return [(mark, text) for mark, text in whole if text]


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few of the names, each once."""
    unique = list(dict.fromkeys(names))
    named, more = ", ".join(unique[:most]), len(unique) - most
    return f"{named} and {more} more" if more > 0 else named
