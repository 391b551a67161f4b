"""An agent's working folder, home and temporary folder: what a recording notes, and what a replay pairs them with."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from samerun.agent.launch import DEFAULT_OPTIONS, LaunchOptions
from samerun_cassettes.defaults import numbered
from samerun_cassettes.model import Folders, Run

if TYPE_CHECKING:
    from samerun.workspace.staging import Stage
    from samerun_cassettes.matching.folders import FolderPair


def _storable(path: str) -> str:
    return os.path.normpath(path) if path.startswith("/") and path.isprintable() else ""


def seen(options: LaunchOptions = DEFAULT_OPTIONS) -> Folders:
    """Those of an agent that is started with these options."""
    variables, working = {**os.environ, **dict(options.variables)}, ""
    with suppress(OSError):  # it has been deleted
        working = str((options.folder or Path.cwd()).resolve())
    home, temporary = variables.get("HOME") or os.path.expanduser("~"), variables.get("TMPDIR") or "/tmp"
    return Folders(_storable(working), _storable(home), _storable(temporary))


def forked(parent: Run) -> Folders:
    """A fork's requests hold the folders that its agent saw, and a workspace is seen where it was recorded."""
    if parent.workspace and parent.workspace.started_in:
        return replace(seen(), working=parent.process.folders.working)
    return seen()


def pairs(run: Run, options: LaunchOptions, stage: "Stage | None") -> list["FolderPair"]:
    from samerun_cassettes.matching.folders import FolderPair

    old, new = run.process.folders, seen(options)
    found = [FolderPair(str(stage.recorded_path), str(stage.path), is_working=True)] if stage else []
    if numbered(run.defaults).binds_folders:
        found.append(FolderPair(old.working, str(stage.folder) if stage else new.working, is_working=True))
        found += [FolderPair(old.home, new.home), FolderPair(old.temporary, new.temporary)]
    return found
