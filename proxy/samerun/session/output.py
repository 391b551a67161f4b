"""Reads back what a process wrote to a file."""

import os
from typing import IO

_MOST_READ = 8 << 20
_LAST_LINES = 8
_WIDEST = 500


def end_of(log: IO[bytes]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - _MOST_READ, 0))
    return log.read().decode(errors="replace")


def quoted_end(output: str) -> list[str]:
    return [f"| {line[:_WIDEST]}" for line in output.splitlines()[-_LAST_LINES:]]
