from pathlib import Path
from typing import Any

import click

from samerun.cli import options


def _headers(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    pairs = [value.partition(":") for value in values]
    if not all(name.strip() and colon for name, colon, _ in pairs):
        raise click.BadParameter("write it as 'NAME: VALUE'")
    return tuple((name.strip(), value.strip()) for name, _, value in pairs)


@click.command()
@click.argument("file", type=options.PATH)
@options.report
@options.allow_unused
@options.pace
@options.grace
@options.seal
@click.option("--live", multiple=True, metavar="HOST", help="Forward a miss on this host (a glob) to the real service.")
@click.option("--trigger", metavar="URL", help="The command is a service at this URL: send it the ingress request.")
@click.option(
    "--trigger-header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    callback=_headers,
    help="Set a header of that request, such as a credential.",
)
@options.identity
@options.config
@options.command
def replay(
    file: Path,
    report: Path | None,
    trigger: str | None,
    headers: tuple[tuple[str, str], ...],
    identity: Path | None,
    config_file: Path | None,
    command: tuple[str, ...],
    **settings: Any,
) -> None:
    """Run a command against a cassette, offline.

    Exits with the command's own code if the run matched, 99 if it diverged, and 98 if it passed but went live.

    \b
    Example:
      samerun replay incident.cassette --report why.html -- python agent.py {claim}
    """
    if headers and not trigger:
        raise click.UsageError("--trigger-header needs --trigger")

    from samerun.runs import replay
    from samerun_cassettes import config

    rules, asking = config.load(config_file), None if trigger is None else (trigger, headers)
    raise SystemExit(replay.from_file(file, command, rules, replay.Settings(**settings), report, identity, asking))
