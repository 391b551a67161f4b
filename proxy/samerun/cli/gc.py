from pathlib import Path

import click

from samerun.cli import options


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
    from samerun.commands import gc

    gc.run(store, spool, options.load_config(config_file))
