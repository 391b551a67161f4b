"""`samerun test`: does the agent still do what each cassette recorded?"""

import time
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePath

from msgspec.structs import replace

from samerun.commands.explaining import entry_of
from samerun.reports import files, terminal
from samerun.reports.report import CassetteReport
from samerun.reports.report_text import details_of
from samerun.reports.summary import Summary
from samerun.session.session import Program
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import names as stored


def shard_of(names: Sequence[str], index: int, count: int) -> list[str]:
    """Files are dealt out in turn. A store's runs go by a hash, since it may change between two shards' listings."""
    plain = [name for name in names if not stored.parse(name)]
    hashed = [name for name in names if stored.parse(name)]
    return plain[index - 1 :: count] + [
        name for name in hashed if zlib.crc32(PurePath(name).name.encode()) % count == index - 1
    ]


def run(
    locations: Sequence[str],
    command: Sequence[str],
    config: Config,
    suite: SuiteOptions,
    *,
    shard: tuple[int, int],
    update: bool,
    show_values: bool,
    junit: Path | None,
    report: Path | None,
) -> int:
    names = shard_of(cassettes_in(locations, config), *shard)
    files.check_writable(junit, report)
    strict = suite._replace(settings=suite.settings._replace(live=(), stubs=()))
    runner = SuiteRunner(strict, config)

    async def test(name: str, cassette: Cassette) -> CassetteReport:
        started = time.monotonic()
        replayed = await runner.replay(cassette, Program(command), strict.settings)
        return replace(entry_of(name, replayed, suite.timeout), seconds=time.monotonic() - started)

    summary = Summary("test", runner.each(names, test), runner.interrupted, allowed_ports=suite.settings.allowed_ports)
    if update and not summary.interrupted:
        from samerun.commands import test_update

        summary = test_update.run(summary, command, config, suite)
    if any(not entry.ok and details_of(entry) for entry in summary.entries) and not show_values:
        terminal.say("recorded values and the agent's output are left out; --show-values or --report gives them", "dim")
    if not update and any(entry.verdict in ("diverged", "wrong-outcome") for entry in summary.entries):
        terminal.say("if the change is meant, --update renews the cassettes, with --live for the model's host", "dim")
    summary.print(values=show_values)
    summary.write_junit(junit, values=show_values)
    summary.write_report(report, runner.read, config)
    return summary.status
