"""Writes what `--report` asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from samerun_cassettes.errors import SamerunError, reason
from samerun_cassettes.formats import atomic
from samerun_cassettes.syntax import jsontext


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    if path.suffix.lower() in (".cassette", ".har", ".yaml", ".yml") and path.exists():
        raise SamerunError(f"cannot write {path}: a report would replace what may be a cassette; give another name")
    try:
        yield
    except OSError as error:
        raise SamerunError(f"cannot write {path}: {reason(error)}") from error


def check_writable(*paths: Path | None) -> None:
    """Fails before the work rather than after it."""
    for path in filter(None, paths):
        with _writing(path):
            if path.is_dir():
                raise IsADirectoryError("it is a folder")
            if not atomic.is_special(path):
                draft, file = atomic.create_beside(path.resolve(), ".tmp")
                file.close()
                draft.unlink()


def write(path: Path, data: bytes) -> None:
    with _writing(path), atomic.replacing(path) as file:
        file.write(data)


def write_report(path: Path | None, record: object, page: Callable[[], bytes]) -> None:
    if path is not None:
        is_page = path.suffix.lower() in (".html", ".htm")
        write(path, page() if is_page else msgspec.json.format(jsontext.dump(record)) + b"\n")
