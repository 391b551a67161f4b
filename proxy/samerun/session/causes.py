"""Why an agent left recorded calls unmade, from what the session saw of it. It does no I/O.

`--allow-unused` is the remedy only for an agent that chose to stop. For any other it would hide the fault.
"""

import json
from collections.abc import Sequence

from msgspec.structs import replace

from samerun.reports import uncaptured
from samerun.reports.result import Result
from samerun_cassettes.matching import onward
from samerun_cassettes.matching.divergence import Divergence, Suggestion
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Call, Uncaptured
from samerun_cassettes.privacy import going_live
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.words import listed

DOCTOR = Suggestion("doctor")

_LONGEST_QUOTED = 2000
_LATEST = 3  # answers that may have made an agent crash


def _has_crashed(result: Result) -> bool:
    if result.answer:
        return result.answer.failed and not result.answer.as_recorded
    return result.exit_code not in (None, 0, result.recorded_exit_code)


def _gave_stand_in(matcher: Matcher) -> tuple[int, Call] | None:
    """The step that gave the agent a stand-in just before it ended. Many answers set a cookie, so that is no sign."""
    for step in sorted(matcher.played, reverse=True)[:_LATEST]:
        call = matcher.cassette.calls[step - 1]
        if call.response and PLACEHOLDER in call.response.body and going_live.gives_stand_in(call):
            return step, call
    return None


def _on_stand_in(found: Divergence, step: int, call: Call, host: str) -> Divergence:
    assert call.response
    body = call.response.body.decode(errors="replace") if len(call.response.body) <= _LONGEST_QUOTED else "..."
    answer = {"status": call.response.status, "body": body}
    remedy = (
        f"The agent failed soon after step {step}, whose answer has `{PLACEHOLDER.decode()}` in place of a credential. "
        "If it parses that value, put a made-up one of the right form into this rule, and add it to samerun.yaml:\n"
        f"hosts:\n  {json.dumps(onward.glob_of(call.request, host))}: {{skip: true, answer: {json.dumps(answer)}}}"
    )
    return replace(found, cause="stand-in", remedy=remedy, commands=())


def _of_unused(
    found: Divergence, result: Result, matcher: Matcher, noted: Sequence[Uncaptured], untrusted: Sequence[str]
) -> Divergence:
    if untrusted:
        remedy = f"A client refused samerun's certificate for {listed(untrusted)}. The doctor says what to set."
        return replace(found, cause="certificate", remedy=remedy, commands=(DOCTOR,))
    around = listed([*result.blocked, *[one.what for one in uncaptured.of_kind(noted, "bypass")]])
    if around:
        remedy = f"A client went round the proxy, to {around}. The doctor says how to bring it there."
        return replace(found, cause="bypass", remedy=remedy, commands=(DOCTOR,))
    # With no call made, it has not failed as the recording did, whatever its exit code.
    has_crashed = _has_crashed(result) or bool(result.exit_code and not matcher.played)
    if has_crashed and (source := _gave_stand_in(matcher)):
        return _on_stand_in(found, *source, matcher.keys[source[0] - 1].host)
    has_heard_nothing = not matcher.played and (has_crashed or found.cause != "cached")
    if has_heard_nothing and not result.seal:
        remedy = (
            "No request reached the proxy, and the replay was not sealed, so a client may have gone round it, live. "
            "Or else the agent ended before its first call. The doctor tells which."
        )
        return replace(found, cause="bypass", remedy=remedy, commands=(DOCTOR,))
    if has_crashed:
        remedy = "The agent failed before it made these calls, on something other than a request. Its output says why."
        return replace(found, cause="crash", remedy=remedy, commands=())
    if has_heard_nothing:
        remedy = "The agent ended before its first call, or left its calls to a daemon. The doctor tells which."
        return replace(found, remedy=remedy, commands=(DOCTOR,))
    return found


def with_cause(result: Result, matcher: Matcher, noted: Sequence[Uncaptured], untrusted: Sequence[str]) -> Result:
    found = result.divergence
    if found and found.kind == "unused":
        return replace(result, divergence=_of_unused(found, result, matcher, noted, untrusted))
    if result.verdict == "matched" and _has_crashed(result) and (source := _gave_stand_in(matcher)):
        note = (
            f"the answer at step {source[0]} has a stand-in for a credential, which the agent may have failed to parse"
        )
        return replace(result, warnings=(*result.warnings, note))
    return result
