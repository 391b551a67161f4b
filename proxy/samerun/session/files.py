"""The files that one replay sees: the real ones, or its cassette's workspace."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from samerun.agent.launch import LaunchOptions, RunError
from samerun.session.settings import Settings
from samerun_cassettes.model import Run

if TYPE_CHECKING:
    from samerun.session.verdict import Verdict
    from samerun.workspace.staging import Stage


class Files:
    """A context manager. `options` are those with which to start the agent."""

    def __init__(self, run: Run, command: Sequence[str], options: LaunchOptions, settings: Settings) -> None:
        self.options = options
        self.stage: Stage | None = None
        self._keep_in = settings.keep_workspace
        if run.workspace is None:
            if settings.keep_workspace:
                raise RunError("--keep-workspace needs a run that was recorded with --workspace")
            return
        if self._keep_in and self._keep_in.exists() and (not self._keep_in.is_dir() or os.listdir(self._keep_in)):
            raise RunError(f"--keep-workspace needs a new or empty folder, and {self._keep_in} is neither")
        from samerun.workspace import staging

        self.stage = stage = staging.Stage(run.workspace, settings.workspace, options.folder, may_mount=settings.mount)
        stage.note_rolled_back(command)
        variables = (*options.variables, ("PWD", str(stage.folder)))
        # With mounts the agent's process goes to its folder itself, which exists only then.
        self.options = replace(
            options, folder=options.folder if stage.mounts else stage.folder, variables=variables, mounts=stage.mounts
        )

    def __enter__(self) -> "Files":
        return self

    def __exit__(self, *details: object) -> None:
        if self.stage:
            self.stage.close()

    def check_started(self) -> None:
        if self.stage:
            self.stage.check_mounted()

    def finish(self, verdict: "Verdict") -> "Verdict":
        if not self.stage:
            return verdict
        if self._keep_in:
            self.stage.keep(self._keep_in)
        return verdict._replace(result=replace(verdict.result, warnings=(*self.stage.notes, *verdict.result.warnings)))
