"""Starts the agent with the proxy's socket already listening, so that the proxy can load while the agent does."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from msgspec import Struct
from msgspec.structs import replace

from samerun.agent import child, environment, limits, seal
from samerun.agent.library import Plan, Wiring
from samerun.agent.mounts import Mounts
from samerun.agent.seal import LibrarySockets, Seal
from samerun_cassettes.errors import SamerunError, reason

Output = tuple[IO[bytes], IO[bytes]]
Wait = Callable[[], int]  # blocks, and gives the exit code, or minus the signal that ended the process

BARE_PYTHON = (sys.executable, "-IS")  # which loads nothing of the user's, and so starts no thread
_TRAMPOLINE = "import sys; sys.path.append(sys.argv[1]); from samerun.agent.child import main; main()"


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
    library: Plan | None = None
    mounts: Mounts | None = None


DEFAULT_OPTIONS = LaunchOptions()


class Agent(Struct, frozen=True):
    pid: int
    wait: Wait
    listener: socket.socket
    own_group: bool
    seal: Seal | None = None
    unsealed_because: str = ""
    library: LibrarySockets | None = None
    is_sealed_by_library: bool = False
    is_intercepted: bool = False
    program: str = ""  # the first word of its command

    @property
    def sealed(self) -> bool:
        return self.seal is not None

    def exit_code(self) -> int:
        """Waits for its end. A signal is counted as a shell counts it."""
        code = self.wait()
        return code if code >= 0 else 128 - code

    def close(self) -> None:
        for one in (self.listener, *(self.library or ())):
            one.close()
        if self.seal:
            self.seal.close()

    def signal(self, number: int, *, to_group: bool = True) -> None:
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if self.own_group and to_group else os.kill)(self.pid, number)


def _has_one_thread() -> bool:
    """False where that cannot be known. `threading` does not see the threads of a native library."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def hand_over(line: socket.socket, setup: child.Setup, channel: socket.socket | None, wait: Wait) -> None:
    """Gives a waiting child its setup. It fails as `Popen` does, and then leaves no process."""
    try:
        failure = child.send_setup(line, setup, channel)
    except OSError as error:
        raise SamerunError(f"the process that was to become the agent has ended, with {wait()}") from error
    if not failure:
        return
    wait()
    if failure == child.UNPREPARED:
        raise subprocess.SubprocessError("the agent's process could not be prepared")
    raise CommandError(setup["command"][0], OSError(int(failure), os.strerror(int(failure))))


class Launcher(Struct, frozen=True):
    trusted: Path
    seal: bool | None = False  # None is to seal where that is allowed
    own_group: bool = True
    certificate: Path | None = None  # as in `Wiring`

    def start(
        self,
        command: Sequence[str],
        output: Output | None = None,
        options: LaunchOptions = DEFAULT_OPTIONS,
    ) -> Agent:
        """With `output` the agent writes to those two files and has no input; else it keeps samerun's own."""
        assert threading.current_thread() is threading.main_thread(), "the agent would end with this thread"
        agent = self._start(command, output, options)
        return replace(agent, is_intercepted=bool(options.library and options.library.intercepts), program=command[0])

    def _start(self, command: Sequence[str], output: Output | None, options: LaunchOptions) -> Agent:
        why_not, control = "", f"samerun-{os.urandom(8).hex()}" if options.library else ""
        if self.seal is not False:
            ours, theirs = socket.socketpair()
            with ours:
                try:
                    with theirs, suppress(subprocess.SubprocessError):  # the reason comes through the channel
                        pid, wait = self._spawn(
                            command, Wiring(seal.PORT, seal.REDIRECT_PORT, control), output, theirs, options
                        )
                    made = seal.receive(ours, len(options.ports), bool(control))
                    return Agent(pid, wait, made.listener, self.own_group, made, library=made.library)
                except OSError as error:
                    why_not = reason(error)
            if self.seal:
                raise SealError(f"cannot seal the replay in a network namespace ({why_not}); --no-seal does without")
        try:
            listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
            sockets = LibrarySockets.listening(control, 0) if control else None
        except OSError as error:
            raise SamerunError(f"cannot listen on loopback: {reason(error)}") from error
        is_only_seal = bool(why_not and options.library and options.library.intercepts)
        redirect_port = sockets.redirected.getsockname()[1] if sockets else 0
        wiring = Wiring(listener.getsockname()[1], redirect_port, control, is_only_seal, certificate=self.certificate)
        try:
            pid, wait = self._spawn(command, wiring, output, None, options)
        except BaseException:
            for one in (listener, *(sockets or ())):
                one.close()
            raise
        return Agent(pid, wait, listener, self.own_group, None, why_not, sockets, is_only_seal)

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

    def _setup(self, command: Sequence[str], wiring: Wiring, options: LaunchOptions, parent: int) -> child.Setup:
        return child.Setup(
            command=list(command),
            variables=environment.for_agent(wiring, self.trusted, options.library, dict(options.variables)),
            folder=str(options.folder) if options.folder else None,
            ports=list(options.ports),
            control=wiring.control,
            mounts=options.mounts,
            descriptors=limits.raise_descriptors(),
            parent=parent if self.own_group else None,  # in samerun's own group, what kills that reaches the agent
        )

    def _spawn(
        self,
        command: Sequence[str],
        wiring: Wiring,
        output: Output | None,
        channel: socket.socket | None,
        options: LaunchOptions,
    ) -> tuple[int, Wait]:
        """See `child` for why there are two ways here, and a third in `forkserver`."""
        setup = self._setup(command, wiring, options, os.getpid())
        if _has_one_thread():
            process = self._popen(
                command,
                output,
                cwd=options.folder,
                env=setup["variables"],
                preexec_fn=lambda: child.prepare(setup, channel),
            )
            return process.pid, process.wait
        line, theirs = socket.socketpair()
        with line:
            with theirs:
                theirs.set_inheritable(True)
                root = str(Path(__file__).parents[2])
                process = self._popen([*BARE_PYTHON, "-c", _TRAMPOLINE, root, str(theirs.fileno())], output)
            hand_over(line, setup, channel, process.wait)
        return process.pid, process.wait

    def _popen(self, command: Sequence[str], output: Output | None, **more: Any) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if output else None,
                stdout=output[0] if output else None,
                stderr=output[1] if output else None,
                close_fds=False,  # samerun's own are not inheritable, and one that the shell opened is the agent's
                process_group=0 if self.own_group else None,
                **more,
            )
        except OSError as error:
            raise CommandError(command[0], error) from error
