"""`--preload`: a Python agent is forked from a process that has imported its SDK, and has run nothing else."""

import os
import re
import signal
import socket
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from samerun.agent import environment, zygote
from samerun.agent.forkserver import ForkServer, Zygote
from samerun.agent.launch import DEFAULT_OPTIONS, Agent, Launcher, LaunchOptions, Output, Wait
from samerun.agent.library import Plan, Wiring
from samerun_cassettes.errors import SamerunError

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")


def _split(command: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The interpreter with its own options, and what it is to run."""
    at = 1
    while at < len(command) and command[at].startswith("-") and command[at] not in ("-m", "-c"):
        at += 2 if command[at] in ("-X", "-W") else 1
    needed = 2 if command[at : at + 1] in (["-m"], ["-c"]) else 1
    if not _PYTHON.fullmatch(Path(command[0]).name) or len(command) < at + needed:
        raise SamerunError("--preload needs a command like `python agent.py` or `python -m agent`")
    return tuple(command[:at]), list(command[at:])


class Preloader(ForkServer, frozen=True):
    modules: Sequence[str] = ()

    def _zygote(self, command: Sequence[str], options: LaunchOptions) -> tuple[Zygote, list[str]]:
        """The process that forks this command, which is started if need be, and what it is to run."""
        interpreter, arguments = _split(list(command))
        # What a module imports depends on where the agent lies, so a baseline and a candidate may each need their own.
        folder = os.path.abspath(options.folder or ".")
        beside_script = os.path.dirname(os.path.realpath(os.path.join(folder, arguments[0])))
        first_path = {"-m": folder, "-c": ""}.get(arguments[0], beside_script)
        # The library has to be loaded from the start. It is idle until a child has its own settings.
        variables = tuple(pair for pair in options.variables if pair[0] != "PWD")
        inherited = LaunchOptions(options.folder, variables, library=Plan() if options.library else None)
        key = (*interpreter, first_path, inherited)
        if key not in self._zygotes:
            control, theirs = socket.socketpair()
            theirs.set_inheritable(True)
            with tempfile.TemporaryFile() as log:
                with theirs:
                    loader = [*interpreter, zygote.__file__, str(theirs.fileno()), first_path, *self.modules]
                    process = Launcher(self.trusted, self.seal).start(loader, (log, log), inherited)
                process.close()  # nobody answers what an import asks for: it belongs to no replay
                if not control.recv(1):
                    control.close()
                    process.wait()
                    log.seek(0)
                    why = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise SamerunError(f"cannot preload {', '.join(self.modules)}: {why}")
            self._zygotes[key] = Zygote(process.pid, control, partial(process.signal, signal.SIGKILL), process.wait)
        return self._zygotes[key], arguments

    def start(
        self,
        command: Sequence[str],
        output: Output | None = None,
        options: LaunchOptions = DEFAULT_OPTIONS,
    ) -> Agent:
        self._zygote(command, options)  # first, so that a failure to start it is not taken for a failure to seal
        return super().start(command, output, options)

    def _spawn(
        self,
        command: Sequence[str],
        wiring: Wiring,
        output: Output | None,
        channel: socket.socket | None,
        options: LaunchOptions,
    ) -> tuple[int, Wait]:
        assert output
        parent, arguments = self._zygote(command, options)
        setup = self._setup(arguments, wiring, options, parent.pid)
        # It has the rest, and what its imports set.
        setup["variables"] = environment.wired(wiring, self.trusted, options.library, dict(options.variables))
        setup["descriptors"] = None
        return parent.fork(setup, output, channel)
