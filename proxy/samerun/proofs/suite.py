"""`samerun test`: does the agent still do what each cassette recorded?"""

import time
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePath

from msgspec.structs import asdict

from samerun.proofs.findings import Entry, place_of
from samerun.proofs.runner import Plan, Runner, Trial, cassettes_in
from samerun.reports import files, terminal
from samerun.reports.result import divergence_lines
from samerun.reports.summary import Summary
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import names as stored

_LAST_LINES = 8


def shard_of(names: Sequence[str], index: int, count: int) -> list[str]:
    """Files are dealt out in turn. A store's runs go by a hash, since it may change between two shards' listings."""
    plain = [name for name in names if not stored.parse(name)]
    hashed = [name for name in names if stored.parse(name)]
    return plain[index - 1 :: count] + [
        name for name in hashed if zlib.crc32(PurePath(name).name.encode()) % count == index - 1
    ]


def values_of(trial: Trial) -> tuple[str, ...]:
    """The divergence in full; failing that, the end of what the agent printed."""
    found = trial.result.divergence
    lines = ["".join(text for text, _ in line) for line in divergence_lines(found)] if found else []
    if not found or found.kind == "unused":
        lines += [f"| {line}" for line in trial.output.splitlines()[-_LAST_LINES:]]
    return tuple(lines)


def _judged(trial: Trial, timeout: float) -> tuple[str, str]:
    result = trial.result
    if result.error:
        return "error", result.error
    if found := result.divergence:
        return "diverged", place_of(found) + f"; the agent exited {result.exit_code}" * (found.kind == "unused")
    if trial.timed_out:
        return (
            "timed-out",
            f"the agent was killed after {timeout:g} s, with {result.played} of {result.recorded} calls made",
        )
    if trial.ended_as_recorded:
        return "passed", ""
    if result.recorded_exit_code is None:
        return (
            "wrong-outcome",
            f"the agent exited {result.exit_code}, but {'passed' if result.exit_code else 'failed'} in the recording",
        )
    return "wrong-outcome", result.ending()


def run(
    places: Sequence[str],
    command: Sequence[str],
    config: Config,
    plan: Plan,
    *,
    shard: tuple[int, int],
    allow_unused: bool,
    show_values: bool,
    junit: Path | None,
    report: Path | None,
) -> int:
    names = shard_of(cassettes_in(places, config), *shard)
    files.check_writable(junit, report)
    runner = Runner(plan, config)

    async def test(name: str, cassette: Cassette) -> Entry:
        started = time.monotonic()
        trial = await runner.trial(cassette, command, allow_unused=allow_unused)
        verdict, note = _judged(trial, plan.timeout)
        return Entry(
            name,
            verdict,
            verdict == "passed",
            note,
            values_of(trial) * (verdict != "passed"),
            trial.result.warnings,
            trial.result.divergence,
            played=frozenset(trial.replay.matcher.played),
            seconds=time.monotonic() - started,
            fields={key: value for key, value in asdict(trial.result).items() if key != "verdict"},
        )

    summary = Summary("test", runner.each(names, test), runner.interrupted)
    if any(entry.values for entry in summary.entries) and not show_values:
        terminal.say("recorded values and the agent's output are left out; --show-values or --report gives them", "dim")
    summary.print(values=show_values)
    summary.write_junit(junit, values=show_values)
    summary.write_report(report, runner.read, config)
    return summary.status
