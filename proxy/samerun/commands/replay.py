"""`samerun replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from samerun.reports import files as reports
from samerun.reports import terminal
from samerun.session.session import Program, Session
from samerun.session.settings import Settings as Settings
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import names, sources

if TYPE_CHECKING:
    from samerun.reports.result import Result


def page_of(name: str, result: "Result", cassette: Cassette, played: frozenset[int], config: Config) -> bytes:
    from samerun.reports import page

    section = page.Section(
        name=name,
        verdict=result.verdict,
        ok=result.verdict == "matched",
        notes=[note for note in result.warnings if note not in cassette.caveats],
        cassette=cassette,
        divergence=result.divergence,
        played=played,
    )
    return page.render(f"Replay of {name}", [result.error or result.line()], [section], config)


def _check_output(file: Path, output: Path) -> None:
    source, target = file.resolve(), output.resolve()
    is_in_its_store = names.parse(str(source)) and target.is_relative_to(source.parent.parent)
    if is_in_its_store or names.parse(str(target)):
        raise SamerunError(f"cannot write {output}: it lies in a store, which a replay never changes")
    if target.is_dir() or not target.parent.is_dir():
        raise SamerunError(f"cannot write {output}: give the name of a file in a folder that exists")


def from_file(
    file: Path,
    command: Sequence[str],
    config: Config,
    settings: Settings,
    *,
    report: Path | None,
    output: Path | None,
    identity: Path | None,
) -> int:
    cassette = sources.read(str(file), config, identity)
    reports.check_writable(report)
    if output:
        _check_output(file, output)
    settings = settings._replace(keep_played=output is not None)
    verdict = Session(cassette, Program(command), config, settings).in_foreground()

    from samerun.reports.result import print_result
    from samerun_cassettes.words import counted

    result = verdict.result
    print_result(result)
    reports.write_report(report, result, lambda: page_of(file.name, result, cassette, verdict.played, config))
    if output and verdict.as_played:
        files.write(output, verdict.as_played, config)
        terminal.say(
            f"wrote the run as it was played, with {counted(len(verdict.as_played.calls), 'call')}, to {output}"
        )
    elif output:
        terminal.say(f"the run did not match, so {output} is not written", "red")
    return result.status
