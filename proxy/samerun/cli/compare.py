import re
import shlex
from pathlib import Path
from typing import Any

import click

from samerun.cli import options, suites


def _words(ctx: click.Context, param: click.Parameter, value: str) -> list[str]:
    try:
        words = shlex.split(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    if not words:
        raise click.BadParameter("the command is empty")
    return words


def _pattern(ctx: click.Context, param: click.Parameter, value: str | None) -> re.Pattern[str] | None:
    try:
        pattern = None if value is None else re.compile(value, re.MULTILINE)
    except re.error as error:
        raise click.BadParameter(f"it is not a regular expression: {error}") from error
    if pattern and pattern.search(""):
        raise click.BadParameter("it matches an agent that prints nothing, so it would confirm nothing")
    return pattern


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--baseline", required=True, metavar="'COMMAND'", callback=_words, help="The agent without the fix.")
@click.option("--candidate", required=True, metavar="'COMMAND'", callback=_words, help="The agent with the fix.")
@click.option(
    "--expect", metavar="REGEX", callback=_pattern, help="A run passes only if its output, or its answer, matches."
)
@click.option("--repeat", type=click.IntRange(1, 1000), default=3, metavar="N", help="Runs of each.  [default: 3]")
@options.departures
@suites.show_values
@suites.shared
def compare(paths: tuple[str, ...], config_file: Path | None, **given: Any) -> None:
    """Prove a fix: run the agent without it and with it, on the same cassettes.

    Exits 0 only if every verdict is `fixed` or `unchanged`, and 98 if that took --live or --stub.

    \b
    Example:
      samerun compare incident.cassette --expect referred \\
        --baseline 'python old/agent.py {claim}' --candidate 'python agent.py {claim}'
    """
    from samerun.commands import compare

    suite, arms = suites.options_from(given), compare.Arms(*map(given.pop, compare.Arms._fields))
    raise SystemExit(compare.run(paths, arms, options.load_config(config_file), suite, **given))
