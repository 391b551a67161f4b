"""Serves an addon to one agent for as long as that agent lives."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from samerun.agent.launch import Agent
from samerun.threads import in_thread
from samerun_addons.engine.server import Engine
from samerun_addons.exchange import Addon

_GARBLED = "the agent sent the proxy something that is not valid HTTP; it was refused, and is no part of the run"


class AgentExit(NamedTuple):
    exit_code: int
    untrusted: tuple[str, ...]  # hosts whose certificate a client refused
    garbled: bool = False

    @property
    def notes(self) -> tuple[str, ...]:
        untrusted = tuple(
            f"a client gave up on samerun's certificate for {host}; `samerun doctor -- COMMAND` says what to set"
            for host in self.untrusted[:3]
        )
        return (_GARBLED, *untrusted) if self.garbled else untrusted


def _exit_code(agent: Agent) -> int:
    code = agent.wait()
    return code if code >= 0 else 128 - code


async def serve_agent(
    engine: Engine,
    agent: Agent,
    addon: Addon,
    meanwhile: Callable[["asyncio.Future[int]"], Awaitable[None]] | None = None,
) -> AgentExit:
    """If this is cancelled or fails, the agent is killed. `meanwhile` is given the future of its exit code."""
    untrusted: dict[str, None] = {}
    garbled = asyncio.Event()
    ended = in_thread(lambda: _exit_code(agent))
    listening = await engine.listen(agent.listener, addon, on_untrusted=untrusted.setdefault, on_garbled=garbled.set)
    try:
        if meanwhile:
            await meanwhile(ended)
        exit_code = await asyncio.shield(ended)
    finally:
        if not ended.done():
            agent.signal(signal.SIGKILL)
            await asyncio.wait([ended])
        await listening.close()
        agent.close()
    return AgentExit(exit_code, tuple(untrusted), garbled.is_set())
