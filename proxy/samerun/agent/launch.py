"""Starts the agent with the proxy's socket already listening, so that the proxy can load while the agent does."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from samerun.agent import environment, seal
from samerun_cassettes.errors import SamerunError, reason


class CommandError(SamerunError):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        super().__init__(f"cannot run {program}: {'command not found' if missing else reason(error)}")
        self.exit_code = 127 if missing else 126


class SealError(SamerunError):
    pass


class Agent(Struct, frozen=True):
    pid: int
    wait: Callable[[], int]  # blocks, and gives the exit code, or minus the signal that ended it
    listener: socket.socket
    own_group: bool
    spare: socket.socket | None = None  # a socket inside the seal, if there is one
    unsealed_because: str = ""

    @property
    def sealed(self) -> bool:
        return self.spare is not None

    def close(self) -> None:
        self.listener.close()
        if self.spare:
            self.spare.close()

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if self.own_group else os.kill)(self.pid, number)


class Launcher(Struct, frozen=True):
    trusted: Path
    seal: bool | None = False  # None is to seal where that is allowed
    own_group: bool = True

    def start(self, command: Sequence[str], output: tuple[IO[bytes], IO[bytes]] | None = None) -> Agent:
        """With `output` the agent writes to those two files and has no input; else it keeps samerun's own."""
        why_not = ""
        if self.seal is not False:
            ours, theirs = socket.socketpair()
            with ours:
                try:
                    with theirs, suppress(subprocess.SubprocessError):  # the reason comes through the channel
                        pid, wait = self._spawn(command, seal.PORT, output, theirs)
                    listener, spare = seal.receive(ours)
                    return Agent(pid, wait, listener, self.own_group, spare)
                except OSError as error:
                    why_not = reason(error)
            if self.seal:
                raise SealError(f"cannot seal the replay in a network namespace ({why_not}); --no-seal does without")
        try:
            listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        except OSError as error:
            raise SamerunError(f"cannot listen on loopback: {reason(error)}") from error
        try:
            pid, wait = self._spawn(command, listener.getsockname()[1], output, None)
        except BaseException:
            listener.close()
            raise
        return Agent(pid, wait, listener, self.own_group, None, why_not)

    def close(self) -> None:
        """No more agents will be started."""

    def _spawn(
        self,
        command: Sequence[str],
        port: int,
        output: tuple[IO[bytes], IO[bytes]] | None,
        channel: socket.socket | None,
    ) -> tuple[int, Callable[[], int]]:
        def prepare() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if channel:
                seal.enter(channel)
            if self.own_group:
                seal.end_with_parent()

        try:
            process = subprocess.Popen(
                command,
                env=environment.for_agent(port, self.trusted),
                stdin=subprocess.DEVNULL if output else None,
                stdout=output[0] if output else None,
                stderr=output[1] if output else None,
                close_fds=False,  # samerun's own are not inheritable, and one that the shell opened is the agent's
                preexec_fn=prepare,
                process_group=0 if self.own_group else None,
            )
        except OSError as error:
            raise CommandError(command[0], error) from error
        return process.pid, process.wait
