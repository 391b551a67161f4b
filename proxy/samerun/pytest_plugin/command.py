"""Finds the `samerun` command that is to be this session's proxy."""

import os
import shutil
import sys
from importlib.util import find_spec
from typing import NamedTuple

import pytest

VARIABLE = "SAMERUN_COMMAND"
ADVICE = (
    f"Install samerun in an environment of its own, as pipx does, and put its command on PATH or name it in {VARIABLE}."
)


class ProxyError(Exception):
    """There is no proxy that can serve the test."""


class Command(NamedTuple):
    words: tuple[str, ...]
    environment: dict[str, str]

    def __str__(self) -> str:
        return " ".join(self.words)


def find(config: pytest.Config) -> Command:
    """The one that the variable names, or else the samerun of this Python, or else the one on PATH."""
    named = os.path.expanduser(os.environ.get(VARIABLE, ""))
    if not named and find_spec("samerun_addons"):
        # -P keeps the suite's own modules from standing in for samerun's.
        return Command((sys.executable, "-P", "-m", "samerun"), dict(os.environ))
    program = shutil.which(config.invocation_params.dir / named if os.sep in named else named or "samerun")
    if program is None:
        missing = f"{VARIABLE} is {named}, which is no program" if named else "there is no samerun command on PATH"
        raise ProxyError(f"{missing}. {ADVICE}")
    # These would give samerun the suite's packages in place of its own.
    kept = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    return Command((os.path.abspath(program),), kept)
