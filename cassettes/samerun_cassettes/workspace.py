"""What a folder held before a run, as the cassette stores it. It does no I/O.

A path is relative, and is percent-encoded, since a file's name may be any bytes.
"""

import base64
import os
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import quote, unquote_to_bytes

from msgspec import Meta, Struct
from msgspec.structs import replace

ObjectId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}(?:[0-9a-f]{24})?\Z")]

# A `committed` file's content is the commit's. What is `borrowed` is ignored by git, or is a repository of its own:
# it is not stored, and a replay takes it from the checkout as it is then.
Kind = Literal["file", "committed", "folder", "link", "borrowed-file", "borrowed-folder"]


def spelled(path: bytes) -> str:
    return quote(path, safe="/ +=,@:()[]")


def on_disk(path: str) -> str:
    return os.fsdecode(unquote_to_bytes(path))


class Entry(Struct, frozen=True, omit_defaults=True):
    path: str
    kind: Kind = "file"
    mode: Annotated[int, Meta(ge=0)] = 0o644
    time: Annotated[float, Meta(ge=-1e10, le=1e10)] = 0.0
    text: str = ""  # a file's content if that is UTF-8, or where a link leads
    base64: str = ""

    def __post_init__(self) -> None:
        base64.b64decode(self.base64)

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.base64) if self.base64 else self.text.encode()

    def holding(self, data: bytes) -> "Entry":
        try:
            return replace(self, text=data.decode(), base64="")
        except UnicodeDecodeError:
            return replace(self, text="", base64=base64.b64encode(data).decode())


class Staged(Struct, frozen=True, omit_defaults=True):
    """An entry of git's index that is not the commit's. Mode 0 takes the path out."""

    entry: Entry
    stage: Annotated[int, Meta(ge=0, le=3)] = 0


class Git(Struct, frozen=True, omit_defaults=True):
    commit: ObjectId
    branch: str = ""  # as refs/heads/NAME; empty if the head is detached
    refs: dict[str, str] = {}  # each is an object's id, or another ref's name
    index: tuple[Staged, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    exclude: str = ""
    folders: tuple[str, ...] = ()  # in `.git`. They are made again empty, since `ls -l` counts them


class Workspace(Struct, frozen=True, omit_defaults=True):
    path: str  # absolute
    entries: tuple[Entry, ...] = ()  # each folder comes before what is in it; the first is `.`
    git: Git | None = None
    started_in: str = ""  # the agent's working folder, if that lay inside

    def cleaned(self, clean: Callable[[bytes], bytes]) -> "Workspace":
        """With every stored content passed through `clean`."""

        def entry(one: Entry) -> Entry:
            return one.holding(clean(one.data)) if one.text or one.base64 else one

        git = self.git and replace(
            self.git,
            index=tuple(replace(staged, entry=entry(staged.entry)) for staged in self.git.index),
            settings=tuple((key, clean(value.encode()).decode(errors="replace")) for key, value in self.git.settings),
        )
        return replace(self, entries=tuple(map(entry, self.entries)), git=git)
