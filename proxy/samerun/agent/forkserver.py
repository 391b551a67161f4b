"""Starts the agents of a suite, each forked by a zygote: samerun has threads by then, and is slow to fork.

The zygote ends when samerun closes its socket or dies, and its agents end with it.
"""

import signal
import socket
import subprocess
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from msgspec import field

from samerun.agent import child, zygote
from samerun.agent.launch import BARE_PYTHON, Launcher, LaunchOptions, Output, Wait, hand_over
from samerun.agent.library import Wiring
from samerun_cassettes.errors import SamerunError


class Zygote(NamedTuple):
    pid: int
    control: socket.socket
    kill: Callable[[], None]
    wait: Wait

    def fork(self, setup: child.Setup, output: Output, channel: socket.socket | None) -> tuple[int, Wait]:
        """The zygote writes the child's id, and later its exit code, to `status`. The child itself reads `line`."""
        status, their_status = socket.socketpair()
        line, their_line = socket.socketpair()
        with status, line:
            replies = status.makefile("rb")

            def wait() -> int:
                with replies:
                    return int(replies.readline() or -signal.SIGKILL)

            try:
                with their_status, their_line:
                    socket.send_fds(self.control, [b"!"], [one.fileno() for one in (their_status, their_line, *output)])
                pid = int(replies.readline())
            except (OSError, ValueError) as error:
                replies.close()
                raise SamerunError("the process that starts the agents has ended") from error
            hand_over(line, setup, channel, wait)
        return pid, wait


class ForkServer(Launcher, frozen=True):
    _zygotes: dict[Hashable, Zygote] = field(default_factory=dict)

    def close(self) -> None:
        for one in self._zygotes.values():
            one.kill()
            one.wait()
            one.control.close()

    def _bare_zygote(self) -> Zygote:
        if None not in self._zygotes:
            control, theirs = socket.socketpair()
            with theirs:
                theirs.set_inheritable(True)
                command = [*BARE_PYTHON, zygote.__file__, str(theirs.fileno())]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False, process_group=0)
            self._zygotes[None] = Zygote(process.pid, control, process.kill, process.wait)
        return self._zygotes[None]

    def _spawn(
        self,
        command: Sequence[str],
        wiring: Wiring,
        output: Output | None,
        channel: socket.socket | None,
        options: LaunchOptions,
    ) -> tuple[int, Wait]:
        assert output
        parent = self._bare_zygote()
        return parent.fork(self._setup(command, wiring, options, parent.pid), output, channel)
