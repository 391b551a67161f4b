"""`samerun fork`: what if, at this step, something had been different?"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from samerun.agent.command import with_labels
from samerun.commands import record
from samerun.commands.outputs import refuse_same_file
from samerun.commands.telling import Teller
from samerun.reports import terminal, uncaptured
from samerun.session import clock, reach
from samerun.session.session import Program, Session
from samerun.session.settings import Forking, Settings
from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch, Setting
from samerun_cassettes.model import Parent
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted


class ForkPoint(NamedTuple):
    step: int
    response: list[Setting]
    request: list[Setting]


def run(
    file: Path,
    change: ForkPoint,
    target: Path,
    command: Sequence[str],
    config: Config,
    settings: Settings,
    identity: Path | None,
) -> int:
    refuse_same_file(file, target, "-o", "it is the cassette that is being forked, which would be lost")
    branch = Branch(sources.read(str(file), config, identity), change.step, change.response, change.request)
    parent, settings = branch.parent.run, settings._replace(compare_answers=False)
    new = new_run(parent.labels, parent=Parent(parent.id or file.name, branch.step), workspace=parent.workspace)
    new = clock.forked(new, branch.trunk, settings)
    new = replace(new, process=replace(new.process, commands=reach.commands_of(config, parent.process)))
    recording = Recording(target, new, config)
    teller = Teller()
    try:
        session = Session(branch.trunk, Program(command), config, settings, forking=Forking(branch, recording))
        verdict = session.in_foreground(teller.diverged)
    except BaseException:
        recording.discard()
        raise

    result = verdict.result
    if result.divergence or result.error:
        recording.discard()
        if (found := result.divergence) and any(one.called == "--allow-unused" for one in found.commands):
            result = replace(result, divergence=replace(found, remedy="Fork at an earlier step.", commands=()))
        teller.ended(result)
        terminal.say(f"the run did not reach the fork, so {target} is not written", "red")
        return result.status
    terminal.warn(result.warnings)  # which name any MCP server
    terminal.warn(uncaptured.of_recording([one for one in verdict.outcome.uncaptured if one.kind != "mcp"]))
    counts = f"replayed {counted(result.played, 'call')}, and sent {result.live_calls} live"
    terminal.say("; ".join(filter(None, [f"forked at step {branch.step}: {counts}", result.reach()])))
    record.finish(
        recording,
        target,
        verdict.outcome,
        with_labels(command, parent.labels),
        result.ending() if result.answer else "",
    )
    if result.exit_code is None:
        return 1 if verdict.failed else 0
    return result.exit_code
