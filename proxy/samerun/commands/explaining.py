"""Makes a report of what a session found."""

from typing import Literal

from msgspec.structs import replace

from samerun.reports.findings import position_of
from samerun.reports.report import AgentRun, CassetteReport, NewCall
from samerun.session.output import quoted_end
from samerun.session.verdict import Verdict
from samerun_cassettes import revision, words
from samerun_cassettes.model import Call, Request, Response
from samerun_cassettes.privacy import tiers

_LAST_LINES = 40
_LAST_CHARACTERS = 32_000
_WIDEST = 2_000


def _without_credentials(replayed: Verdict, text: str) -> str:
    carrier = Call(Request("POST", "http://agent/", body=text.encode(errors="replace")))
    return replayed.replay.matcher.without_credentials(carrier).request.body.decode(errors="replace")


def agent_run(replayed: Verdict, role: Literal["agent", "baseline", "candidate"] = "agent") -> AgentRun:
    lines = _without_credentials(replayed, replayed.output[-_LAST_CHARACTERS:]).splitlines()[-_LAST_LINES:]
    answer = ""
    if response := replayed.turns[-1].response if replayed.turns else None:
        body = _without_credentials(replayed, response.body.decode(errors="replace"))
        answer = words.clip(f"{response.status} {body}", _WIDEST)
    return AgentRun(
        role,
        tuple(_without_credentials(replayed, word) for word in replayed.command),
        replayed.result.exit_code,
        replayed.result.account() + ("; it was killed at the time limit" if replayed.timed_out else ""),
        tuple(words.clip(line, _WIDEST) for line in lines),
        answer,
    )


def report_of(name: str, replayed: Verdict) -> CassetteReport:
    """With the replay's own verdict. A new call to a host whose tier is restricted is named, and not quoted."""
    matcher, recorded = replayed.replay.matcher, len(replayed.cassette.calls)
    order, new_calls, added = [], [], 0
    for made, step in zip(replayed.made, revision.steps_taken(replayed.cassette, replayed.made), strict=True):
        if made.call and made.departure:
            added += step is None
            step, call = step or recorded + added, matcher.without_credentials(made.call)
            if tiers.is_restricted(tiers.of_host(matcher.config.rules(call.request))):
                answer = call.response and Response(call.response.status)
                call = Call(Request(call.request.method, made.departure.url), answer, call.end)
            new_calls.append(NewCall(step, made.departure, call))
        if step:
            order.append(step)
    report = CassetteReport.of_replay(name, replayed.result, replayed.played)
    return replace(report, new_calls=tuple(new_calls), order=tuple(dict.fromkeys(order))) if new_calls else report


def error_of(replayed: Verdict) -> str:
    """Why the replay stopped. An agent that was given no answer has no recorded value to print, so it is quoted."""
    error = replayed.result.error or ""
    if replayed.played and replayed.output:
        return f"{error}; --show-values gives the end of its output"
    return "\n    ".join([error, *quoted_end("\n".join(agent_run(replayed).output))])


def _judged(replayed: Verdict, timeout: float) -> tuple[str, str]:
    result = replayed.result
    if result.error:
        return "error", error_of(replayed)
    if found := result.divergence:
        if result.answer:
            return "diverged", f"{position_of(found)}; {result.ending()}"
        if found.kind == "unused":
            return "diverged", f"{position_of(found)}; the agent exited {result.exit_code}"
        return "diverged", position_of(found)
    if replayed.timed_out:
        return (
            "timed-out",
            f"the agent was killed after {timeout:g} s, with {result.played} of {result.recorded} calls made",
        )
    if replayed.ended_as_recorded:
        return "passed", ""
    if result.recorded_exit_code is None:
        return (
            "wrong-outcome",
            f"the agent exited {result.exit_code}, but {'passed' if result.exit_code else 'failed'} in the recording",
        )
    return "wrong-outcome", result.ending()


def entry_of(name: str, replayed: Verdict, timeout: float) -> CassetteReport:
    """Whether the agent did as recorded, as `test` asks."""
    verdict, note = _judged(replayed, timeout)
    agents = () if verdict == "passed" else (agent_run(replayed),)
    return replace(report_of(name, replayed), verdict=verdict, ok=verdict == "passed", note=note, agents=agents)
