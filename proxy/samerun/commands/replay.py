"""`samerun replay`: reads the cassette, runs one `Session` on it, and reports its verdict."""

from collections.abc import Sequence
from pathlib import Path

from samerun.commands.outputs import refuse_same_file
from samerun.commands.telling import Teller
from samerun.reports import files as reports
from samerun.reports import terminal
from samerun.session.session import Program, Session
from samerun.session.settings import Settings
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.store import names, sources
from samerun_cassettes.words import counted


def run(
    file: Path,
    command: Sequence[str],
    config: Config,
    settings: Settings,
    *,
    report: Path | None,
    output: Path | None,
    identity: Path | None,
) -> int:
    if output:
        refuse_same_file(file, output, "-o", "it is the cassette that is being replayed, which would be lost")
    cassette = sources.read(str(file), config, identity)
    reports.check_writable(report)
    if output:
        _check_output(file, output)
    may_leave = bool(settings.live or settings.stubs)
    revises = bool(output and may_leave)
    if revises and cassette.run.tier == "shape":
        raise SamerunError("a shape holds filler, so -o cannot make a cassette of it with --live or --stub")
    settings = settings._replace(keep_played=output is not None, revises=revises or bool(report and may_leave))
    if cassette.outcome and cassette.outcome.ingress and not settings.trigger:
        terminal.say(
            "this run began with a request to a service; to have that sent, add --trigger with the service's URL"
        )
    teller = Teller()
    verdict = Session(cassette, Program(command), config, settings).in_foreground(teller.diverged)
    result = verdict.result
    teller.ended(result)
    if report:
        from samerun.commands.explaining import report_of
        from samerun.reports import replay_file

        replay_file.write(report, report_of(str(file), verdict), cassette, config)
    played, why_not = verdict.as_played, "the run did not match"
    if revises and result.verdict in ("went-live", "stubbed") and not (why_not := verdict.why_not_revised()):
        played = verdict.revised()
    if output and played:
        files.write(output, played, config)
        terminal.say(f"wrote the run as it was played, with {counted(len(played.calls), 'call')}, to {output}")
    elif output:
        terminal.say(f"{why_not}, so {output} is not written", "red")
    return result.status


def _check_output(file: Path, output: Path) -> None:
    source, target = file.resolve(), output.resolve()
    is_in_its_store = names.parse(str(source)) and target.is_relative_to(source.parent.parent)
    if is_in_its_store or names.parse(str(target)):
        raise SamerunError(f"cannot write {output}: it lies in a store, which a replay never changes")
    if target.is_dir() or not target.parent.is_dir():
        raise SamerunError(f"cannot write {output}: give the name of a file in a folder that exists")
