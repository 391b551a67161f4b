from pathlib import Path
from typing import Any

import click

from samerun.cli import options, suites


@click.command(cls=suites.PathsThenCommand)
@click.argument("paths", nargs=-1, required=True, metavar="PATH... [-- COMMAND...]")
@click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="'METHOD HOST/PATH'",
    callback=options.routes,
    help="Also send these (globs).",
)
@suites.shared
def drift(paths: tuple[str, ...], command: tuple[str, ...], config_file: Path | None, **given: Any) -> None:
    """Send recorded requests to the live services, and report what they say now.

    Only GET and HEAD are sent unless --allow names more. With a command, the agent gets the recorded answers and
    supplies the credentials. Exits 99 if a service has drifted or cannot be reached.

    \b
    Example:
      samerun drift incident.cassette --allow 'POST ocr.test/read'
    """
    from samerun.commands import drift

    suite = suites.options_from(given)
    if not command and (suite.settings.trigger or suite.settings.allowed_ports or suite.settings.before):
        raise click.UsageError("--trigger, --allow-port and --before need the agent's command, which follows --.")
    raise SystemExit(drift.run(paths, command, options.load_config(config_file), suite, **given))
