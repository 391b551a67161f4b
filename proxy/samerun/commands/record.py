"""`samerun record`: the agent runs behind a `Recorder`, whose calls go to a `Recording` on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from samerun.agent import environment
from samerun.agent.command import with_labels
from samerun.agent.launch import LaunchOptions
from samerun.reports import command_lines, terminal, uncaptured
from samerun.session import clock, reach
from samerun.session.foreground import running_in_foreground
from samerun.session.real_effects import EffectWatcher
from samerun_cassettes.aside import Aside
from samerun_cassettes.config import Config
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run
from samerun_cassettes.words import counted
from samerun_cassettes.workspace import Workspace

if TYPE_CHECKING:
    from samerun_addons.recording.sink import Sink


def no_calls_note(command: Sequence[str], fate: str = "") -> str:
    return (
        f"no calls were recorded{fate}. If the agent made some, they came from a static or Go program that ignores "
        f"HTTPS_PROXY, from a daemon such as docker, or with interception off; {command_lines.to_ask_doctor(command)}"
    )


def run(
    target: Path,
    labels: dict[str, str],
    command: Sequence[str],
    config: Config,
    intercept: bool | None,
    folder: Path | None,
) -> int:
    command, workspace = with_labels(command, labels), snapshot_of(folder)
    # A draft with a random name would be in the agent's listings, and in no replay's.
    is_seen = folder and target.resolve().is_relative_to(folder.resolve())
    draft_in = environment.user_certificate().parent if is_seen else None
    process = reach.with_commands(clock.of_recording(), config)
    aside = Aside()
    recording = Recording(target, new_run(labels, process=process, workspace=workspace), config, draft_in, aside)
    try:
        outcome = record_into(recording, command, config, intercept, has_workspace=bool(workspace))
    except BaseException:
        if not recording.calls:
            recording.discard()
        raise
    finally:
        aside.close()
    finish(recording, target, outcome, command)
    return outcome.exit_code or 0


def snapshot_of(folder: Path | None) -> Workspace | None:
    if folder is None:
        return None
    from samerun.workspace import snapshot

    return snapshot.of(folder)


def record_into(
    sink: "Sink", command: Sequence[str], config: Config, intercept: bool | None, *, has_workspace: bool
) -> Outcome:
    options = LaunchOptions(
        variables=tuple(clock.variables(clock.of_recording()).items()),
        library=reach.for_recording(intercept, config.commands),
    )
    with running_in_foreground(command, seal=False, live=True, options=options) as agent:
        from samerun.intercept.policy import Policy
        from samerun_addons.recording.recorder import Recorder  # not before the agent has started

        effects = EffectWatcher(sink)
        recorder = Recorder(sink if has_workspace else effects, config)
        exited = agent.serve(recorder, Policy(config, has_way_out=agent.has_way_out))
    recorder.stop()
    terminal.warn([*exited.notes, command_lines.to_ask_doctor(command)] if exited.untrusted else exited.notes)
    terminal.warn([*recorder.notes, *exited.left_running_note("whose later calls are not recorded")])
    terminal.warn(map(command_lines.with_config_file, uncaptured.of_recording(exited.attempts.uncaptured)))
    terminal.warn(effects.notes)
    return Outcome(exited.exit_code, exited.exit_code != 0, uncaptured=exited.attempts.uncaptured)


def finish(recording: Recording, target: Path, outcome: Outcome, command: Sequence[str], ending: str = "") -> None:
    """`ending` says how a run ended that has no exit code."""
    written = recording.finish(outcome)
    if recording.forbidden_by:
        terminal.warn([f"nothing is stored, because the run called {recording.forbidden_by}, whose tier is none"])
    elif recording.losses:
        lost = counted(len(recording.losses), "call")
        terminal.warn([f"the recording is incomplete: {lost} could not be recorded ({recording.losses[0]})"])
    elif not recording.calls:
        terminal.warn([no_calls_note(command, "" if written else f", and {target} is left as it was")])
    if written:
        say_recorded(recording.calls, str(target), recording.credentials_removed, outcome, ending)


def say_recorded(calls: int, where: str, removed: int, outcome: Outcome, ending: str = "") -> None:
    ending = ending or f"the agent exited {outcome.exit_code}"
    without = f", with {counted(removed, 'credential')} removed" if removed else ""
    terminal.say(f"recorded {counted(calls, 'call')} to {where}{without}; {ending}")
