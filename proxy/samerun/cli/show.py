from pathlib import Path

import click

from samerun.cli import options
from samerun_cassettes.words import counted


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

    from samerun.reports import terminal
    from samerun_cassettes import config
    from samerun_cassettes.store import sources

    settings = config.load(config_file)
    cassette = sources.read(str(file), settings, identity)
    terminal.warn(cassette.caveats)
    if as_json:
        from samerun.reports import run_json

        run_json.print_json(cassette, settings)
    elif html is not None:
        from samerun.reports.files import write
        from samerun.reports.page import Section, render

        if html.exists() and file.exists() and html.samefile(file):
            raise click.BadParameter("the page would replace the cassette; give another name", param_hint="--html")
        write(html, render(file.name, [], [Section(file.name, cassette=cassette)], settings))
        terminal.say(f"wrote {html}")
    else:
        from samerun.reports import run_text

        if step is None:
            run_text.print_run(cassette, settings)
        elif step in run_text.steps_in(cassette):
            run_text.print_step(cassette, settings, step)
        else:
            calls = counted(len(cassette.calls), "call")
            raise click.BadParameter(f"{file.name!r} has {calls}, so there is no step {step}", param_hint="--step")
