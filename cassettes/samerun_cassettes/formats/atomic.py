"""Private files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def create_beside(target: Path, suffix: str) -> tuple[Path, IO[bytes]]:
    """A new file that only its owner can read, in the target's folder, which is made if need be."""
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(f"{target.name[:200]}.{os.urandom(3).hex()}{suffix}")
    return path, open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def is_special(target: Path) -> bool:
    """Whether the target is a folder, a pipe or a device such as /dev/stdout, which a rename must not replace."""
    return target.exists() and not target.is_file()


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """Gives a file that takes the target's place if the block ends well. Raises OSError."""
    if is_special(target):
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    path, file = create_beside(target, ".tmp")
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(path, target)
    finally:
        with suppress(OSError):
            path.unlink()
