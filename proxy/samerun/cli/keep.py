from pathlib import Path

import click

from samerun.cli import options
from samerun.reports import terminal


@click.command()
@click.argument("run")
@click.option(
    "--proxy", required=True, metavar="URL", help="The recording proxy. Its token is read from SAMERUN_TOKEN."
)
@options.config
def keep(run: str, proxy: str, config_file: Path | None) -> None:
    """Keep a run that is in flight, or that ended within the hold time.

    \b
    Example:
      samerun keep ticket-4711 --proxy http://127.0.0.1:8080
    """
    from samerun.commands import keep

    options.load_config(config_file)  # so that a bad one is an error here too
    terminal.say(keep.run(proxy, run))
