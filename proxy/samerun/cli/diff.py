from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("old", metavar="FILE", type=options.PATH)
@click.argument("new", metavar="FILE", type=options.PATH)
@options.identity
@options.config
def diff(old: Path, new: Path, identity: Path | None, config_file: Path | None) -> None:
    """Compare two runs, step by step. Exits 99 if they differ.

    \b
    Example:
      samerun diff incident.cassette fork.cassette
    """
    from samerun.commands import diff

    raise SystemExit(diff.run(old, new, options.load_config(config_file), identity))
