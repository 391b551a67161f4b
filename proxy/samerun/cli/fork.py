from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from samerun.cli import options, service

if TYPE_CHECKING:
    from samerun_cassettes.forking import Setting


def _settings(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> "list[Setting]":
    from samerun_cassettes.forking import Setting

    try:
        return [Setting.parse(value) for value in values]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@click.argument("file", type=options.PATH)
@click.option(
    "--at", "step", required=True, type=click.IntRange(1), metavar="STEP", help="Where to leave the recording."
)
@click.option("--response", multiple=True, metavar="PATH=JSON", callback=_settings, help="Change that step's answer.")
@click.option(
    "--request",
    multiple=True,
    metavar="PATH=JSON",
    callback=_settings,
    help="Change each live request that has PATH.",
)
@click.option("-o", "--output", required=True, type=options.PATH, metavar="FILE", help="The new cassette.")
@options.grace
@options.seal
@options.intercept
@options.workspace
@options.keep_workspace
@options.clock
@service.options
@options.identity
@options.config
@options.command
def fork(
    file: Path,
    step: int,
    response: "list[Setting]",
    request: "list[Setting]",
    output: Path,
    identity: Path | None,
    config_file: Path | None,
    command: tuple[str, ...],
    **given: Any,
) -> None:
    """Replay up to a step, change something there, and go on live.

    Every call after the fork reaches its real service, with its side effects.

    \b
    Example:
      samerun fork incident.cassette --at 4 --response '$.area=2050' -o fork.cassette -- python agent.py {claim}
    """
    from samerun.commands import fork

    settings, config = service.settings_from(given), options.load_config(config_file)
    raise SystemExit(
        fork.run(file, fork.ForkPoint(step, response, request), output, command, config, settings, identity)
    )
