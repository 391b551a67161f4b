"""A range of a checkout's commits, in a clone of its own. The user's files and refs are only read."""

import os
from collections.abc import Sequence
from pathlib import Path

from samerun.workspace.git import Repository, WorkspaceError


class Commits:
    def __init__(self, scratch: Path) -> None:
        here = Path.cwd()
        top = Repository(here).value("rev-parse", "--show-toplevel")
        if not top:
            raise WorkspaceError(f"{here} is not in a git checkout; run this where the agent's code is")
        self._theirs = Repository(Path(top))
        self._clone = Repository(scratch / self._theirs.folder.name, is_scratch=True)
        self.folder = self._clone.folder / here.relative_to(top)  # what the working folder is in the clone

    def commit_named(self, option: str, revision: str) -> str:
        commit = self._theirs.value("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not commit:
            raise WorkspaceError(f"{option} {revision} is no revision of this checkout")
        return commit

    def changed_files(self) -> list[str]:
        return [os.fsdecode(line[3:]) for line in self._theirs.items("status", "-z", "--no-renames", "-uno")]

    def leads_to(self, older: str, newer: str) -> bool:
        return older != newer and self._theirs.value("merge-base", older, newer) == older

    def suspects(self, good: Sequence[str], bad: str) -> list[str]:
        """The commits that `bad` has and no good one does. Those that halve them best come first."""
        listed = self._theirs.run("rev-list", "--bisect-all", bad, "--not", *good)
        return [line.split()[0].decode() for line in listed.splitlines()]

    def subject(self, commit: str) -> str:
        return (
            self._theirs.run("log", "-1", "--no-show-signature", "--format=%s", commit).decode(errors="replace").strip()
        )

    def check_out(self, commit: str) -> None:
        """Nothing of the commit before is left, not even what git ignores: stale bytecode would run in its place."""
        if not self._clone.folder.exists():
            self._theirs.run(
                "clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", str(self._clone.folder)
            )
        self._clone.run("checkout", "--quiet", "--force", "--detach", commit)
        self._clone.run("clean", "--quiet", "-ffdx")

    def in_clone(self, command: Sequence[str]) -> list[str]:
        """A path into the checkout leads to the clone's file. A program that only the checkout has runs there."""
        words = []
        for word in command:
            if Path(word).is_relative_to(self._theirs.folder):
                twin = self._clone.folder / Path(word).relative_to(self._theirs.folder)
                word = str(twin) if os.path.exists(twin) or self._is_tracked(word) else word
            words.append(word)
        program = words[0]
        if os.sep in program and not os.path.exists(self.folder / program) and not self._is_tracked(command[0]):
            words[0] = os.path.abspath(program)  # such as .venv/bin/python
        return words

    def _is_tracked(self, path: str) -> bool:
        return bool(self._theirs.value("--literal-pathspecs", "ls-files", "--", os.path.abspath(path)))
