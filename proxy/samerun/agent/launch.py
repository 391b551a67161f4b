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


class RunError(SamerunError):
    """One run cannot go on, though the others of a suite can."""


class LaunchOptions(Struct, frozen=True):
    """What one agent is started in."""

    folder: Path | None = None
    variables: tuple[tuple[str, str], ...] = ()  # on top of samerun's own environment
    ports: tuple[int, ...] = ()  # samerun listens on these inside the seal
    spares: int = 0  # how many connections samerun will make to a port inside the seal


DEFAULT_OPTIONS = LaunchOptions()


class Agent(Struct, frozen=True):
    pid: int
    wait: Callable[[], int]  # blocks, and gives the exit code, or minus the signal that ended it
    listener: socket.socket
    own_group: bool
    sealed: bool = False
    allowed: Sequence[socket.socket] = ()  # the listeners on `LaunchOptions.ports`, if it is sealed
    spares: Sequence[socket.socket] = ()  # unconnected sockets inside the seal
    unsealed_because: str = ""

    def close(self) -> None:
        for one in (self.listener, *self.allowed, *self.spares):
            one.close()

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if self.own_group else os.kill)(self.pid, number)


class Launcher(Struct, frozen=True):
    trusted: Path
    seal: bool | None = False  # None is to seal where that is allowed
    own_group: bool = True

    def start(
        self,
        command: Sequence[str],
        output: tuple[IO[bytes], IO[bytes]] | None = None,
        options: LaunchOptions = DEFAULT_OPTIONS,
    ) -> Agent:
        """With `output` the agent writes to those two files and has no input; else it keeps samerun's own."""
        why_not = ""
        if self.seal is not False:
            ours, theirs = socket.socketpair()
            with ours:
                try:
                    with theirs, suppress(subprocess.SubprocessError):  # the reason comes through the channel
                        pid, wait = self._spawn(command, seal.PORT, output, theirs, options)
                    ports = len(options.ports)
                    listener, *rest = seal.receive(ours, 1 + ports + options.spares)
                    return Agent(pid, wait, listener, self.own_group, True, rest[:ports], rest[ports:])
                except OSError as error:
                    why_not = reason(error)
            if self.seal:
                raise SealError(f"cannot seal the replay in a network namespace ({why_not}); --no-seal does without")
        try:
            listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        except OSError as error:
            raise SamerunError(f"cannot listen on loopback: {reason(error)}") from error
        try:
            pid, wait = self._spawn(command, listener.getsockname()[1], output, None, options)
        except BaseException:
            listener.close()
            raise
        return Agent(pid, wait, listener, self.own_group, unsealed_because=why_not)

    def will_seal(self) -> bool:
        """Where that is left to the system, a process is sealed to find out."""
        if self.seal is not None:
            return self.seal
        probe = Launcher(self.trusted, None).start(["/bin/sh", "-c", ":"])
        probe.wait()
        probe.close()
        return probe.sealed

    def close(self) -> None:
        """No more agents will be started."""

    def _spawn(
        self,
        command: Sequence[str],
        port: int,
        output: tuple[IO[bytes], IO[bytes]] | None,
        channel: socket.socket | None,
        options: LaunchOptions,
    ) -> tuple[int, Callable[[], int]]:
        def prepare() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if channel:
                seal.enter(channel, options.ports, options.spares)
            if self.own_group:
                seal.end_with_parent()

        try:
            process = subprocess.Popen(
                command,
                cwd=options.folder,
                env=environment.for_agent(port, self.trusted, dict(options.variables)),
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
