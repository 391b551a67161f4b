"""A run as one replay played it: only the calls that it used, with the overlap calls among them made its own."""

from collections.abc import Mapping

from msgspec.structs import replace

from samerun_cassettes.call_list import CallList
from samerun_cassettes.model import Call, Cassette, Request

_CHOSEN = "a replay chose its calls among those of several runs, where equal requests had different answers"


def _turn_of(call: Call, earlier: tuple[Call, ...]) -> int:
    ends = [(turn.at or 0.0) + turn.took for turn in earlier]
    return next((number for number, end in enumerate(ends, 1) if (call.at or 0.0) <= end), 0)


def as_played(cassette: Cassette, asked: Mapping[int, Request | None], *, has_chosen: bool) -> Cassette:
    """`asked` has the played steps in the order of their requests, and the request itself for a shared call.

    That request replaces the recorded one, whose headers may be another session's.
    """
    outcome = cassette.outcome
    has_overlap = any(call.shared == "overlap" for call in cassette.calls)
    own, of_process, latest = CallList(), [], 0.0
    for step in asked if has_overlap else sorted(asked):
        call = cassette.calls[step - 1]
        call = replace(call, request=asked[step] or call.request)
        if call.shared == "process":
            of_process.append(call)
            continue
        if call.shared:
            call = replace(call, shared="", turn=_turn_of(call, outcome.earlier if outcome else ()))
        if has_overlap:  # of several equal calls another session's may have been played, with its time
            latest = max(latest, call.at or 0.0)
            call = replace(call, at=latest)
        own.append(call)
    for call in of_process:
        own.append(call)
    if outcome:
        outcome = replace(outcome, missing_shared=0, packs=())
        if has_overlap:
            outcome = replace(outcome, inexact=_CHOSEN if has_chosen else "")
    return Cassette(cassette.run, own, outcome)
