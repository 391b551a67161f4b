"""Finds a run by its id, in a bucket or under a folder, at a cost that does not grow with the runs before it.

A bucket can be listed only by time, so it is searched newest first: the last minutes, then eight times as far back, and
so on, until the run is found. Each listing is remembered for a second for every thousand files in it. So an unknown id
asks the bucket for the last minutes and for what is quick to list, and for the whole of a large store only seldom.
"""

import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import names, sources
from samerun_cassettes.store.base import S3
from samerun_cassettes.store.opening import store_at
from samerun_cassettes.store.tree import Tree, is_cassette

_AGES = (*[600 * 8**power for power in range(5)], math.inf)  # seconds, from ten minutes to four weeks
_FILES_A_SECOND = 1000
_FRESH = 5.0  # seconds for which a listing that has the run is good enough, however short it is


class _InFolder:
    def __init__(self, top: str, config: Config, identity: Path | None) -> None:
        self._tree, self._config, self._identity = Tree(top), config, identity
        self._lock = threading.Lock()
        self._plain: dict[str, str] = {}  # the digest of each cassette that is not a store's
        self._read_plain()

    def newest_first(self, digest: str) -> Iterator[str]:
        with self._lock:
            self._tree.refresh()
            self._read_plain()
            found = [path for path, own in self._plain.items() if own == digest]
            found += self._tree.stored(self._config, digest)
        return iter(sorted(found, key=os.path.basename, reverse=True))

    def forget(self, name: str) -> bool:
        return not os.path.lexists(name)

    def _read_plain(self) -> None:
        self._plain = {
            path: self._plain.get(path) or self._digest(path)
            for path in self._tree.plain()
            if path in self._plain or is_cassette(path)
        }

    def _digest(self, path: str) -> str:
        return names.digest(sources.read(path, self._config, self._identity).run.id or Path(path).stem)


class _Listing(NamedTuple):
    began: float
    keys: list[str]

    def with_digest(self, digest: str) -> list[names.StoredFile]:
        return [entry for key in self.keys if digest in key and (entry := names.at_key(key))]


class _InBucket:
    def __init__(self, url: str, config: Config) -> None:
        self._store, self._config = store_at(url), config
        self._locks = {age: threading.Lock() for age in _AGES}  # a search far back does not hold up a recent run's
        self._listings = {_AGES[0]: self._list(_AGES[0])}  # now, so that a bucket that cannot be read is told at once

    def newest_first(self, digest: str) -> Iterator[str]:
        seen: set[names.StoredFile] = set()
        given: set[names.Identity] = set()
        for age in _AGES:
            seen.update(self._younger_than(age, digest))
            for entry in reversed(names.living(seen, self._config)):
                if entry.identity not in given:
                    given.add(entry.identity)
                    yield self._store.name(entry)

    def forget(self, name: str) -> bool:
        """Drops the listings that have this file, if the bucket has it no longer. Gives whether that is so."""
        entry = names.parse(name)
        if not entry or self._store.has(entry):
            return False
        for age, listing in list(self._listings.items()):
            if entry.key in listing.keys:
                self._listings.pop(age, None)
        return True

    def _younger_than(self, age: float, digest: str) -> list[names.StoredFile]:
        with self._locks[age]:
            if listing := self._listings.get(age):
                found, good_for = listing.with_digest(digest), float(len(listing.keys) // _FILES_A_SECOND)
                if found:
                    good_for = max(good_for, _FRESH)
                elif age == _AGES[0]:
                    good_for = 0  # it may have been stored just now
                if abs(time.time() - listing.began) < good_for:
                    return found
            listing = self._listings[age] = self._list(age)
            return listing.with_digest(digest)

    def _list(self, age: float) -> _Listing:
        now = time.time()
        return _Listing(now, [key for tier in names.TIERS for key in self._store.keys(tier, now - age)])


class Catalog:
    """May be used from several threads. A plain file that has no run id goes by its name, less the suffix."""

    def __init__(self, location: str, config: Config, identity: Path | None) -> None:
        self._config, self._identity, location = config, identity, sources.spelled(location)
        self._runs = _InBucket(location, config) if location.startswith(S3) else _InFolder(location, config, identity)

    def load(self, run_id: str) -> Cassette | None:
        """Of several cassettes with this id, the newest that is exact, or else the first. Raises SamerunError."""
        return self._load(names.digest(run_id), may_repeat=True)

    def _load(self, digest: str, *, may_repeat: bool) -> Cassette | None:
        cassette = None
        for name in self._runs.newest_first(digest):
            try:
                cassette = sources.read(name, self._config, self._identity)
            except SamerunError:
                if may_repeat and self._runs.forget(name):  # a later revision may have taken its place
                    return self._load(digest, may_repeat=False)
                raise
            if not (cassette.outcome and cassette.outcome.inexact):
                break
        return cassette
