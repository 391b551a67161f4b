"""`samerun compare`: is it the fix that changed the outcome? The baseline is the control arm."""

import asyncio
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from samerun.proofs.findings import Entry, Where, place_of
from samerun.proofs.runner import Plan, Runner, Trial, cassettes_in
from samerun.proofs.suite import values_of
from samerun.reports import files
from samerun.reports.summary import Summary
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.model import Cassette

CAVEAT = "this is evidence about these recorded runs, not an evaluation of the agent"

_VERDICTS = {
    ("failed", "passed"): "fixed",
    ("failed", "failed"): "still-failing",
    ("passed", "passed"): "unchanged",
    ("passed", "failed"): "broke",
}
_MOST_LISTED = 20


class Arms(NamedTuple):
    baseline: Sequence[str]
    candidate: Sequence[str]
    expect: re.Pattern[str] | None
    repeat: int

    def _passes(self, trial: Trial) -> str:
        is_expected = self.expect is None or self.expect.search(trial.output)
        return "passed" if trial.result.exit_code == 0 and is_expected else "failed"

    def of_baseline(self, trial: Trial) -> str:
        if trial.result.divergence or trial.timed_out or not trial.ended_as_recorded:
            return "not-reproduced"
        return self._passes(trial)

    def of_candidate(self, trial: Trial) -> str:
        found = trial.result.divergence
        if found and found.kind != "unused":
            return "diverged"
        return "stopped-early" if found and trial.result.exit_code == 0 and not self.expect else self._passes(trial)


def _counts(arm: str, outcomes: Counter[str]) -> str:
    total = sum(outcomes.values())
    return f"the {arm} " + " and ".join(f"{outcome} {count} of {total}" for outcome, count in outcomes.most_common())


def _not_reproduced(trial: Trial) -> str:
    result = trial.result
    how = "timed out" if trial.timed_out else f"exited {result.exit_code}"
    where = f"left the recording at {place_of(result.divergence)}, and " if result.divergence else ""
    recorded = f" (recorded: {result.recorded_exit_code})" * (result.recorded_exit_code is not None)
    return f"the baseline {where}{how}{recorded}, so nothing is proved"


def _go_on(name: str, trial: Trial, candidate: Sequence[str]) -> str:
    found = trial.result.divergence
    assert found
    live = shlex.join(["samerun", "replay", name, "--live", found.host, "--", *candidate])
    fork = shlex.join(["samerun", "fork", name, "--at", str(found.step), "-o", "fork.cassette", "--", *candidate])
    return f"the candidate asked something new at {place_of(found)}. Go on with one of:\n    {live}\n    {fork}"


def _entry(name: str, arms: Arms, baselines: Sequence[Trial], candidates: Sequence[Trial]) -> Entry:
    before, after = Counter(map(arms.of_baseline, baselines)), Counter(map(arms.of_candidate, candidates))
    shown, first, second = (candidates or baselines)[0], next(iter(before)), next(iter(after), "")
    verdict, note = (
        _VERDICTS.get((first, second), second),
        f"{_counts('baseline', before)}; {_counts('candidate', after)}",
    )
    if len(before) > 1 or len(after) > 1:
        verdict = "flaky"
    elif first == "not-reproduced":
        verdict, note = first, _not_reproduced(shown)
    elif second == "diverged":
        note = _go_on(name, shown, arms.candidate)
    elif second == "stopped-early":
        made = f"{shown.result.played} of {shown.result.recorded}"
        note = f"the candidate exited 0 after {made} calls; give --expect REGEX to confirm that it did its job"
    found = shown.result.divergence if verdict in ("diverged", "not-reproduced") else None
    return Entry(
        name,
        verdict,
        verdict in ("fixed", "unchanged"),
        note,
        values_of(shown),
        shown.result.warnings,
        found,
        Where(verdict, found.host, found.cause) if found else None,
        played=frozenset(shown.replay.matcher.played),
        fields={
            "baseline": dict(before),
            "candidate": dict(after),
            "tier": shown.result.tier,
            "sealed": all(trial.result.sealed for trial in (*baselines, *candidates)),
        },
    )


def run(
    places: Sequence[str], arms: Arms, config: Config, plan: Plan, *, show_values: bool, report: Path | None
) -> int:
    names = cassettes_in(places, config)
    files.check_writable(report)
    runner = Runner(plan, config)

    async def repeated(cassette: Cassette, command: Sequence[str]) -> list[Trial]:
        # Every repeat is waited for, failed or not, so that none is left running.
        trials = []
        for trial in await asyncio.gather(
            *[runner.trial(cassette, command) for _ in range(arms.repeat)], return_exceptions=True
        ):
            if isinstance(trial, BaseException):
                raise trial
            if trial.result.error:
                raise CassetteError(trial.result.error)
            trials.append(trial)
        return trials

    async def compare(name: str, cassette: Cassette) -> Entry:
        baselines = await repeated(cassette, arms.baseline)
        reproduces = any(arms.of_baseline(trial) != "not-reproduced" for trial in baselines)
        return _entry(name, arms, baselines, await repeated(cassette, arms.candidate) if reproduces else [])

    summary = Summary("compare", runner.each(names, compare), runner.interrupted, CAVEAT)
    summary.print(values=show_values, every_entry=len(names) <= _MOST_LISTED)
    summary.write_report(report, runner.read, config)
    return summary.status
