"""Does long work in another process. A thread would not do: one search of a large body holds the interpreter.

The process is started when it is first needed, so a run with no large call never pays for it. It is sent a function
and its arguments through a pipe, and ends when that closes. If it fails in any way, the work is done here instead.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from samerun_cassettes import limits

if TYPE_CHECKING:
    from subprocess import Popen

P = ParamSpec("P")
T = TypeVar("T")

WORTH_IT = limits.MIB  # no one pass over a smaller call takes more than a few milliseconds
_UNCOPIED = 5  # the pickle protocol that sends a bytearray without copying it


def python_running(module: str) -> list[str]:
    """The command for one of samerun's own modules. Nothing in the working folder can stand in for a library."""
    return [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", module]


class Aside:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None

    def run(self, function: Callable[P, T], *given: P.args, **named: P.kwargs) -> T:
        """The function may change only copies of its arguments, so it has to give back what it changes."""
        import pickle
        import subprocess

        try:
            self._process = process = self._process or subprocess.Popen(
                python_running(__name__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            pickle.dump((function, given, named), process.stdin, _UNCOPIED)
            process.stdin.flush()
            result: T = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            return function(*given, **named)
        return result

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    import pickle

    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed is taken for a result
    while True:
        function, given, named = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*given, **named), results, _UNCOPIED)
        results.flush()
        del given, named


if __name__ == "__main__":
    _serve()
