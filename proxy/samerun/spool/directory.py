"""The private folder in which one process's runs wait: journals, and an outbox of encoded cassettes.

Invariants:
- Each store has a folder of its own in the spool, so a run never reaches another store than it was recorded for.
- In that, each process locks a folder of its own. Whatever lies in one that is not locked was left by a process that
  is gone, and the next to start takes it over.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samerun.spool.journal import RUN
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError, reason
from samerun_cassettes.store import names
from samerun_cassettes.store.base import S3, Store
from samerun_cassettes.store.folder import Folder


def home_of(store: Store, spool: Path | None) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    where = store.location if store.location.startswith(S3) else os.path.realpath(store.location)
    return (spool or Path(cache, "samerun", "spool")).absolute() / names.digest(where)


@contextmanager
def _locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _abandoned(home: Path) -> list[Path]:
    """The caller holds the lock on `home`, so nobody else can take these."""
    found = []
    for folder in filter(Path.is_dir, home.iterdir()):
        with suppress(BlockingIOError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            found.append(folder)
    return found


def _worth_keeping(folder: Path) -> list[str]:
    return [path.name for path in folder.glob(f"*{RUN}")] + [entry.key for entry in Folder(folder).entries()]


class Spool:
    def __init__(self, home: Path) -> None:
        """Never fails, since a proxy that cannot restart on a full disk would stop the traffic. See `problem`."""
        self.folder = home / os.urandom(6).hex()
        self.outbox = Folder(self.folder)
        self.journals: dict[str, int] = {}
        self.in_outbox: dict[names.StoredFile, int] = {}
        self.problem = ""
        self._lock: int | None = None
        try:
            home.parent.mkdir(0o700, parents=True, exist_ok=True)
            home.mkdir(0o700, exist_ok=True)
            with _locked(home):
                abandoned = _abandoned(home)
                self.outbox.create()
                self._lock = os.open(self.folder, os.O_RDONLY)
                fcntl.flock(self._lock, fcntl.LOCK_EX)
                for folder in abandoned:
                    for name in _worth_keeping(folder):
                        os.replace(folder / name, self.folder / name)
                    shutil.rmtree(folder, ignore_errors=True)
            latest: dict[str, Path] = {}
            for path in sorted(self.folder.glob(f"*{RUN}"), reverse=True):
                if latest.setdefault(names.stem_of(path.stem), path) != path:
                    path.unlink()  # its recorder died just after it had written the next revision
            self.journals = {path.stem: path.stat().st_size for path in latest.values()}
            self.in_outbox = {entry: (self.folder / entry.key).stat().st_size for entry in self.outbox.entries()}
        except OSError as error:
            self.problem = f"cannot use the spool {home}: {reason(error)}"
        except SamerunError as error:
            self.problem = str(error)

    def close(self) -> None:
        with suppress(OSError, SamerunError), _locked(self.folder.parent):
            if not _worth_keeping(self.folder):
                shutil.rmtree(self.folder)
        if self._lock is not None:
            os.close(self._lock)


def collect(home: Path, config: Config) -> int:
    """Deletes what has expired in the folders of recorders that are gone. Gives how many files that was."""
    oldest, count = time.time() - names.lifetime(config.store.retain, "full"), 0
    try:
        with suppress(FileNotFoundError), _locked(home):
            for folder in _abandoned(home):
                count += len(Folder(folder).collect(config))
                for path in filter(Path.is_file, folder.iterdir()):
                    if path.suffix != RUN or path.stat().st_mtime <= oldest:
                        path.unlink()
                        count += 1
                if not _worth_keeping(folder):
                    shutil.rmtree(folder)
    except OSError as error:
        raise SamerunError(f"cannot clean the spool {home}: {reason(error)}") from error
    return count
