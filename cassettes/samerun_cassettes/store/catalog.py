"""Finds a run by its id, in a store or a folder of cassettes."""

import os
import threading
import time
from collections import defaultdict
from pathlib import Path

from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import names, sources
from samerun_cassettes.store.base import S3

_FRESH = 5.0  # seconds for which a listing that has the run is good enough


class Catalog:
    """May be used from several threads. A plain file that has no run id goes by its name, less the suffix."""

    def __init__(self, location: str, config: Config, identity: Path | None) -> None:
        self._location, self._config, self._identity = location, config, identity
        self._lock = threading.Lock()
        self._digests: dict[str, str] = {}
        self._list()

    def _digest(self, name: str) -> str:
        if entry := names.parse(name if name.startswith(S3) else os.path.abspath(name)):
            return entry.digest
        return names.digest(sources.read(name, self._config, self._identity).run.id or Path(name).stem)

    def _list(self) -> None:
        began = time.time()
        found = sources.find([self._location], self._config)
        self._digests = {name: self._digests.get(name) or self._digest(name) for name in found}
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        for name in sorted(found, key=os.path.basename):
            self._names[self._digests[name]].append(name)
        self._listed = began  # only now, or a listing that failed would pass the old one off as fresh

    def load(self, run_id: str) -> Cassette | None:
        """Of several cassettes with this id, the newest that is exact, or else the first. Raises SamerunError."""
        digest = names.digest(run_id)
        with self._lock:
            known = [names.parse(name) for name in self._names.get(digest, ())]
            has_aged = any(entry and entry.is_expired(self._config) for entry in known)
            if not known or has_aged or abs(time.time() - self._listed) > _FRESH:
                self._list()
            found = self._names.get(digest, [])
        cassette = None
        for name in reversed(found):
            cassette = sources.read(name, self._config, self._identity)
            if not (cassette.outcome and cassette.outcome.inexact):
                break
        return cassette
