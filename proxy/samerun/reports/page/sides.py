"""A difference as two columns, with the changed words marked."""

from typing import NamedTuple

from samerun_cassettes.diff import edits
from samerun_cassettes.diff.differences import ABSENT, Difference, spell

Side = list[tuple[bool, str]]  # pieces of text, and whether each is changed; empty for an absent value


class Sides(NamedTuple):
    path: str
    old: Side
    new: Side


def sides_of(difference: Difference) -> Sides:
    values = (difference.recorded, difference.replayed)
    if all(isinstance(value, str) and value.strip() for value in values):
        marks = difference.edits or edits.between(*values)
    elif all(isinstance(value, dict | list) for value in values):
        marks = edits.between(*map(spell, values))
    else:
        # As JSON and whole, so that 2 differs from "2" and a number is not marked digit by digit.
        old, new = ([] if value is ABSENT else [(True, spell(value))] for value in values)
        return Sides(difference.path, old, new)
    old, new = (
        [(one.mark != "same", one.text) for one in marks if one.mark != other] for other in ("added", "removed")
    )
    return Sides(difference.path, old, new)
