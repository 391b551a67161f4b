"""Runs one agent as if samerun were not there: with samerun's own input, output and signals."""

import gc
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from samerun.agent import environment, signals
from samerun.agent.launch import DEFAULT_OPTIONS, Agent, Launcher, LaunchOptions
from samerun.reports import terminal

if TYPE_CHECKING:
    from samerun.intercept.policy import Policy
    from samerun.session.agent_proxy import AgentExit, Meanwhile
    from samerun_addons.exchange import Addon


def unsealed_note(agent: Agent) -> str:
    if agent.is_sealed_by_library:
        return (
            f"sealed by the preloaded library, with no namespace ({agent.unsealed_because}): "
            "a static program that ignores the proxy could go live"
        )
    return f"not sealed ({agent.unsealed_because}): a client that ignores the proxy could go live"


class ForegroundAgent:
    """An agent that is running, and whose requests wait in the socket's queue until `serve` is called."""

    def __init__(
        self, command: Sequence[str], *, seal: bool | None, live: bool, options: LaunchOptions, is_service: bool
    ) -> None:
        self._upstream = None
        self._certificate = trusted = environment.user_certificate()
        if live:
            from samerun_addons.upstream import Upstream

            self._upstream = Upstream()
            trusted = environment.with_usual_trust(trusted) if seal is False else trusted
        signals.hold()
        own_group = is_service or not signals.has_terminal()
        self.agent = Launcher(trusted, seal, own_group).start(command, None, options)
        self.ended = threading.Event()
        signals.pass_on(self.agent, self.ended)
        if self.agent.unsealed_because:
            terminal.warn([unsealed_note(self.agent)])

    @property
    def has_way_out(self) -> bool:
        """Whether samerun itself goes through a proxy."""
        return self._upstream is not None and any(self._upstream.hops.values())

    def serve(self, addon: "Addon", policy: "Policy", meanwhile: "Meanwhile | None" = None) -> "AgentExit":
        import asyncio

        from samerun.session.agent_proxy import serve_agent
        from samerun_addons.engine.server import Engine

        gc.freeze()  # so that no call waits while all that was imported is searched for garbage
        gc.enable()
        try:
            return asyncio.run(
                serve_agent(Engine(self._certificate.parent, self._upstream), self.agent, addon, policy, meanwhile)
            )
        finally:
            self.ended.set()


@contextmanager
def running_in_foreground(
    command: Sequence[str],
    *,
    seal: bool | None,
    live: bool,
    options: LaunchOptions = DEFAULT_OPTIONS,
    is_service: bool = False,
) -> Iterator[ForegroundAgent]:
    """`live` is whether anything may be forwarded. If the block fails, the agent does not outlive it.

    A service has a process group of its own even at a terminal, so that all of it can be stopped.
    """
    foreground = ForegroundAgent(command, seal=seal, live=live, options=options, is_service=is_service)
    try:
        yield foreground
    finally:
        if not foreground.ended.is_set():
            foreground.agent.signal(signal.SIGKILL)
