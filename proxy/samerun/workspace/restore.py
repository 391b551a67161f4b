"""Builds a stored workspace again, in a new folder.

A cassette may come from anyone. So an entry is made only in a folder that an earlier entry has made, and never over
anything, which leaves no way through `..` or a link. git is run before it is given any stored setting.
"""

import os
import shutil
from pathlib import Path

from samerun.workspace.git import IDLE_FOLDERS, SHOWN_SETTINGS, Repository, WorkspaceError
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.workspace import Entry, Git, Workspace, on_disk

OBJECTS = ".git/objects/info/borrowed"  # where git finds the checkout's own


def _checked(workspace: Workspace) -> list[tuple[str, Entry]]:
    folders, seen, checked = {""}, set(), []
    for entry in workspace.entries:
        path = on_disk(entry.path)
        parent, _, name = path.rpartition("/")
        if path == "." and entry.kind == "folder":
            path = ""
        elif parent not in folders or name in ("", ".", "..") or path.startswith("/") or "\0" in path or path in seen:
            raise CassetteError(f"its workspace has the path {entry.path!r}, which is not inside a folder of its own")
        seen.add(path)
        if entry.kind == "folder":
            folders.add(path)
        if not (workspace.git and path.split("/")[0].lower() == ".git"):
            checked.append((path, entry))
    return checked


def _repository(root: Path, git: Git, source: Path) -> tuple[Repository, bytes]:
    """Its index is the commit's. The bytes turn that into the stored one."""
    checkout = Repository(source)
    if not checkout.value("rev-parse", "--verify", "--quiet", f"{git.commit}^{{commit}}"):
        raise WorkspaceError(
            f"the run needs the commit {git.commit}, which {source} does not have; "
            "fetch it, or name a checkout that has it with --workspace DIR"
        )
    repository = Repository(root, is_scratch=True)
    repository.run("init", "--quiet", "--template=", f"--object-format={'sha1' if len(git.commit) == 40 else 'sha256'}")
    staged = _staged(repository, git)  # first: git would touch an object that the checkout has too
    (root / OBJECTS).symlink_to(checkout.inner_path("objects").resolve())
    (root / ".git/objects/info/alternates").write_text("info/borrowed\n")
    if (shallow := checkout.inner_path("shallow")).exists():
        shutil.copyfile(shallow, root / ".git/shallow")
    for name in {"info", *set(git.folders).intersection(IDLE_FOLDERS)}:
        (root / ".git" / name).mkdir(exist_ok=True)
    (root / ".git/info/exclude").write_text(git.exclude, "utf-8")
    repository.run("read-tree", git.commit)
    return repository, staged


def _set_refs(repository: Repository, git: Git) -> None:
    """A ref whose commit this checkout lacks is left out."""
    refs = {name: value for name, value in git.refs.items() if name.startswith("refs/")}
    ids = {name: value for name, value in refs.items() if value.isalnum()}
    asked = "".join(f"{value}\n" for value in ids.values()).encode()
    present = set(repository.run("cat-file", "--batch-check=%(objectname)", given=asked).decode().split("\n"))
    ids = {name: value for name, value in ids.items() if value in present} | {git.branch or "HEAD": git.commit}
    updates = "".join(f"update {name}\0{value}\0\0" for name, value in ids.items())
    repository.run("update-ref", "--no-deref", "--stdin", "-z", given=updates.encode())
    for name, value in (*refs.items(), ("HEAD", git.branch)):
        if value.startswith("refs/"):
            repository.run("symbolic-ref", name, value)


def _staged(repository: Repository, git: Git) -> bytes:
    lines = [b"0 %s\t%s\0" % (b"0" * len(git.commit), os.fsencode(on_disk(one.entry.path))) for one in git.index]
    for staged in git.index:
        entry = staged.entry
        if entry.mode:
            blob = repository.run("hash-object", "-w", "--stdin", given=entry.data).strip()
            lines.append(b"%o %s %d\t%s\0" % (entry.mode, blob, staged.stage, os.fsencode(on_disk(entry.path))))
    return b"".join(lines)


def _make(place: Path, entry: Entry) -> None:
    if entry.kind in ("folder", "borrowed-folder"):
        place.mkdir()
    elif entry.kind == "link":
        place.symlink_to(os.fsdecode(entry.data))
    else:
        with place.open("xb") as file:
            file.write(entry.data)


def restore(workspace: Workspace, root: Path, source: Path, committed: Path) -> tuple[list[str], list[str]]:
    """Makes `root`, and uses `committed` on the way.

    Gives the borrowed folders, which are left empty, and whatever is borrowed and `source` lacks.
    """
    entries, git = _checked(workspace), workspace.git
    root.mkdir()
    if git:
        repository, staged = _repository(root, git, source)
        names = b"".join(os.fsencode(path) + b"\0" for path, entry in entries if entry.kind == "committed")
        repository.run("checkout-index", "-z", "--stdin", f"--prefix={committed}/", given=names)
    borrowed, lacking = [], []
    for path, entry in entries:
        place, theirs = root / path, source / path
        if entry.kind == "committed":
            if (committed / path).is_symlink():
                raise CassetteError(f"its workspace has {entry.path!r} as a file, and the commit has a link")
            (committed / path).rename(place)
        elif path:
            _make(place, entry)
        if entry.kind.startswith("borrowed"):
            is_inside = theirs.resolve().is_relative_to(source)
            if entry.kind == "borrowed-folder" and is_inside and theirs.is_dir():
                borrowed.append(path)
            elif entry.kind == "borrowed-file" and is_inside and theirs.is_file():
                shutil.copyfile(theirs, place)
            elif not path.endswith(".cassette"):
                lacking.append(path)
    for path, entry in reversed(entries):
        if entry.kind != "link":
            (root / path).chmod(entry.mode & 0o3777)
        os.utime(root / path, (entry.time, entry.time), follow_symlinks=False)
    if git:
        _set_refs(repository, git)
        repository.run("update-index", "-z", "--index-info", given=staged)
        repository.value("update-index", "-q", "--unmerged", "--refresh")
        for key, value in git.settings:
            if SHOWN_SETTINGS.fullmatch(key):
                repository.run("config", "--add", "--", key, value)
        if own := next((entry for entry in workspace.entries if entry.path == ".git"), None):
            os.utime(root / ".git", (own.time, own.time))
    return borrowed, lacking
