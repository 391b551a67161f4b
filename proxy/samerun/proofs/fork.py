"""`samerun fork`: what if, at this step, something had been different?"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from samerun.agent.command import with_labels
from samerun.reports import terminal
from samerun.runs import record
from samerun.runs.foreground import running
from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch
from samerun_cassettes.matching.words import counted
from samerun_cassettes.model import Outcome, Parent
from samerun_cassettes.recording import Recording, new_run


def run(
    branch: Branch, name: str, target: Path, command: Sequence[str], config: Config, seal: bool | None, grace: float
) -> int:
    parent = branch.parent.run
    command = with_labels(command, parent.labels)
    recording = Recording(target, new_run(parent.labels, parent=Parent(parent.id or name, branch.step)), config)
    try:
        with running(command, seal=seal, live=True) as agent:
            from samerun.reports.result import print_result, result_of
            from samerun_addons.replaying.fork import Fork

            fork = Fork(branch, recording, config, grace)
            ending = agent.attend(fork)
        fork.end(allow_unused=False)
    except BaseException:
        recording.discard()
        raise
    result = result_of(fork, sealed=agent.agent.sealed, exit_code=ending.exit_code, notes=ending.notes)
    if result.divergence or result.error:
        recording.discard()
        if result.divergence and result.divergence.kind == "unused":
            result = replace(result, divergence=replace(result.divergence, remedy="Fork at an earlier step."))
        print_result(result)
        terminal.say(f"the run did not reach the fork, so {target} is not written", "red")
        return result.status
    terminal.warn(result.warnings)
    replayed = counted(result.played, "call")
    terminal.say(f"forked at step {branch.step}: replayed {replayed}, and sent {result.live_calls} live")
    record.finish(recording, target, Outcome(ending.exit_code, ending.exit_code != 0))
    return ending.exit_code
