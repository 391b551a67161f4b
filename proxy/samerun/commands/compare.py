"""`samerun compare`: is it the fix that changed the outcome? The baseline is the control arm."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from samerun.commands.explaining import agent_run, error_of, report_of
from samerun.reports import command_lines, files
from samerun.reports.findings import position_of
from samerun.reports.report import AgentRun, CassetteReport, Comparison, FindingKey
from samerun.reports.result import WENT_LIVE
from samerun.reports.summary import Summary
from samerun.session.session import Program
from samerun.session.settings import Settings
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun.session.verdict import Verdict
from samerun_cassettes.config import Config
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette
from samerun_cassettes.words import counted

CAVEAT = "this is evidence about these recorded runs, not an evaluation of the agent"

_VERDICTS = {
    ("failed", "passed"): "fixed",
    ("failed", "failed"): "still-failing",
    ("passed", "passed"): "unchanged",
    ("passed", "failed"): "broke",
}
_MOST_LISTED = 20
_PROVE_NOTHING = ("not-reproduced", "needs-expect")
_NEEDS_EXPECT = (
    "the run is recorded as failed, but nothing in the service's answer says so; "
    "give --expect REGEX, which only a right answer's body matches"
)


def _was_reported_failed(replayed: Verdict) -> bool:
    """Whether a service's run is stored as failed, which may be for a report that came after a good-looking answer."""
    outcome = replayed.cassette.outcome
    return bool(replayed.result.answer and outcome and outcome.failed)


class Arms(NamedTuple):
    baseline: Sequence[str]
    candidate: Sequence[str]
    expect: re.Pattern[str] | None
    repeat: int

    def _passes(self, replayed: Verdict) -> str:
        is_expected = self.expect is None or replayed.says(self.expect)
        return "passed" if is_expected and not replayed.failed else "failed"

    def of_baseline(self, replayed: Verdict) -> str:
        if replayed.result.divergence or replayed.timed_out or not replayed.ended_as_recorded:
            return "not-reproduced"
        if _was_reported_failed(replayed) and self._passes(replayed) == "passed":
            return "not-reproduced" if self.expect else "needs-expect"
        return self._passes(replayed)

    def of_candidate(self, replayed: Verdict) -> str:
        found = replayed.result.divergence
        if found and found.kind != "unused":
            return "diverged"
        if replayed.timed_out:
            return "failed"
        return "stopped-early" if found and not (replayed.failed or self.expect) else self._passes(replayed)


def _counts(arm: str, outcomes: Counter[str]) -> str:
    total = sum(outcomes.values())
    return f"the {arm} " + " and ".join(f"{outcome} {count} of {total}" for outcome, count in outcomes.most_common())


def _not_reproduced(replayed: Verdict) -> str:
    result = replayed.result
    if result.exit_code is None and not replayed.timed_out:
        if not result.divergence:
            return "--expect matches the answer of the run that failed, so it cannot tell a fix; nothing is proved"
        left = f"the baseline left the recording at {position_of(result.divergence)}, so nothing is proved"
        return "; ".join(filter(None, [left, result.ending()]))
    how = "timed out" if replayed.timed_out else f"exited {result.exit_code}"
    where = f"left the recording at {position_of(result.divergence)}, and " if result.divergence else ""
    recorded = "" if result.recorded_exit_code is None else f" (recorded: {result.recorded_exit_code})"
    return f"the baseline {where}{how}{recorded}, so nothing is proved"


def _way_on(found: Divergence) -> tuple[str, ...]:
    """The options that get a replay past it. A note may hold no recorded value, and so no path."""
    way = next((one.options for one in found.commands if one.called in ("--live", "--stub", "--allow-port")), ())
    if not any("/" in word for word in way):
        return way
    if way[0] != "--stub" or "\n" in found.remedy:  # a wider --live could pay, and a rule has to be read
        return ()
    return "--stub", f"{way[1].partition('/')[0]}/*"


def _go_on(name: str, replayed: Verdict, candidate: Sequence[str]) -> str:
    found = replayed.result.divergence
    assert found
    what = f"the candidate asked something new at {position_of(found)}"
    if found.kind in ("blocked", "stand-in"):
        what = f"in the candidate, {found.summary}"
    if not (way := _way_on(found)):
        return f"{what}; --show-values gives the remedy"
    line = command_lines.line("replay", command_lines.as_argument(name), *way, agent=candidate)
    return f"{what}. Go on with:\n    {line}"


def _not_strict(replayed: Verdict) -> str:
    result = replayed.result
    parts = [f"sent {counted(result.live_calls, 'call')} live"] if result.live_calls else []
    parts += [f"had a stub answer {one.asked()}" for one in result.stubbed[:3]]
    return f"not a strict replay: the candidate {' and '.join(parts) or 'left the recording'}"


def _why_failed(replayed: Verdict) -> str:
    result = replayed.result
    if replayed.timed_out:
        return "it was killed at the time limit"
    if not replayed.failed:
        return f"its {'answer' if result.answer else 'output'} does not match --expect"
    return result.ending() if result.answer else f"it exited {result.exit_code}"


