"""Serves an addon to one agent for as long as that agent lives."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from samerun.agent.launch import Agent
from samerun.intercept.attempts import Attempts
from samerun.intercept.policy import Policy
from samerun.intercept.watch import Watch
from samerun.session import leftovers
from samerun.threads import in_thread
from samerun_addons.engine.server import Engine, Listening
from samerun_addons.exchange import Addon
from samerun_addons.sockets import descriptors
from samerun_cassettes.words import listed

_GARBLED = "the agent sent the proxy something that is not valid HTTP; it was refused, and is no part of the run"
_GAVE_UP = (
    "a client gave up on its first call while samerun's proxy was still loading, which is no fault of the agent's; "
    "give that call a longer timeout, or replay with the `test` command, which loads the proxy before the agent starts"
)

Meanwhile = Callable[["asyncio.Future[int]", Watch], Awaitable[None]]


class AgentExit(NamedTuple):
    exit_code: int
    untrusted: tuple[str, ...]  # hosts whose certificate a client refused
    garbled: bool
    attempts: Attempts
    left_running: dict[int, str]
    gave_up: bool = False  # whether a client tired of waiting for the proxy to load
    was_full: bool = False  # whether a client was turned away for want of descriptors

    @property
    def notes(self) -> tuple[str, ...]:
        untrusted = tuple(f"a client gave up on samerun's certificate for {host}" for host in self.untrusted[:3])
        if self.gave_up:
            untrusted = (_GAVE_UP, *untrusted)
        if self.was_full:
            untrusted = (descriptors.shortage(), *untrusted)
        return (_GARBLED, *untrusted) if self.garbled else untrusted

    def left_running_note(self, fate: str) -> list[str]:
        names = listed(self.left_running.values())
        return [f"the agent exited and left {names} running, {fate}"] if names else []


async def serve_agent(
    engine: Engine, agent: Agent, addon: Addon, policy: Policy, meanwhile: Meanwhile | None = None
) -> AgentExit:
    """If this is cancelled or fails, the agent is killed. `meanwhile` is given the future of its exit code."""
    untrusted: dict[str, None] = {}
    garbled, gave_up, full = asyncio.Event(), asyncio.Event(), asyncio.Event()
    ended = in_thread(agent.exit_code)
    watch = Watch(agent, policy, lambda *connection: listening.adopt(*connection))
    commands = None
    if policy.commands and watch.interceptor:
        from samerun.intercept.commands.service import KIND, Commands
        from samerun_addons.replaying.replayer import Replay

        commands = Commands(policy.commands, addon, addon.matcher if isinstance(addon, Replay) else None)
        watch.interceptor.handlers[KIND] = commands.take
    listening: Listening = await engine.listen(
        agent.listener,
        addon,
        own_servers=watch,
        on_accept=watch.proxy_accepts,
        on_untrusted=untrusted.setdefault,
        on_garbled=garbled.set,
        on_gave_up=gave_up.set,
        on_full=full.set,
    )
    try:
        if meanwhile:
            await meanwhile(ended, watch)
        exit_code = await asyncio.shield(ended)
        left_running = await leftovers.outliving(agent)
    finally:
        if not ended.done():
            agent.signal(signal.SIGKILL)
            await asyncio.wait([ended])
        await listening.close()
        await watch.close()
        if commands:
            await commands.close()
        agent.close()
    return AgentExit(
        exit_code, tuple(untrusted), garbled.is_set(), watch.attempts, left_running, gave_up.is_set(), full.is_set()
    )
