"""What one divergence can offer: a rule, if all that differs is of a known kind, and otherwise the way on."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samerun_cassettes.diff import causes
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.noise import finder, kinds
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import spell_rules

CACHE_NOTE = "The same value also defeats the provider's prompt cache."
_LEARN = " If the agent has not changed, `learn` finds the rules."
_SORT = (
    "Only the order of some items differs. If it comes from a set, a folder's listing or a race, sort them in the "
    "agent and record again."
)
_ITEM_ENDS = re.compile(r"[,;:\n\[\]{}()]|\.(?!\S)")


class Explanation(NamedTuple):
    cause: Cause
    remedy: str
    changes: list[Change]  # those that no rule should hide come first
    is_real: bool = False  # whether the remedy is the way on
    may_be_noise: bool = False


def _is_only_reordered(change: Change) -> bool:
    """Of a list, or of the lines or listed items of a text."""
    old, new = change.recorded, change.replayed
    if isinstance(old, str) and isinstance(new, str):
        was, now = ([item.strip() for item in _ITEM_ENDS.split(text)] for text in (old, new))
        return was != now and sorted(was) == sorted(now)
    return isinstance(old, list) and isinstance(new, list)  # any other two lists are compared item by item


def _is_likely_noise(one: Variation) -> bool:
    if one.kind == kinds.DURATION:
        return one.place == "tool-result" or not one.swap.form or kinds.is_measured(one.swap.before)
    return one.is_known


def explain(
    host: str,
    changes: Sequence[Change],
    body: Any,
    path: str,
    is_echoed: Callable[[str], bool] = lambda value: False,
    onward: str = "",
) -> Explanation:
    """`body` is the recorded one. `onward` says how the run could go on past a real change."""
    found = finder.variations(changes, body, lambda value: False)
    if all(_is_likely_noise(one) or one.kind == kinds.BYTES for one in found):  # only then are the answers read
        found = finder.variations(changes, body, is_echoed)
    rules = finder.rules_for([one for one in found if _is_likely_noise(one) or one.kind == kinds.BYTES], path)
    covered = {id(one) for group in rules.values() for one in group}
    left = [one for one in found if id(one) not in covered]
    wholes = {id(one.change) for one in found if id(one) not in covered or one.kind == kinds.BYTES}
    real = [change for change in changes if id(change.outer or change) in wholes]
    ordered = real + [change for change in changes if id(change.outer or change) not in wholes]
    places = [causes.cause_of(change, body) for change in real or changes] or ["content"]
    cause = next((place for place in places if place in ("model", "tools")), places[0])
    go_on = f"If the change is meant, record again, or {onward}." if onward else "If the change is meant, record again."
    paste = f"add this to samerun.yaml:\n{spell_rules({host: rules})}"
    if left and all(_is_only_reordered(one.change) for one in left):
        return Explanation("order", f"{_SORT} {go_on}", ordered, is_real=True)
    if left or not rules:
        may_be_noise = bool(left) and all(one.kind == kinds.UNKNOWN and not one.swap.old.isalpha() for one in left)
        return Explanation(cause, go_on + (_LEARN if may_be_noise else ""), ordered, True, may_be_noise)
    if real:
        remedy = f"{go_on} If these bytes are new on every run and do not matter, {paste}"
        return Explanation(cause, remedy, ordered, is_real=True)
    kind = found[0].kind
    note = f"{CACHE_NOTE} " if any(causes.in_prompt(change) for change in changes) else ""
    if kind in (kinds.ORDER, kinds.TEXT_ORDER, kinds.FILE_ORDER):
        cause = "order"
    elif kind.cause != "content":
        cause = kind.cause
    return Explanation(cause, f"Only {kind.name} differs. {note}If it does not matter, {paste}", ordered)
