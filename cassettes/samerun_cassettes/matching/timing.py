"""Tells a request that differs only because answers came at other moments than in the recording.

An agent that waits for several things at once may batch or order their results by when they came. Its next prompt
then has nothing that the recording lacks: it has more or fewer of the results, or has them in another order.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from samerun_cassettes.matching.circumstances import TURN_FIELDS

REMEDY = (
    "The likely cause is timing: the agent had several calls open at once, and this request has only what the "
    "recording has, in another order or batch. Replay again, since the race may be inside the agent. "
    "If it differs every time, try --pace, which answers at the recorded speed."
)


def _texts(tree: Any) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree.strip()  # what joins two results depends on which is last
    elif isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _texts(item)


def _settings(body: dict[str, Any], growing: set[str]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name not in growing}


def is_regrouped(expected: Any, replayed: Any, later: Iterable[Any]) -> bool:
    """Of canonical bodies. `later` is those of the calls that are yet to be played."""
    if not (isinstance(expected, dict) and isinstance(replayed, dict)):
        return False
    turns = set(TURN_FIELDS)
    if _settings(expected, turns) != _settings(replayed, turns):
        return False
    were, are = list(_texts(expected)), list(_texts(replayed))
    if were == are:
        return False
    new = set(are) - set(were)
    for body in later:
        if not new:
            break
        new -= set(_texts(body))
    return not new
