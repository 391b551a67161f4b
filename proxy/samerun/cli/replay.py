import gc
from pathlib import Path
from typing import Any

import click

from samerun.cli import options, service


@click.command()
@click.argument("file", type=options.PATH)
@options.report
@options.allow_unused
@options.pace
@options.grace
@options.seal
@options.intercept
@options.workspace
@options.keep_workspace
@options.clock
@options.departures
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="Write the run as it was played, unless it diverged.",
)
@service.options
@options.identity
@options.config
@options.command
def replay(
    file: Path,
    report: Path | None,
    output: Path | None,
    identity: Path | None,
    config_file: Path | None,
    command: tuple[str, ...],
    **given: Any,
) -> None:
    """Run a command against a cassette, offline.

    Exits with the command's own code if the run matched, 99 if it diverged, and 98 if it passed but went live
    or was stubbed.

    \b
    Example:
      samerun replay incident.cassette --report why.html -- python agent.py {claim}
    """
    gc.disable()  # until the proxy is served: imports make no garbage, and looking for it takes a tenth of their time
    from samerun.commands import replay

    settings, config = service.settings_from(given), options.load_config(config_file)
    raise SystemExit(replay.run(file, command, config, settings, report=report, output=output, identity=identity))
