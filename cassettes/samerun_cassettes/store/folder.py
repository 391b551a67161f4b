"""A store in a folder."""

import heapq
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samerun_cassettes.errors import reason
from samerun_cassettes.formats import atomic
from samerun_cassettes.store import names
from samerun_cassettes.store.base import Store, StoreError
from samerun_cassettes.store.names import Kind, StoredFile

_LONGEST_WRITE = 3600


@contextmanager
def _doing(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {verb} {path}: {reason(error)}") from error


class Folder(Store):
    def __init__(self, root: Path) -> None:
        self.root, self.location = root, str(root)

    def create(self) -> None:
        with _doing("write to the store", self.root):
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            for tier in names.KINDS:
                (self.root / tier).mkdir(0o700, exist_ok=True)

    def _names(self, tier: Kind) -> list[str]:
        with _doing("read the store", self.root):
            return os.listdir(self.root / tier) if tier in os.listdir(self.root) else []

    def keys(self, tier: Kind, since: float = 0) -> Iterator[str]:
        """A folder gives all its names or none, in no order. No more is done with a name than to compare it."""
        first = names.stamp(since)
        found = [name for name in self._names(tier) if name >= first]
        heapq.heapify(found)
        while found:
            yield f"{tier}/{heapq.heappop(found)}"

    def get(self, entry: StoredFile) -> bytes:
        with _doing("read", self.root / entry.key):
            return (self.root / entry.key).read_bytes()

    def put(self, entry: StoredFile, data: bytes) -> None:
        path = self.root / entry.key
        with _doing("write", path):
            if path.exists():
                return
            if not path.parent.is_dir():
                self.create()
            with atomic.replacing(path) as file:
                file.write(data)

    def delete(self, entry: StoredFile) -> None:
        with _doing("delete", self.root / entry.key):
            (self.root / entry.key).unlink(missing_ok=True)

    def tidy(self, abandoned: Collection[StoredFile] = ()) -> None:
        for key in [f"{tier}/{name}" for tier in names.KINDS for name in self._names(tier) if name.endswith(".tmp")]:
            if entry := names.parse(key.rsplit(".", 2)[0]):
                with _doing("delete", self.root / key), suppress(FileNotFoundError):
                    if entry in abandoned or time.time() - (self.root / key).stat().st_mtime > _LONGEST_WRITE:
                        (self.root / key).unlink()