def _agents(arms: Arms, baselines: Sequence[Verdict], candidates: Sequence[Verdict]) -> tuple[AgentRun, ...]:
    """Of each arm, one run for each outcome that it had."""

    def run_of(replayed: Verdict, role: Literal["baseline", "candidate"]) -> AgentRun:
        return replace(agent_run(replayed, role), meets_expect=replayed.says(arms.expect) if arms.expect else None)

    before = {(arms.of_baseline(replayed), replayed.result.error): replayed for replayed in baselines}
    after = {(arms.of_candidate(replayed), replayed.result.error): replayed for replayed in candidates}
    return (
        *[run_of(replayed, "baseline") for replayed in before.values()],
        *[run_of(replayed, "candidate") for replayed in after.values()],
    )


def _entry(name: str, arms: Arms, baselines: Sequence[Verdict], candidates: Sequence[Verdict]) -> CassetteReport:
    agents = _agents(arms, baselines, candidates)
    for arm, replays in (("baseline", baselines), ("candidate", candidates)):
        for replayed in replays:
            if replayed.result.error:
                return CassetteReport(name, "error", False, f"in the {arm}, {error_of(replayed)}", agents=agents)
    before, after = Counter(map(arms.of_baseline, baselines)), Counter(map(arms.of_candidate, candidates))
    shown, first, second = (candidates or baselines)[0], next(iter(before)), next(iter(after), "")
    verdict, note = (
        _VERDICTS.get((first, second), second),
        f"{_counts('baseline', before)}; {_counts('candidate', after)}",
    )
    if len(before) > 1 or len(after) > 1:
        verdict = "flaky"
        shown = next((replayed for replayed in (*candidates, *baselines) if replayed.result.divergence), shown)
    elif first == "not-reproduced":
        verdict, note = first, _not_reproduced(shown)
    elif first == "needs-expect":
        verdict, note = first, _NEEDS_EXPECT
    elif second == "diverged":
        note = _go_on(name, shown, arms.candidate)
    elif second == "stopped-early":
        made = f"{shown.result.played} of {shown.result.recorded}"
        ended = "answered" if shown.result.answer else "exited 0"
        note = f"the candidate {ended} after {made} calls; give --expect REGEX to confirm that it did its job"
    elif second == "failed":
        note = f"{note}: {_why_failed(shown)}"
    found = shown.result.divergence if verdict in ("diverged", "not-reproduced", "flaky") else None
    is_strict = not any(replayed.result.live_calls or replayed.result.departures for replayed in candidates)
    if not is_strict:
        note = f"{note}\n    {_not_strict(shown)}"
    is_sealed = all(replayed.result.sealed for replayed in (*baselines, *candidates))
    expect = arms.expect.pattern if arms.expect else None
    return replace(
        report_of(name, shown),
        verdict=verdict,
        ok=verdict in ("fixed", "unchanged"),
        note=note,
        divergence=found,
        where=FindingKey(verdict, found.host, found.cause) if found else None,
        agents=agents,
        comparison=Comparison(dict(before), dict(after), expect, is_strict, is_sealed),
    )


def run(
    locations: Sequence[str], arms: Arms, config: Config, suite: SuiteOptions, *, show_values: bool, report: Path | None
) -> int:
    names = cassettes_in(locations, config)
    files.check_writable(report)
    runner = SuiteRunner(suite, config)

    async def repeated(cassette: Cassette, command: Sequence[str], settings: Settings) -> list[Verdict]:
        # Every repeat is waited for, failed or not, so that none is left running.
        replays = []
        for replayed in await asyncio.gather(
            *[runner.replay(cassette, Program(command), settings) for _ in range(arms.repeat)], return_exceptions=True
        ):
            if isinstance(replayed, BaseException):
                raise replayed
            replays.append(replayed)
        return replays

    async def compare(name: str, cassette: Cassette) -> CassetteReport:
        baselines, candidates = await repeated(cassette, arms.baseline, suite.settings._replace(live=(), stubs=())), []
        if any(
            not replayed.result.error and arms.of_baseline(replayed) not in _PROVE_NOTHING for replayed in baselines
        ):
            # A fix is meant to change the answer, so the candidate's is judged and not compared.
            shows_new_calls = bool(report and (suite.settings.live or suite.settings.stubs))
            settings = suite.settings._replace(compare_answers=False, revises=shows_new_calls)
            candidates = await repeated(cassette, arms.candidate, settings)
        return _entry(name, arms, baselines, candidates)

    summary = Summary("compare", runner.each(names, compare), runner.interrupted, CAVEAT, suite.settings.allowed_ports)
    summary.print(values=show_values, every_entry=len(names) <= _MOST_LISTED)
    summary.write_report(report, runner.read, config)
    is_strict = all(entry.comparison.strict for entry in summary.entries if entry.comparison)
    return summary.status or (0 if is_strict else WENT_LIVE)
