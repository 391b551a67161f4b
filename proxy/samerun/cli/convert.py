from pathlib import Path

import click

from samerun.cli import options
from samerun_cassettes.words import counted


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
    from samerun.reports import terminal
    from samerun_cassettes import config
    from samerun_cassettes.formats import files
    from samerun_cassettes.store import sources

    settings = config.load(config_file)
    cassette = sources.read(str(source), settings, identity)
    terminal.warn(cassette.caveats)
    files.write(target, cassette, settings)
    terminal.say(f"wrote {counted(len(cassette.calls), 'call')} to {target}")
