from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.PATH)
@options.identity
@options.config
def lint(files: tuple[Path, ...], identity: Path | None, config_file: Path | None) -> None:
    """Find credentials, and values that will break a replay.

    Given two recordings of one input, prints the rules that make them match. Exits 99 on a finding.

    \b
    Example:
      samerun lint one.cassette two.cassette
    """
    from samerun.commands import lint

    raise SystemExit(lint.run(files, options.load_config(config_file), identity))
