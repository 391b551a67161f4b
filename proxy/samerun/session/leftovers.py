"""Processes that the agent leaves running when it exits: those in its seal, or in its own process group."""

import asyncio
import os
import signal
import time
from contextlib import suppress

from samerun.agent.launch import Agent

LINGER = 1.0  # seconds in which they may still finish, and their calls count


def _find(agent: Agent) -> dict[int, str]:
    found = {}
    with suppress(OSError):  # there is no /proc
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                is_in_group = agent.own_group and os.getpgid(pid) == agent.pid
                if is_in_group or (agent.seal and os.readlink(f"/proc/{pid}/ns/net") == agent.seal.namespace):
                    with open(f"/proc/{pid}/stat", errors="replace") as file:
                        name, _, rest = file.read().partition("(")[2].rpartition(") ")
                    if not rest.startswith("Z"):
                        found[pid] = name
    if agent.seal and agent.seal.inside.pid:
        found.pop(agent.seal.inside.pid, None)
    return found


async def outliving(agent: Agent) -> dict[int, str]:
    """Gives the names of those that are still there after a moment, by process id."""
    deadline = time.monotonic() + LINGER
    while (found := _find(agent)) and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return found


def end(processes: dict[int, str]) -> None:
    for pid in processes:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
