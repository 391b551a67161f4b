"""Pairs the items of two lists by content, so that one new item does not shift all the rest."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

Keys = Sequence[Sequence[Hashable]]  # for each item, what it is known by: the most telling first
Pair = tuple[int | None, int | None]

_MOST_WORK = 4_000_000  # the product of two stretches' lengths, past which they are paired by position


def _aligned(old: Keys, new: Keys, left: range, right: range, level: int) -> Iterator[Pair]:
    if not (left and right) or level == len(old[left[0]]):
        yield from zip_longest(left, right)
        return
    ours, theirs = [old[index][level] for index in left], [new[index][level] for index in right]
    most = min(len(ours), len(theirs))
    head = next((index for index in range(most) if ours[index] != theirs[index]), most)
    tail = next((index for index in range(most - head) if ours[-1 - index] != theirs[-1 - index]), most - head)
    yield from zip(left[:head], right[:head], strict=True)
    ends = (len(ours) - tail, len(theirs) - tail)
    ours, theirs = ours[head : ends[0]], theirs[head : ends[1]]
    if len(ours) * len(theirs) > _MOST_WORK:
        yield from _aligned(old, new, left[head : ends[0]], right[head : ends[1]], level + 1)
    else:
        for kind, start, end, other_start, other_end in SequenceMatcher(None, ours, theirs, False).get_opcodes():
            stretches = left[head + start : head + end], right[head + other_start : head + other_end]
            yield from zip(*stretches, strict=True) if kind == "equal" else _aligned(old, new, *stretches, level + 1)
    yield from zip(left[ends[0] :], right[ends[1] :], strict=True)


def aligned(old: Keys, new: Keys) -> Iterator[Pair]:
    """Each index of both lists once, in order. None stands opposite an item that the other list lacks."""
    return _aligned(old, new, range(len(old)), range(len(new)), 0)
