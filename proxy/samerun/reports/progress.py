"""Progress through many cassettes: a bar at a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from samerun.reports import terminal

_LOG_EVERY = 10.0


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    if sys.stderr.isatty():
        with click.progressbar(length=total, label="cassettes", show_pos=True, file=sys.stderr) as bar:
            yield lambda: bar.update(1)
        return
    done, logged = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, logged
        done += 1
        if time.monotonic() - logged > _LOG_EVERY and done < total:
            logged = time.monotonic()
            terminal.say(f"{done} of {total} cassettes done")

    yield advance
