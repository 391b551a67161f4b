from pathlib import Path

import click

from samerun.cli import options
from samerun_cassettes.words import counted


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
    from samerun.reports import terminal
    from samerun_cassettes import config
    from samerun_cassettes.formats import files
    from samerun_cassettes.shape import shaped
    from samerun_cassettes.store import sources

    settings = config.load(config_file)
    cassette = sources.read(str(source), settings, identity)
    if cassette.run.tier == "full":
        options.spare(source, target, "OUT", "it is the same file as IN, whose content a shape cannot give back")
    terminal.warn(cassette.caveats)
    files.write(target, shaped(cassette, settings), settings)
    terminal.say(f"wrote the shape of {counted(len(cassette.calls), 'call')} to {target}")
