"""Tells when an unchanged agent's request differs because of where it runs or what it remembers.

Each function gives the divergence with that cause and its remedy, or None if the signs are not all there.
"""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.diff.differences import Change
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Outcome
from samerun_cassettes.noise.rules import Rule, spell_rules
from samerun_cassettes.words import counted

TURN_FIELDS = ("messages", "contents", "input")


def _recorded_folder(change: Change, folder: str) -> str:
    """What stands in the recorded text wherever the replayed one has `folder`, if that is all that differs."""
    old, new = change.recorded, change.replayed
    if not (isinstance(old, str) and isinstance(new, str) and folder in new):
        return ""
    start = new.index(folder)
    other = old[start : start + len(folder) + (len(old) - len(new)) // new.count(folder)]
    return other if other.startswith("/") and other.isprintable() and new.replace(folder, other) == old else ""


def other_folder(found: Divergence, changes: Sequence[Change], folder: str) -> Divergence | None:
    """`folder` is the agent's working folder, for a cassette that does not pair it with the recorded one."""
    if len(folder) < 2:
        return None
    recorded, *others = {_recorded_folder(change, folder) for change in changes}
    if others or not recorded:
        return None
    pattern = "|".join(re.escape(one) for one in sorted([recorded, folder], key=len, reverse=True))
    rule = spell_rules({found.host: [Rule("bind_text", pattern, "working-folder")]})
    remedy = (
        f"The agent ran in {recorded}, and now runs in {folder}. Run it there, or add this to samerun.yaml:\n{rule}"
    )
    return replace(found, cause="working-folder", remedy=remedy, commands=())


def _turns_lacking(expected: Any, replayed: Any) -> list[Any]:
    """The stretch of the recorded conversation that the replayed one lacks, if it is otherwise the same."""
    if not (isinstance(expected, dict) and isinstance(replayed, dict)):
        return []
    for name in TURN_FIELDS:
        old, new = expected.get(name), replayed.get(name)
        if isinstance(old, list) and isinstance(new, list) and (size := len(old) - len(new)) > 0:
            start = next((at for at, turn in enumerate(new) if turn != old[at]), len(new))
            if start < len(new) and old[start + size :] == new[start:]:
                return old[start : start + size]
    return []


def missing_turns(
    found: Divergence, expected: Any, replayed: Any, outcome: Outcome | None, *, is_first: bool
) -> Divergence | None:
    """Of canonical bodies. An agent that drops turns which it was given in this run has changed, so `is_first`."""
    lacking = _turns_lacking(expected, replayed)
    lost = outcome.missing_turns if outcome else 0
    has_answer = any(isinstance(turn, dict) and turn.get("role") in ("assistant", "model") for turn in lacking)
    if not (has_answer and (is_first or lost)):
        return None
    remedy = f"The recorded request has {counted(len(lacking), 'message')} from before this run, which the agent lacks"
    restore = "Restore its conversation with --before, a command that runs before each replay"
    if lost:
        remedy += f": the recorder no longer held {counted(lost, 'earlier turn')}. {restore}."
    elif outcome and outcome.ingress and not outcome.earlier:
        remedy += f". {restore}. For later runs, set `ingress.session`, and the recorder keeps their earlier turns."
    else:
        remedy += f". {restore}."
    return replace(found, cause="earlier-turns", remedy=remedy, commands=())
