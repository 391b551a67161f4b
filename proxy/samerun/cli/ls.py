import re
from pathlib import Path
from typing import Any

import click

from samerun.cli import options


def _duration(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    from samerun_cassettes.config import seconds

    try:
        return None if value is None else seconds(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def _pattern(ctx: click.Context, param: click.Parameter, value: str | None) -> re.Pattern[str] | None:
    try:
        return None if value is None else re.compile(value)
    except (re.error, OverflowError, RecursionError) as error:
        raise click.BadParameter(f"it is not a regular expression: {error}") from error


@click.command()
@click.argument("store")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@click.option("--run", metavar="ID", help="Only this run.")
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=options.pairs, help="Only runs with this label."
)
@click.option("--grep", metavar="PATTERN", callback=_pattern, help="Only runs whose URLs or bodies match this regex.")
@click.option("--outcome", type=click.Choice(["failed", "passed", "unknown", "unfinished"]), help="Only such runs.")
@click.option("--tier", type=click.Choice(["full", "shape"]), help="Only the cassettes of this tier.")
@click.option("--since", metavar="AGE", callback=_duration, help="Only runs younger than this, such as 2h.")
@click.option("--before", metavar="AGE", callback=_duration, help="Only runs older than this.")
@options.identity
@options.config
def ls(store: str, as_json: bool, identity: Path | None, config_file: Path | None, **wanted: Any) -> None:
    """List the runs in a store, oldest first.

    A run is shown by its full cassette while that lives, and then by its shape.

    \b
    Example:
      samerun ls s3://runs/claims --outcome failed --since 2h
    """
    from samerun.commands import ls

    ls.run(store, ls.Filter(**wanted), options.load_config(config_file), identity, as_json=as_json)
