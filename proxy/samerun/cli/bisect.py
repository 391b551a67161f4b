from pathlib import Path
from typing import Any

import click

from samerun.cli import options, suites


@click.command(cls=suites.PathsThenCommand)
@click.argument("paths", nargs=-1, required=True, metavar="PATH... -- COMMAND...")
@click.option("--good", required=True, metavar="REV", help="A commit at which the cassettes replay.")
@click.option("--bad", metavar="REV", help="A later one at which they do not.  [default: HEAD]")
@click.option("--setup", metavar="COMMAND", help="Run this in a shell in each commit, outside the seal.")
@options.allow_unused
@suites.shared
def bisect(paths: tuple[str, ...], command: tuple[str, ...], config_file: Path | None, **given: Any) -> None:
    """Find the first commit at which a cassette stops replaying.

    It works in a clone of its own. Exits 0 when it has found the commit.

    \b
    Example:
      samerun bisect incident.cassette --good v1.4 -- python agent.py {claim}
    """
    suites.require(command)
    from samerun.commands import bisect

    suite = suites.options_from(given)
    raise SystemExit(bisect.run(paths, command, options.load_config(config_file), suite, **given))
