"""Lays two texts side by side, to find the words that differ and the steady words around each.

Two texts align if they have the same lines, and each line has the same punctuation between its words. A value of a
known form, such as a date, is one word. The time taken grows only with the length of the lines that differ.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest
from typing import NamedTuple

from samerun_cassettes import words
from samerun_cassettes.noise.kinds import FORMS, Form

_CONTEXT = 120
_LONGEST_STRETCH = 200_000  # of one line, from its first difference to its last
_MOST_SWAPS = 5000
_LINE_END = re.compile(r"(?<=\n)|(?<=\\n)")  # the second is how JSON inside a string ends its lines
_WORD = re.compile(r"(?:(?<!\\)|(?![nrt]))[\w-]+(?:(?<=\d)\.\d+)?")
_WIDE_WORD = re.compile(r"(?:(?<!\\)|(?![nrt]))[\w+/-]+=*")  # base64, and an id that by chance holds a known form
_STEM = re.compile(r"(?:[A-Za-z]+\d?[_-]+)+|tmp")
_TAIL = re.compile(r"(?<![_-])[_-]+[A-Za-z]{2,20}$")
_MARKS = r"[^\w\n\ufdd0]"
_WORDS_BEFORE = re.compile(rf"(?<![\w\\])(?:[A-Za-z_]{{1,24}} )?[A-Za-z_]{{1,24}}(?:{_MARKS}|\\?\n){{0,8}}\Z")
_NAME_BEFORE = re.compile(r"(?:(?<![\w-])[A-Za-z][A-Za-z_-]{1,24}|127\.0\.0\.1:|0\.0\.0\.0:)\Z")
_WORD_AFTER = re.compile(rf"{_MARKS}{{0,3}}[A-Za-z_]{{1,24}}(?!\w)")


class Swap(NamedTuple):
    """One word in place of another. `before` and `after` are the text around it, as far as that is steady."""

    old: str
    new: str
    form: Form | None
    before: str
    after: str

    @property
    def label(self) -> str:
        """The start of the name that the value ends, or else the word or two before it."""
        before = re.sub(r"\\[nrt](?=\w)", "\ufdd0", self.before)
        found = _NAME_BEFORE.search(before) or _WORDS_BEFORE.search(before)
        return found[0] if found else ""

    @property
    def next_word(self) -> str:
        found = _WORD_AFTER.match(self.after)
        return found[0] if found else ""


class _Word(NamedTuple):
    start: int
    end: int
    form: Form | None = None


@cache
def _forms() -> re.Pattern[str]:
    choices = "|".join(f"({form.pattern})" for form in FORMS)
    return re.compile(rf"(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?:{choices})(?![0-9A-Za-z])")


def _words(line: str) -> Iterator[_Word]:
    done = 0
    for known in _forms().finditer(line):
        yield from (_Word(*found.span()) for found in _WORD.finditer(line, done, known.start()))
        yield _Word(*known.span(), FORMS[(known.lastindex or 1) - 1])
        done = known.end()
    yield from (_Word(*found.span()) for found in _WORD.finditer(line, done))


def _wide_words(line: str) -> Iterator[_Word]:
    return (_Word(*found.span()) for found in _WIDE_WORD.finditer(line))


def _between(line: str, found: list[_Word]) -> list[str]:
    starts, ends = [*[word.start for word in found], len(line)], [0, *[word.end for word in found]]
    return [line[end:start] for end, start in zip(ends, starts, strict=True)]


def literal(text: str) -> str:
    """A pattern for just this text, with fewer backslashes than `re.escape` gives."""
    escaped = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in escaped)


def stem_of(old: str, new: str) -> str:
    """The start that two names share, such as `job-`."""
    found = _STEM.match(old[: words.shared_start(old, new)])
    return found[0] if found else ""


def _swaps(old: str, new: str, pairs: list[tuple[_Word, _Word]]) -> Iterator[Swap]:
    """A date is not steady even where both lines have the same one, so no rule leans on it."""
    loose = [pair for pair in pairs if pair[0].form or old[slice(*pair[0][:2])] != new[slice(*pair[1][:2])]]
    for index, (one, other) in enumerate(loose):
        was, now = old[one.start : one.end], new[other.start : other.end]
        if was == now:
            continue
        form = one.form if one.form == other.form else None
        stem = 0 if form else len(stem_of(was, now))
        ending = None if form else _TAIL.search(was, stem + 1)
        tail = len(ending[0]) if ending and now[stem + 1 :].endswith(ending[0]) else 0
        start, end = one.start + stem, one.end - tail
        first = loose[index - 1][0].end if index else 0
        last = loose[index + 1][0].start if index + 1 < len(loose) else len(old)
        before = ("\ufdd0" if index else "") + old[first:start][-_CONTEXT:]
        after = old[end : min(last, end + _CONTEXT)] + ("\ufdd0" if last < len(old) else "")
        yield Swap(old[start:end], now[stem : len(now) - tail], form, before, after)


def _in_line(old: str, new: str) -> list[Swap] | None:
    start, end = words.shared_start(old, new), words.shared_start(old[::-1], new[::-1])
    start, end = max(start - _CONTEXT, 0), max(min(end, min(len(old), len(new)) - start) - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _LONGEST_STRETCH:
        return None
    for split in (_words, _wide_words):
        was, now = list(split(old)), list(split(new))
        if _between(old, was) == _between(new, now):
            return list(_swaps(old, new, list(zip(was, now, strict=True))))
    return None


@lru_cache(256)  # a conversation repeats its history in every request
def aligned(old: str, new: str) -> tuple[Swap, ...] | None:
    """None if the texts differ by more than words that took one another's place."""
    swaps: list[Swap] = []
    previous = ""
    for was, now in zip_longest(_LINE_END.split(old), _LINE_END.split(new)):
        if was is None or now is None:
            return None
        if was != now:
            found = _in_line(was, now)
            if found is None or len(swaps) + len(found) > _MOST_SWAPS:
                return None
            # A value that starts its line is told by the end of the line before, as under a heading.
            swaps += [swap if swap.before else swap._replace(before=previous) for swap in found]
        previous = (
            was[-_CONTEXT:] if was == now and was.rstrip().removesuffix("\\n").endswith(":") else "\ufdd0" + was[-1:]
        )
    return tuple(swaps)
