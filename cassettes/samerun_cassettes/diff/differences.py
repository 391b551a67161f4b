"""Where two requests, or two parsed bodies, differ."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import filterfalse, islice, zip_longest
from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

from samerun_cassettes import words
from samerun_cassettes.canonical import hidden
from samerun_cassettes.canonical.form import Body, Form
from samerun_cassettes.canonical.inner import parsed
from samerun_cassettes.diff import edits, excerpts
from samerun_cassettes.diff.edits import Edit
from samerun_cassettes.syntax import jsonpaths, jsontext
from samerun_cassettes.syntax.jsonpaths import Location

ABSENT = UNSET
MOST = 200  # differences looked for in one request
_BRIEF = 240  # characters of a value in a sentence

Part = Literal["method", "path", "query", "header", "body", "kind", "status"]


class Change(Struct, frozen=True):
    """One difference, with both values whole. With `inner`, the location goes on into JSON held in a string."""

    part: Part
    location: Location
    recorded: Any
    replayed: Any
    inner: bool = False
    is_bound: bool = False  # a `bind` rule covers the place, and the value breaks an earlier pairing
    # The change that this is a part of: the text that holds the inner JSON, or a list whose order alone differs.
    outer: "Change | None" = None

    @property
    def path(self) -> str:
        if self.part == "body":
            return jsonpaths.spell(self.location)
        return "body type" if self.part == "kind" else self.part + jsonpaths.spell(self.location)[1:]


class Difference(Struct, frozen=True, omit_defaults=True):
    """One difference as reports show it. Two texts lose only what did not change, and an absent value is left out."""

    path: str
    recorded: Any = ABSENT
    replayed: Any = ABSENT
    edits: tuple[Edit, ...] = ()  # of two texts. Comparing `recorded` and `replayed` anew would not give these

    def brief(self) -> "Difference":
        """For a place that has room for a line or two."""
        if not self.edits or max(len(self.recorded), len(self.replayed)) <= _BRIEF:
            return Difference(self.path, shortened(self.recorded, _BRIEF), shortened(self.replayed, _BRIEF))
        kept, more = excerpts.fitted(self.edits, _BRIEF)
        rest = f"…({words.counted(more, 'more edit')})" if more else ""
        return Difference(self.path, excerpts.side(kept, "removed") + rest, excerpts.side(kept, "added") + rest)

    def sentence(self) -> str:
        brief = self.brief()
        return f"{self.path} was {spell(brief.recorded)}, is now {spell(brief.replayed)}"


def spell(value: Any) -> str:
    return "absent" if value is ABSENT else jsontext.dump(value).decode()


def shortened(value: Any, most: int) -> Any:
    """The value itself, or if it is long, the two ends of its text."""
    text = value if isinstance(value, str) else spell(value)
    if len(text) <= most:
        return value
    return excerpts.side(excerpts.fitted([Edit("added", text)], most)[0], "added")


def of_texts(path: str, old: str, new: str) -> Difference:
    """What a rule hides is no edit. Each side shows its own text there, and the edits show the replayed."""
    in_old, in_new = hidden.stretches(old), hidden.stretches(new)
    as_recorded, as_replayed = [], []
    for edit in edits.between(old, new):
        was = hidden.filled(edit.text, in_old) if edit.mark != "added" else ""
        now = hidden.filled(edit.text, in_new) if edit.mark != "removed" else ""
        as_recorded.append(Edit(edit.mark, was or now))
        as_replayed.append(Edit(edit.mark, now or was))
    as_recorded, as_replayed = excerpts.in_context(as_recorded), excerpts.in_context(as_replayed)
    was, now = excerpts.side(as_recorded, "removed"), excerpts.side(as_replayed, "added")
    return Difference(path, was, now, tuple(as_replayed))


def shown(change: Change) -> Difference:
    old, new = change.recorded, change.replayed
    if isinstance(old, str) and isinstance(new, str):
        return of_texts(change.path, old, new)
    if isinstance(old, hidden.Binary) and isinstance(new, hidden.Binary):
        return Difference(change.path, str(old), f"{words.counted(new.bytes, 'byte')} of other binary data")
    return Difference(change.path, hidden.revealed(old), hidden.revealed(new))


def _inner_json(text: str) -> Any:
    tree = parsed(text)
    if tree is not None and isinstance(text, hidden.Gapped):
        return hidden.carried(tree, iter(text.hidden()))
    return tree


def _same(one: Any, other: Any) -> bool:
    # Python holds True equal to 1, and JSON does not.
    return bool(one == other) and (one is ABSENT or jsontext.dump(one, sort=True) == jsontext.dump(other, sort=True))


def _is_reordered(old: list[Any], new: list[Any]) -> bool:
    if len(old) != len(new) or len(old) < 2 or old == new:
        return False
    moved = next(one for one, other in zip(old, new, strict=False) if one != other)
    if moved not in new:
        return False
    was, now = (sorted([jsontext.dump(item, sort=True) for item in items]) for items in (old, new))
    return was == now


def walk(old: Any, new: Any, part: Part = "body", at: Location = (), inner: bool = False) -> Iterator[Change]:
    """The differences between two parsed values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from walk(old.get(key, ABSENT), new.get(key, ABSENT), part, (*at, key), inner)
    elif isinstance(old, list) and isinstance(new, list):
        # With their common end set aside, one inserted item is one difference.
        end = 0
        while len(old) != len(new) and end < min(len(old), len(new)) and _same(old[-1 - end], new[-1 - end]):
            end += 1
        outer = Change(part, at, old, new, inner) if _is_reordered(old, new) else None
        for index, pair in enumerate(zip_longest(old[: len(old) - end], new[: len(new) - end], fillvalue=ABSENT)):
            for change in walk(*pair, part, (*at, index), inner):
                yield replace(change, outer=outer) if outer else change
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        if isinstance(old, str) and isinstance(new, str) and len(at) < 100:
            trees = [_inner_json(old), _inner_json(new)]
            if None not in trees and not _same(*trees):
                outer = Change(part, at, old, new, inner)
                yield from (replace(one, outer=outer) for one in walk(trees[0], trees[1], part, at, inner=True))
                return
        yield Change(part, at, old, new, inner)


def _is_within(tolerance: float, change: Change) -> bool:
    """Two integers are never close: they are counts and ids."""
    old, new = change.recorded, change.replayed
    if not tolerance or {type(old), type(new)} not in ({Decimal}, {Decimal, int}):
        return False
    try:
        return bool(abs(old - new) <= Decimal(str(tolerance)) * max(abs(old), abs(new)) > 0)
    except ArithmeticError:
        return False


def _never(change: Change) -> bool:
    return False


def between_bodies(recorded: Body, replayed: Body, is_excused: Callable[[Change], bool] = _never) -> list[Change]:
    """What is excused is left out before the list is cut, so that it cannot crowd out a real change."""
    found = (one for one in walk(recorded.value, replayed.value) if not _is_within(recorded.tolerance, one))
    changes = list(islice(filterfalse(is_excused, found), MOST))
    return changes or list(walk(recorded.kind, replayed.kind, "kind"))


def between(recorded: Form, replayed: Form, is_excused: Callable[[Change], bool] = _never) -> list[Change]:
    """Empty exactly when the two forms match."""
    head = [
        *walk(recorded.method, replayed.method, "method"),
        *walk(recorded.path, replayed.path, "path"),
        *walk(recorded.query, replayed.query, "query"),
        *walk(recorded.headers, replayed.headers, "header"),
    ]
    return [*islice(filterfalse(is_excused, head), MOST), *between_bodies(recorded.body, replayed.body, is_excused)]
