"""`samerun show`. Each of the three views is imported only if it is asked for."""

from pathlib import Path

import click

from samerun.commands.outputs import refuse_same_file
from samerun.reports import files, terminal, uncaptured
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


def run(
    file: Path, config: Config, identity: Path | None, *, step: int | None, html: Path | None, as_json: bool
) -> None:
    cassette = sources.read(str(file), config, identity)
    terminal.warn(cassette.caveats)
    terminal.warn(uncaptured.of_recording(cassette.outcome.uncaptured if cassette.outcome else ()))
    if as_json:
        from samerun.reports import run_json

        run_json.print_json(cassette, config)
    elif html is not None:
        refuse_same_file(file, html, "--html", "the page would replace the cassette; give another name")
        _write_page(file.name, cassette, config, html)
    else:
        _print_text(file.name, cassette, config, step)


def _write_page(name: str, cassette: Cassette, config: Config, target: Path) -> None:
    from samerun.reports import page
    from samerun.reports.report import CassetteReport

    section = page.Section(CassetteReport(name, verdict="", ok=True), cassette)
    files.write(target, page.render(name, [], [section], config))
    terminal.say(f"wrote {target}")


def _print_text(name: str, cassette: Cassette, config: Config, step: int | None) -> None:
    from samerun.reports import run_text

    if step is None:
        run_text.print_run(cassette, config)
    elif step in run_text.steps_in(cassette):
        run_text.print_step(cassette, config, step)
    else:
        calls = counted(len(cassette.calls), "call")
        raise click.BadParameter(f"{name!r} has {calls}, so there is no step {step}", param_hint="--step")
