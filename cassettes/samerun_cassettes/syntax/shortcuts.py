"""Quicker ways to search for a regular expression, found by reading it with `re`'s private parser.

Only `patterns` imports this, and it does without if anything here fails.

`re` tries `\\w+@x` at every letter of a run, and each try reads to the run's end. But when the first try has failed, so
will the rest, since they differ only in how much the repeat takes. So each alternative gets a twin, tried after it,
that matches the run and thereby moves the search past it. A twin's match is not reported.

`re` is also far quicker at finding a literal than at trying a pattern, but only looks for one that comes first. So
a literal further in, such as the `-` of a date, is searched for as a clue, and the text before it is passed over.
"""

import re
from collections.abc import Iterator
from re import _compiler, _parser  # type: ignore[attr-defined]  # the only way to see a pattern as `re` does
from typing import Any

_LONG_RUN = 32  # a shorter one costs less to search than to pass over
_CLUE_REACH = 64  # a clue lies within this many characters of the start of a match
_CHARACTERS = (_parser.LITERAL, _parser.NOT_LITERAL, _parser.IN, _parser.ANY)
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_BACK_REFERENCE = re.compile(r"\\[1-9]|\(\?P=|\(\?\(")


def _is_character(items: Any) -> bool:
    return len(items) == 1 and items[0][0] in _CHARACTERS


def _flat(items: Any) -> Iterator[Any]:
    """The items as a match first meets them: without their groups, and with a repeated group's first round only."""
    for kind, value in items:
        if kind is _parser.SUBPATTERN and not any(value[1:3]):
            yield from _flat(value[3])
        elif kind in _REPEATS[:2] and value[0] and not _is_character(value[2]):
            yield from _flat(value[2])
            yield _parser.FAILURE, ()
        else:
            yield kind, value


def _twin(tree: Any) -> list[Any]:
    """What matches the pattern's start, if that has one length, and then a long run. Else nothing."""
    start: list[Any] = []
    width = 0
    for kind, value in _flat(tree):
        if kind in _REPEATS and _is_character(value[2]):
            least, most, character = value
            if most == _parser.MAXREPEAT:
                # The run's last characters are left, since the pattern's start may match there and lead out of it.
                left = _parser.SubPattern(tree.state, [(_parser.MAX_REPEAT, (width, width, character))])
                run = (_parser.MAX_REPEAT, (max(least, _LONG_RUN), most, character))
                return [*start, run, (_parser.ASSERT, (1, left))]
            if least != most:
                break
            width += least
        elif kind in _CHARACTERS:
            width += 1
        elif kind not in (_parser.AT, _parser.ASSERT, _parser.ASSERT_NOT):
            break
        start.append((kind, value))
    return []


def _clue(tree: Any) -> tuple[re.Pattern[str], int] | None:
    """A short part of every match that starts with a literal or a choice, and how far into the match it may lie."""
    first = next((index for index, (kind, _) in enumerate(tree) if kind in (_parser.LITERAL, _parser.BRANCH)), 0)
    end = first
    while end < len(tree) and tree[: end + 1].getwidth()[1] <= _CLUE_REACH and _is_plain(tree[end : end + 1]):
        end += 1
    return (_compiler.compile(tree[first:end]), tree[:first].getwidth()[1]) if 0 < first < end else None


def _is_plain(tree: Any) -> bool:
    """Whether it is only characters, repeats and choices, which read no further than they match."""
    return all(
        kind in (*_CHARACTERS, _parser.AT)
        or (kind in _REPEATS and _is_character(value[2]))
        or (kind is _parser.BRANCH and all(map(_is_plain, value[1])))
        for kind, value in tree
    )


def _with_twin(tree: Any, mark: int) -> re.Pattern[str]:
    if twin := _twin(tree):
        group = (_parser.SUBPATTERN, (mark, 0, 0, _parser.SubPattern(tree.state)))
        either = (None, [tree, _parser.SubPattern(tree.state, [*twin, group])])
        tree = _parser.SubPattern(tree.state, [(_parser.BRANCH, either)])
    pattern: re.Pattern[str] = _compiler.compile(tree)
    return pattern


def find(text: str) -> tuple[list[re.Pattern[str]], tuple[re.Pattern[str], int] | None, int]:
    """The alternatives to search for, if that is quicker; the clue; and the group that a twin's match sets, or 0."""
    whole = _parser.parse(text)
    if _BACK_REFERENCE.search(text) or not whole.getwidth()[0]:
        return [], None, 0
    clue = _clue(whole)
    *before, (kind, value) = items = list(whole)
    while kind is _parser.SUBPATTERN and not before and not any(value[1:3]):
        *before, (kind, value) = items = list(value[3])
    is_choice = kind is _parser.BRANCH and all(one in (*_CHARACTERS, _parser.AT) for one, _ in before)
    options = [[*before, *one] for one in value[1]] if is_choice else [items]
    trees = [_parser.SubPattern(whole.state, one) for one in options]
    if any(map(_twin, trees)):
        mark = whole.state.opengroup()
        return [_with_twin(tree, mark) for tree in trees], clue, mark
    return [re.compile(text)] if clue else [], clue, 0
