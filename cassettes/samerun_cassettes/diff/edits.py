"""The edits that turn one text into another, word by word.

The whole texts are compared. Their common ends are set aside, and Myers's search finds the fewest edits between what
is left. That search is quadratic in the number of edits, so it gets a fixed number of them. Texts that need more, or
are very long, are cut in two at a passage that both have, and each half is compared in the same way. With no such
passage, or once the allowance of work is spent, one text is said to replace the other: coarse, and still true.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct

from samerun_cassettes.words import shared_start

Mark = Literal["same", "removed", "added"]

_LETTER = r"[^\W\u3040-\u9fff]"  # Chinese and Japanese have no spaces, so each of their characters is a word
_WORDS = re.compile(rf"(?:{_LETTER}+|\S) ?|\s+")  # with its space, or the search would pair spaces before words
_IN_WORD = re.compile(rf"(?<={_LETTER}){_LETTER}")
_LONGEST_WORD = 40  # anything longer is data, and is marked by the character
_MOST_EDITS = 200  # words, in one search
_LONGEST_SEARCHED = 200_000  # characters
_MOST_WORK = 2_000_000  # words read and steps taken, for one pair of texts


class Edit(Struct, frozen=True, omit_defaults=True):
    """A stretch of text. `same` and `removed` spell the old text, and `same` and `added` the new."""

    mark: Mark
    text: str
    left_out: int = 0  # if not 0, `text` only stands for this many characters


def _shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters are the same at the start and at the end, not counting part of a changed word."""

    def splits_word(in_old: int, in_new: int) -> bool:
        return bool(_IN_WORD.match(old, in_old) or _IN_WORD.match(new, in_new))

    start = shared_start(old, new)
    shorter = range(start, max(start - _LONGEST_WORD, -1), -1)
    start = next((size for size in shorter if not splits_word(size, size)), start)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    shorter = range(end, max(end - _LONGEST_WORD, -1), -1)
    return start, next((size for size in shorter if not splits_word(len(old) - size, len(new) - size)), end)


def _shared_passage(old: str, new: str) -> tuple[int, int] | None:
    """A place in each text, within a passage that both have. The best occurs once, and near the middle."""
    repeated = None
    for width in (64, 16):
        for eighths in (4, 3, 5, 2, 6):
            start = (len(old) - width) * eighths // 8
            if start < 0 or (found := new.find(passage := old[start : start + width])) < 0:
                continue
            if new.find(passage, found + 1) < 0 and old.find(passage) == old.rfind(passage):
                return start + width // 2, found + width // 2
            if not repeated:
                expected = start * len(new) // len(old)
                around = [new.find(passage, expected), new.rfind(passage, 0, expected + width)]
                nearest = min((abs(place - expected), place) for place in around if place >= 0)[1]
                repeated = start + width // 2, nearest + width // 2
    return repeated


def _traced_back(rounds: Sequence[dict[int, int]], x: int, y: int) -> list[tuple[int, int]]:
    pairs = []
    for reached in reversed(rounds):
        diagonal = x - y
        by_adding, by_removing = reached.get(diagonal + 1, -1), reached.get(diagonal - 1, -2) + 1
        pairs += [(at, at - diagonal) for at in reversed(range(max(by_adding, by_removing), x))]
        x, diagonal = (by_adding, diagonal + 1) if by_adding >= by_removing else (by_removing - 1, diagonal - 1)
        y = x - diagonal
    return pairs[::-1]


class _Comparison:
    def __init__(self) -> None:
        self._work = 0

    def edits(self, old: str, new: str, *, may_search: bool = True) -> Iterator[Edit]:
        start, end = _shared_ends(old, new)
        yield Edit("same", old[:start])
        removed, added = old[start : len(old) - end], new[start : len(new) - end]
        may_search = may_search and bool(removed and added) and self._work < _MOST_WORK
        if may_search and (found := self._by_words(removed, added)):
            yield from found
        elif may_search and (cut := _shared_passage(removed, added)):
            yield from self.edits(removed[: cut[0]], added[: cut[1]])
            yield from self.edits(removed[cut[0] :], added[cut[1] :])
        else:
            yield from (Edit("removed", removed), Edit("added", added))
        yield Edit("same", old[len(old) - end :])

    def _by_words(self, old: str, new: str) -> list[Edit] | None:
        if len(old) + len(new) > _LONGEST_SEARCHED:
            return None
        before, after = _WORDS.findall(old), _WORDS.findall(new)
        self._work += len(before) + len(after)
        old_keys, new_keys = ([word.removesuffix(" ") for word in words] for words in (before, after))
        # A word that only one text has is certainly an edit, so the search need not spend one on it.
        in_both = set(old_keys) & set(new_keys)
        ours, theirs = ([at for at, key in enumerate(keys) if key in in_both] for keys in (old_keys, new_keys))
        pairs = self._search([old_keys[at] for at in ours], [new_keys[at] for at in theirs])
        if pairs is None:
            return None
        edits, x, y = list[Edit](), 0, 0
        old_space = new_space = ""  # after the last word that stayed
        for i, j in pairs:
            removed, added = old_space + "".join(before[x : ours[i]]), new_space + "".join(after[y : theirs[j]])
            edits += self.edits(removed, added, may_search=False) if removed != added else [Edit("same", added)]
            x, y, word = ours[i] + 1, theirs[j] + 1, old_keys[ours[i]]
            edits.append(Edit("same", word))
            old_space, new_space = before[x - 1][len(word) :], after[y - 1][len(word) :]
        return [*edits, *self.edits(old_space + "".join(before[x:]), new_space + "".join(after[y:]), may_search=False)]

    def _search(self, old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]] | None:
        """The positions of the words that stay, or None if that takes too many edits.

        Round n holds, for each diagonal x - y, the furthest x in `old` that n edits reach.
        """
        rounds = [{1: 0}]
        for count in range(_MOST_EDITS + 1):
            last, reached = rounds[-1], {}
            for diagonal in range(-count, count + 1, 2):
                x = start = max(last.get(diagonal + 1, -1), last.get(diagonal - 1, -2) + 1)
                while x < len(old) and x - diagonal < len(new) and old[x] == new[x - diagonal]:
                    x += 1
                self._work += 1 + x - start
                if x >= len(old) and x - diagonal >= len(new):
                    return _traced_back(rounds, x, x - diagonal)
                reached[diagonal] = x
            if self._work > _MOST_WORK:
                break
            rounds.append(reached)
        return None


def _joined(edits: Iterable[Edit]) -> Iterator[Edit]:
    """Neighbours become one, with what is removed before what is added."""
    for _, group in groupby((edit for edit in edits if edit.text), lambda edit: edit.mark == "same"):
        texts: dict[Mark, list[str]] = {"same": [], "removed": [], "added": []}
        for edit in group:
            texts[edit.mark].append(edit.text)
        yield from (Edit(mark, "".join(parts)) for mark, parts in texts.items() if parts)


def between(old: str, new: str) -> list[Edit]:
    return list(_joined(_Comparison().edits(old, new)))
