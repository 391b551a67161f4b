from pathlib import Path

import click

from samerun.cli import options


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the whole run as JSON.")
@options.config
def show(file: Path, as_json: bool, config_file: Path | None) -> None:
    """Show what a run did.

    \b
    Example:
      samerun show incident.cassette
    """
    from samerun.reports import listing, terminal
    from samerun_cassettes import config
    from samerun_cassettes.formats import files
    from samerun_cassettes.matching.keys import keys_of

    settings = config.load(config_file)
    cassette = files.read(file, settings)
    terminal.warn(cassette.caveats)
    if as_json:
        listing.print_json(cassette, settings)
        return
    for key, call in zip(keys_of(cassette, settings), cassette.calls, strict=True):
        ending = call.response.status if call.response else call.end
        terminal.show(f"{key.step:>3}  {call.request.method} {call.request.url}  {ending}")
