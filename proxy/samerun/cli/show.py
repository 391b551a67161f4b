from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--step", type=int, metavar="N", help="Print one call in full.")
@click.option("--html", type=options.PATH, metavar="FILE", help="Write a page that needs no network or server.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole run as JSON.")
@options.identity
@options.config
def show(
    file: Path, step: int | None, html: Path | None, as_json: bool, identity: Path | None, config_file: Path | None
) -> None:
    """Show what a run did, with its model calls as a conversation.

    \b
    Examples:
      samerun show incident.cassette
      samerun show incident.cassette --step 4
      samerun show incident.cassette --html incident.html
    """
    if [step is not None, html is not None, as_json].count(True) > 1:
        raise click.UsageError("give only one of --step, --html and --json")
    from samerun.commands import show

    show.run(file, options.load_config(config_file), identity, step=step, html=html, as_json=as_json)
