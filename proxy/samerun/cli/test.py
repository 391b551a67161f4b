from pathlib import Path
from typing import Any

import click

from samerun.cli import options, suites


def _shard(ctx: click.Context, param: click.Parameter, value: str) -> tuple[int, int]:
    index, _, count = value.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter(f"write {value!r} as I/N, with I from 1 to N")
    return int(index), int(count)


@click.command(cls=suites.PathsThenCommand)
@click.argument("paths", nargs=-1, required=True, metavar="PATH... -- COMMAND...")
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Run only the Ith of N parts, from 1.")
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write JUnit XML.")
@click.option("--update", is_flag=True, help="Rewrite the cassettes that differ, and show what changed.")
@options.departures
@options.allow_unused
@suites.show_values
@suites.shared
def test(paths: tuple[str, ...], command: tuple[str, ...], config_file: Path | None, **given: Any) -> None:
    """Replay many cassettes, and check that the agent ends as recorded.

    A PATH is a cassette, a folder or a store. Exits 99 if any cassette fails.

    \b
    Example:
      samerun test cassettes/ --junit junit.xml -- python agent.py {claim}
    """
    suites.require(command)
    if (given["live"] or given["stubs"]) and not given["update"]:
        raise click.UsageError("--live and --stub need --update")
    from samerun.commands import test

    suite = suites.options_from(given)
    raise SystemExit(test.run(paths, command, options.load_config(config_file), suite, **given))
