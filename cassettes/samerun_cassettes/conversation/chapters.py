"""A run's steps by whose they are: each earlier turn, the run itself, and the calls that it shares with others."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from samerun_cassettes.conversation.steps import Step
from samerun_cassettes.model import Call, Outcome


class Chapter(NamedTuple):
    kind: Literal["earlier", "own", "process", "overlap", "unplayed"]
    title: str  # empty for a run that has no other turn
    ingress: Call | None  # the request that started it
    steps: list[Step]


def chapters_of(outcome: Outcome | None, steps: Iterable[tuple[Step, Call]]) -> list[Chapter]:
    """Those that hold anything."""
    outcome = outcome or Outcome()
    earlier = {
        turn: Chapter("earlier", f"earlier turn {turn}", ingress, []) for turn, ingress in enumerate(outcome.earlier, 1)
    }
    own = Chapter("own", "this turn" if earlier else "", outcome.ingress, [])
    shared = {
        "process": Chapter("process", "shared by its process", None, []),
        "overlap": Chapter("overlap", "with no run id: this run's and others'", None, []),
    }
    for step, call in steps:
        (shared.get(call.shared) or earlier.get(call.turn) or own).steps.append(step)
    return [one for one in (*earlier.values(), own, *shared.values()) if one.ingress or one.steps]
