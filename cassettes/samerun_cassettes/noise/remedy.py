"""What one divergence can offer: a rule, if all that differs is of a known kind, and otherwise the way on."""

from collections.abc import Callable, Sequence
from typing import Any

from samerun_cassettes.diff import causes
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.noise import finder, kinds
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import spell_rules

CACHE_NOTE = "The same value also defeats the provider's prompt cache."
_GO_ON = "If the change is meant, record again, or go on from here with `samerun replay --live {host}`."
_LEARN = " If the agent has not changed, `samerun learn` finds the rules."


def _is_likely_noise(one: Variation) -> bool:
    if one.kind == kinds.DURATION:
        return one.place == "tool-result" or not one.swap.form or kinds.is_measured(one.swap.before)
    return one.is_known


def explain(
    host: str, changes: Sequence[Change], body: Any, path: str, is_echoed: Callable[[str], bool] = lambda value: False
) -> tuple[Cause, str, list[Change]]:
    """The cause, the remedy, and the changes with those that no rule should hide first. `body` is the recorded one."""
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
    go_on, paste = _GO_ON.format(host=host), f"add this to samerun.yaml:\n{spell_rules({host: rules})}"
    if left or not rules:
        may_be_noise = left and all(one.kind == kinds.UNKNOWN and not one.swap.old.isalpha() for one in left)
        return cause, go_on + (_LEARN if may_be_noise else ""), ordered
    if real:
        return cause, f"{go_on} If these bytes are new on every run and do not matter, {paste}", ordered
    kind = found[0].kind
    note = f"{CACHE_NOTE} " if any(causes.in_prompt(change) for change in changes) else ""
    cause = cause if kind.cause == "content" else kind.cause
    return cause, f"Only {kind.name} differs. {note}If it does not matter, {paste}", ordered
