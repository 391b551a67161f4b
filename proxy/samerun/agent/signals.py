"""Passes samerun's signals on to the agent, each exactly once. samerun itself stays, to finish its work.

At a terminal the agent shares samerun's process group, so that it can read and be suspended, and what the terminal
sends reaches it directly. Elsewhere it has a group of its own, and gets only what is passed on.
"""

import os
import signal
import sys
import threading

from samerun.agent.launch import Agent

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_FROM_KERNEL = 0x80


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY))
    except OSError:
        return False
    return True


def hold() -> None:
    """Keeps signals waiting. Call it before any thread or the agent is started."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)


def _next_signal() -> tuple[int, bool]:
    """A signal, and whether the terminal sent it."""
    if sys.platform == "linux":
        info = signal.sigwaitinfo(_PASSED_ON)
        return info.si_signo, info.si_code == _FROM_KERNEL and info.si_signo != signal.SIGHUP
    number = signal.sigwait(_PASSED_ON)
    return number, number in (signal.SIGINT, signal.SIGQUIT)


def pass_on(agent: Agent, ended: threading.Event, *, to_group: bool = True) -> None:
    def relay() -> None:
        while True:
            number, from_terminal = _next_signal()
            if not ended.is_set() and (agent.own_group or not from_terminal):
                agent.signal(number, to_group=to_group)

    threading.Thread(target=relay, daemon=True).start()
