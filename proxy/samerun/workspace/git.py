"""Runs git, so that it neither changes the user's checkout nor fetches."""

import os
import re
import subprocess
from pathlib import Path

from samerun_cassettes.errors import SamerunError, reason

# The settings that show in git's output. None of them can name a program, as many others can.
SHOWN_SETTINGS = re.compile(
    r"remote\..+\.(?:url|fetch)|branch\..+\.(?:remote|merge)|user\.(?:name|email)|init\.defaultbranch"
    r"|core\.(?:filemode|autocrlf|eol|ignorecase|quotepath)"
)
# Folders of `.git` that mean nothing when they are empty.
IDLE_FOLDERS = ("branches", "hooks", "lfs", "logs", "modules", "rr-cache", "worktrees")
_QUIET = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")  # set in a hook


class WorkspaceError(SamerunError):
    pass


class Repository:
    def __init__(self, folder: Path, *, is_scratch: bool = False) -> None:
        """In a scratch one the user's settings do not hold, so no filter or hook of theirs runs."""
        self.folder = folder
        self._environment = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE} | _QUIET
        if is_scratch:
            self._environment |= _NO_SETTINGS

    def run(self, *arguments: str, given: bytes = b"") -> bytes:
        command = ["git", "-c", "core.fsmonitor=false", *arguments]
        try:
            done = subprocess.run(command, input=given, capture_output=True, cwd=self.folder, env=self._environment)
        except (OSError, ValueError) as error:
            why = reason(error) if isinstance(error, OSError) else error
            raise WorkspaceError(f"cannot run git in {self.folder}: {why}") from error
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise WorkspaceError(f"git {arguments[0]} failed in {self.folder}: {why}")
        return done.stdout

    def items(self, *arguments: str) -> list[bytes]:
        """For a command that is given -z."""
        return self.run(*arguments).split(b"\0")[:-1]

    def value(self, *arguments: str) -> str:
        """Empty if the command fails."""
        try:
            return os.fsdecode(self.run(*arguments).removesuffix(b"\n"))
        except WorkspaceError:
            return ""

    def inner_path(self, name: str) -> Path:
        """Of a file that git keeps, wherever this checkout has it."""
        return self.folder / self.value("rev-parse", "--git-path", name)
