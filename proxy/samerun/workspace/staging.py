"""Gives one replay its workspace: by mounts where those are allowed, and else as a copy at another path."""

import filecmp
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from samerun.agent.launch import BARE_PYTHON, RunError
from samerun.agent.mounts import Mounts
from samerun.workspace.git import Repository, WorkspaceError
from samerun.workspace.restore import OBJECTS, restore
from samerun_cassettes.errors import CassetteError, reason
from samerun_cassettes.words import listed
from samerun_cassettes.workspace import Workspace, on_disk

_PROBE = "import sys; sys.path.append(sys.argv[1]); from samerun.agent.mounts import new_namespace; new_namespace()"
_NO_MOUNTS = (
    "the workspace is a copy at another path, since mounts are not used here. "
    "Writes anywhere else are real, in the home folder too"
)


@cache
def _can_mount() -> bool:
    root = str(Path(__file__).parents[2])
    return subprocess.run([*BARE_PYTHON, "-c", _PROBE, root], stderr=subprocess.DEVNULL).returncode == 0


def _remove(folder: Path) -> None:
    for parent, folders, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in folders):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _outermost(folders: Sequence[Path]) -> list[Path]:
    return [one for one in dict.fromkeys(folders) if not any(other in one.parents for other in folders)]


class Stage:
    """`close` removes all of it. The mounts exist only for the agent, and end with its last process."""

    def __init__(self, workspace: Workspace, source: Path | None, folder: Path | None, *, may_mount: bool) -> None:
        """`source` is the checkout that has the commit, and `folder` is where the agent would otherwise start."""
        self.recorded_path = Path(os.path.normpath(on_disk(workspace.path)))
        started_in = Path(on_disk(workspace.started_in))
        if not self.recorded_path.is_absolute() or len(self.recorded_path.parts) < 2 or "%00" in workspace.path:
            raise CassetteError(f"its workspace has the path {workspace.path!r}; it should be a folder's, from /")
        if started_in.is_absolute() or ".." in started_in.parts or "%00" in workspace.started_in:
            raise CassetteError(f"its workspace is started in {workspace.started_in!r}, which is not inside it")
        self._here = (folder or Path.cwd()).resolve()
        self._source = (source or self._here).resolve()
        if workspace.git:
            self._source = Path(Repository(self._source).value("rev-parse", "--show-toplevel") or self._source)
        self._is_git = workspace.git is not None
        self.notes: list[str] = []
        self.mounts: Mounts | None = None
        try:
            self._scratch = Path(tempfile.mkdtemp(prefix="samerun-")).resolve()
        except OSError as error:
            raise RunError(f"there is no folder to build the workspace in: {reason(error)}; set TMPDIR") from error
        self._files = self._scratch / "workspace" / self.recorded_path.name
        uses_mounts = may_mount and _can_mount()
        self.path = self.recorded_path if uses_mounts else self._files  # as the agent sees it
        self.folder = self.path / started_in if workspace.started_in else self._here
        try:
            self._build(workspace, uses_mounts=uses_mounts)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | ValueError | WorkspaceError):
                raise RunError(f"cannot restore the workspace: {error}") from error
            raise

    def _build(self, workspace: Workspace, *, uses_mounts: bool) -> None:
        self._files.parent.mkdir()
        borrowed, lacking = restore(workspace, self._files, self._source, self._scratch / "committed")
        if lacking:
            self.notes.append(f"the recording had {listed(lacking)}, which git ignores and {self._source} lacks")
        if not uses_mounts:
            for path in borrowed:
                shutil.copytree(self._source / path, self._files / path, symlinks=True, dirs_exist_ok=True)
            self.notes.append(_NO_MOUNTS)
            return
        self._objects = (self._files / OBJECTS).resolve()
        if self._is_git:
            (self._files / OBJECTS).unlink()
            (self._files / OBJECTS).mkdir()
        shielded = [Path.home().resolve(), self._source] if self._is_git else [Path.home().resolve()]
        shielded = [one for one in shielded if one.is_dir() and one != one.parent]
        (self._scratch / "memory").mkdir()
        self.mounts = Mounts(
            scratch=str(self._scratch / "memory"),
            files=str(self._files),
            path=str(self.path),
            shielded=[str(one) for one in _outermost(shielded) if not one.is_relative_to(self.path)],
            borrowed=[[str(self._source / path), str(self._files / path)] for path in borrowed],
            read_only=[[str(self._objects), str(self._files / OBJECTS)]] if self._is_git else [],
            folder=str(self.folder),
            refusal=str(self._scratch / "refusal"),
        )

    def check_mounted(self) -> None:
        """Call it once the agent has been started."""
        if self.mounts and (why := Path(self.mounts["refusal"]).read_text().strip()):
            raise RunError(
                f"cannot mount the workspace ({why}); --no-mount replays in a copy, where other writes are real"
            )

    def note_rolled_back(self, command: Sequence[str]) -> None:
        """Says so if the agent's own code lies in the workspace, and today's differs from what will run."""
        words = [word for word in command if "\0" not in word and len(word) < 250]
        names = [*words, *[f"{word.replace('.', '/')}{end}" for word in words[1:] for end in (".py", "/__main__.py")]]
        seen = [Path(os.path.normpath(self.folder / name)) for name in names]
        own = [self._files / one.relative_to(self.path) for one in seen if one.is_relative_to(self.path)]
        kinds = {one.suffix for one in own if one.is_file()}
        today = self._source if self._is_git or not self.recorded_path.is_dir() else self.recorded_path
        changed = []
        for parent, folders, files in os.walk(self._files) if kinds else ():
            folders[:] = [name for name in folders if name != ".git"]
            for old in (Path(parent, name) for name in files):
                new = today / old.relative_to(self._files)
                if old.suffix in kinds and old.is_file() and new.is_file() and not filecmp.cmp(old, new):
                    changed.append(str(old.relative_to(self._files)))
        if changed:
            self.notes.append(
                f"the command runs code from the workspace, where {listed(changed)} will be as recorded and not "
                "as today. To try a change to the agent, run it from a folder outside the workspace"
            )

    def keep(self, target: Path) -> None:
        if self.mounts and self._is_git and (self._files / OBJECTS).is_dir():
            with suppress(OSError):
                (self._files / OBJECTS).rmdir()
                (self._files / OBJECTS).symlink_to(self._objects)
        try:
            shutil.copytree(self._files, target, symlinks=True, dirs_exist_ok=True)
        except OSError as error:
            raise RunError(f"cannot keep the workspace in {target}: {error}") from error

    def close(self) -> None:
        _remove(self._scratch)
