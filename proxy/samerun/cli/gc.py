from pathlib import Path

import click

from samerun.cli import options
from samerun_cassettes.words import counted


@click.command()
@click.argument("store")
@options.spool
@options.config
def gc(store: str, spool: Path | None, config_file: Path | None) -> None:
    """Delete what has expired from a store, and from what its recorders left in the spool.

    \b
    Example:
      samerun gc s3://runs/claims
    """
    from samerun.reports import terminal
    from samerun.spool import directory as spools
    from samerun_cassettes import config
    from samerun_cassettes.store.opening import store_at

    settings, opened = config.load(config_file), store_at(store)
    if spooled := spools.collect(spools.home_of(opened, spool), settings):
        terminal.say(f"deleted {counted(spooled, 'file')} from the spool")
    tiers = [entry.tier for entry in opened.collect(settings)]
    terminal.say(f"deleted {tiers.count('full')} full and {tiers.count('shape')} shape cassettes from {store}")
