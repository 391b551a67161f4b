from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("source", metavar="IN", type=options.PATH)
@options.target
@options.identity
@options.config
def convert(source: Path, target: Path, identity: Path | None, config_file: Path | None) -> None:
    """Write a cassette, HAR or VCR file as .cassette, .yaml or .har.

    \b
    Example:
      samerun convert incident.cassette incident.yaml
    """
    from samerun.commands import convert

    convert.run(source, target, options.load_config(config_file), identity)
