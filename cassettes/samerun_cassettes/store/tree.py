"""The cassettes under a folder, which may hold stores and plain files side by side.

A store's file is known by its name alone: none is opened or looked at, and only the names that are asked for are
parsed. A folder's names are read again only once it has changed.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError, reason
from samerun_cassettes.formats import files
from samerun_cassettes.store import names

_CONFIGURATIONS = ("samerun.yaml", "samerun.yml")
# JSON and YAML are also reports, settings and manifests. A cassette shows one of its own keys near its start.
_CASSETTE_KEY = re.compile(
    rb'\A\W*(?:calls|log|request|response)"\s*:|(?:^|")(?:samerun|interactions|http_interactions)"?\s*:', re.MULTILINE
)
_COARSEST_CLOCK = 2.0  # seconds; two changes to a folder within this may leave it the same time


def is_cassette(path: str) -> bool:
    name = os.path.basename(path).lower()
    if name.startswith(".") or name in _CONFIGURATIONS or not name.endswith((*files.SUFFIXES, ".cassette.age")):
        return False
    if not name.endswith((".json", ".yaml", ".yml")):
        return True
    try:
        with open(path, "rb") as file:
            start = file.read(1 << 16).replace(b"\0", b"")  # UTF-16 too
    except OSError:
        return True  # whoever reads it says what is wrong with it
    if name.endswith(".json"):
        return bool(_CASSETTE_KEY.search(start))
    # A damaged YAML cassette has to fail a suite, not drop out of it, so only a configuration is passed over.
    return bool(_CASSETTE_KEY.search(start)) or not re.search(rb"(?m)^(?:hosts|secrets|shape|store|ingress):", start)


class _Listing(NamedTuple):
    version: tuple[int, int] | None  # the folder's inode and time of change; None if that is too recent to go by
    real: str
    stored: list[str]  # names
    plain: list[str]  # paths
    folders: list[str]


def _listing(folder: str, last: _Listing | None) -> _Listing:
    status = os.stat(folder)
    version = (status.st_ino, status.st_ctime_ns)
    if last and last.version == version:
        return last
    is_settled = time.time() - status.st_ctime > _COARSEST_CLOCK
    real, others, stored = os.path.realpath(folder), os.listdir(folder), []
    if os.path.basename(real) in names.KINDS:
        stored = list(filter(names.FILE_NAME.fullmatch, others))
        others = list(set(others).difference(stored)) if len(stored) < len(others) else []
    plain, folders = [], []
    for name in others:
        path = os.path.normpath(os.path.join(folder, name))
        if not os.path.isdir(path):
            plain.append(path)
        elif not (name.startswith(".") or os.path.islink(path)):
            folders.append(path)
    return _Listing(version if is_settled else None, real, stored, plain, folders)


class Tree:
    def __init__(self, top: str) -> None:
        """Raises CassetteError, as `refresh` does."""
        self._top = top
        self._listings: dict[str, _Listing] = {}
        self.refresh()

    def refresh(self) -> None:
        listings, folders = {}, [self._top]
        for folder in folders:
            try:
                listings[folder] = _listing(folder, self._listings.get(folder))
            except OSError as error:
                raise CassetteError(f"cannot read {folder}: {reason(error)}") from error
            folders += listings[folder].folders
        self._listings = listings

    def plain(self) -> Iterator[str]:
        """The files that are not a store's, whether cassettes or not."""
        return (path for listing in self._listings.values() for path in listing.plain)

    def stored(self, config: Config, digest: str = "") -> Iterator[str]:
        """Each living run of each store once. With a digest, only those of that run id."""
        stores: defaultdict[str, dict[names.StoredFile, str]] = defaultdict(dict)
        for folder, listing in self._listings.items():
            for name in [name for name in listing.stored if digest in name]:
                if entry := names.parse(f"{listing.real}/{name}"):
                    stores[os.path.dirname(listing.real)][entry] = os.path.normpath(os.path.join(folder, name))
        for paths in stores.values():
            yield from (paths[entry] for entry in names.living(paths, config))
