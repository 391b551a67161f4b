"""Reads what a folder holds, and changes nothing in it."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from samerun.workspace.git import IDLE_FOLDERS, SHOWN_SETTINGS, Repository, WorkspaceError
from samerun_cassettes import limits
from samerun_cassettes.errors import reason
from samerun_cassettes.formats.files import UNFINISHED
from samerun_cassettes.workspace import Entry, Git, Staged, Workspace, spelled

_SUBMODULE = 0o160000
_MOST_REFS = 1000
_LESS = "have git ignore what is large, commit it, or name a smaller folder"


class _Reader:
    def __init__(self, root: Path) -> None:
        self.committed: dict[bytes, int] = {}  # the size of each file that is as the commit has it
        self.borrowed: set[bytes] = set()
        self._root, self._size, self._count = os.fsencode(root), 0, 0

    def count(self, path: bytes, size: int) -> None:
        self._size += size
        if self._size > limits.WORKSPACE:
            limit = f"{limits.WORKSPACE // limits.MIB} MiB"
            raise WorkspaceError(f"the files to store pass the limit of {limit} at {spelled(path)}; {_LESS}")

    def walk(self, path: bytes = b".") -> Iterator[Entry]:
        self._count += 1
        if self._count > limits.WORKSPACE_ENTRIES:
            raise WorkspaceError(f"the workspace has more than {limits.WORKSPACE_ENTRIES:,} files; {_LESS}")
        whole = os.path.join(self._root, path)
        found = os.lstat(whole)
        entry = Entry(spelled(path), mode=stat.S_IMODE(found.st_mode), time=round(found.st_mtime, 6))
        if stat.S_ISLNK(found.st_mode):
            yield replace(entry, kind="link").holding(os.readlink(whole))
        elif stat.S_ISDIR(found.st_mode):
            yield replace(entry, kind="borrowed-folder" if path in self.borrowed else "folder")
            for name in () if path in self.borrowed else sorted(os.listdir(whole)):
                yield from self.walk(os.path.normpath(os.path.join(path, name)))
        elif not stat.S_ISREG(found.st_mode):
            return  # a socket or a pipe is no use without the process that made it
        elif self.committed.get(path) == found.st_size:  # another size is the work of a filter, as for line ends
            yield replace(entry, kind="committed")
        elif path in self.borrowed or path.endswith((b".cassette", UNFINISHED.encode())):
            yield replace(entry, kind="borrowed-file")
        else:
            self.count(path, found.st_size)
            yield entry.holding(Path(os.fsdecode(whole)).read_bytes())


def _index(repository: Repository, tree: dict[bytes, list[bytes]], reader: _Reader) -> Iterator[Staged]:
    gone = set(tree)
    for line in repository.items("ls-files", "-z", "--stage"):
        fields, _, path = line.partition(b"\t")
        mode, blob, stage = fields.split()
        gone.discard(path)
        entry = Entry(spelled(path), mode=int(mode, 8))
        if entry.mode == _SUBMODULE:
            reader.borrowed.add(path)
        elif stage != b"0" or tree.get(path, [])[0:3:2] != [mode, blob]:
            data = repository.run("cat-file", "blob", blob.decode())
            reader.count(path, len(data))
            yield Staged(entry.holding(data), int(stage))
    yield from (Staged(Entry(spelled(path), mode=0)) for path in sorted(gone))


def _git(repository: Repository, commit: str, reader: _Reader) -> Git:
    listed = [line.partition(b"\t") for line in repository.items("ls-tree", "-z", "-r", "--long", commit)]
    tree = {path: fields.split() for fields, _, path in listed}  # mode, type, id and size
    reader.committed = {path: int(fields[3]) for path, fields in tree.items() if fields[1] == b"blob"}
    reader.borrowed.add(b".git")
    for line in repository.items("status", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"):
        reader.committed.pop(line[3:], None)
        if line.startswith(b"!!") or line.endswith(b"/"):  # the second is a repository inside this one
            reader.borrowed.add(line[3:].removesuffix(b"/"))
    spelling = "--format=%(refname) %(if)%(symref)%(then)%(symref)%(else)%(objectname)%(end)"
    refs = repository.value(
        "for-each-ref", f"--count={_MOST_REFS}", spelling, "refs/heads", "refs/remotes", "refs/tags"
    )
    settings = [item.decode(errors="replace").partition("\n") for item in repository.items("config", "-lz", "--local")]
    exclude = repository.inner_path("info/exclude")
    return Git(
        commit,
        _as_text(repository.value("symbolic-ref", "--quiet", "HEAD")),
        dict(line.split(" ") for line in _as_text(refs).split("\n") if line),
        tuple(_index(repository, tree, reader)),
        tuple((key, value) for key, _, value in settings if SHOWN_SETTINGS.fullmatch(key)),
        exclude.read_text("utf-8", "replace") if exclude.is_file() else "",
        tuple(name for name in IDLE_FOLDERS if (repository.folder / ".git" / name).is_dir()),
    )


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def of(folder: Path) -> Workspace:
    """Only the top of a checkout that has a commit is stored by its commit. Any other folder is stored whole."""
    root = folder.resolve()
    if not root.is_dir() or root == root.parent:
        raise WorkspaceError(f"cannot store the workspace {folder}: name a folder that exists, other than /")
    repository, reader, here = Repository(root), _Reader(root), Path.cwd()
    try:
        commit = (root / ".git").exists() and repository.value("rev-parse", "--verify", "--quiet", "HEAD^{commit}")
        git = _git(repository, commit, reader) if commit else None
        entries = tuple(reader.walk())
    except OSError as error:
        name = os.fsdecode(error.filename or "")
        raise WorkspaceError(f"cannot store the workspace: {name}: {reason(error)}; have git ignore it") from error
    except RecursionError as error:
        raise WorkspaceError(f"cannot store the workspace {folder}: its folders lie too deep") from error
    started_in = spelled(os.fsencode(here.relative_to(root))) if here.is_relative_to(root) else ""
    return Workspace(spelled(os.fsencode(root)), entries, git, started_in)
