from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("source", metavar="IN", type=options.PATH)
@options.target
@options.identity
@options.config
def shape(source: Path, target: Path, identity: Path | None, config_file: Path | None) -> None:
    """Write a run's structure without its content.

    Field names, types, statuses and protocol values stay. Everything else becomes filler.

    \b
    Example:
      samerun shape incident.cassette incident.shape.cassette
    """
    from samerun.commands import shape

    shape.run(source, target, options.load_config(config_file), identity)
