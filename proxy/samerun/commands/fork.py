"""`samerun fork`: what if, at this step, something had been different?"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from samerun.commands import record
from samerun.reports import terminal
from samerun.session.session import Program, Session
from samerun.session.settings import Forking, Settings
from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch
from samerun_cassettes.model import Parent
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.words import counted


def run(branch: Branch, name: str, target: Path, command: Sequence[str], config: Config, settings: Settings) -> int:
    parent, settings = branch.parent.run, settings._replace(compare_answers=False)
    recording = Recording(target, new_run(parent.labels, parent=Parent(parent.id or name, branch.step)), config)
    try:
        session = Session(branch.trunk, Program(command), config, settings, forking=Forking(branch, recording))
        verdict = session.in_foreground()
    except BaseException:
        recording.discard()
        raise

    from samerun.reports.result import print_result

    result = verdict.result
    if result.divergence or result.error:
        recording.discard()
        if result.divergence and result.divergence.kind == "unused":
            result = replace(result, divergence=replace(result.divergence, remedy="Fork at an earlier step."))
        print_result(result)
        terminal.say(f"the run did not reach the fork, so {target} is not written", "red")
        return result.status
    terminal.warn(result.warnings)
    counts = f"replayed {counted(result.played, 'call')}, and sent {result.live_calls} live"
    terminal.say("; ".join(filter(None, [f"forked at step {branch.step}: {counts}", result.reach()])))
    record.finish(recording, target, verdict.outcome, result.ending() if result.answer else "")
    if result.exit_code is None:
        return 1 if verdict.failed else 0
    return result.exit_code
