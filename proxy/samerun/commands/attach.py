"""`samerun attach`: the agent runs with the library, and a `Delivery` takes its HTTP to a proxy elsewhere.

This process lives as long as the agent, often as a container's first. It loads no proxy and needs no home.
"""

import asyncio
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from samerun.agent import environment, signals
from samerun.agent.launch import Agent, Launcher, LaunchOptions
from samerun.intercept.commands.reporter import Reporter
from samerun.intercept.commands.service import KIND, Commands
from samerun.intercept.delivery import Delivery
from samerun.intercept.policy import Policy
from samerun.intercept.remote import Remote
from samerun.intercept.watch import Watch
from samerun.reports import terminal
from samerun.session import reach
from samerun.threads import in_thread
from samerun_addons.sockets import descriptors
from samerun_addons.sockets.accepting import Acceptor
from samerun_addons.tasks import Tasks
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config

_LINGER = 1.0  # seconds in which to pass on what the agent sent just before it exited


def run(remote: Remote, ca: Path, command: Sequence[str], config: Config, intercept: bool | None) -> int:
    way_out = Upstream()
    certificate, trusted = environment.with_remote_trust(ca)
    plan = reach.for_recording(intercept, config.commands)
    signals.hold()
    launcher = Launcher(trusted, own_group=not signals.has_terminal(), certificate=certificate)
    agent = launcher.start(command, None, LaunchOptions(library=plan))
    # Only the agent is told, as without samerun: it stops its own workers and tools, in its own order.
    signals.pass_on(agent, ended := threading.Event(), to_group=False)
    return asyncio.run(_serve(agent, ended, remote, way_out, config))


def _warn(note: str) -> None:
    with suppress(OSError):  # a log that has closed must not fail a call
        terminal.warn([note])


def _exit_code(agent: Agent) -> int:
    """Process 1 inherits every orphan, and has to reap them."""
    while os.getpid() == 1:
        exited = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        if exited is None or exited.si_pid == agent.pid:
            break
        with suppress(ChildProcessError):
            os.waitpid(exited.si_pid, 0)
    return agent.exit_code()


async def _serve(agent: Agent, ended: threading.Event, remote: Remote, way_out: Upstream, config: Config) -> int:
    policy = Policy(config, has_way_out=remote.is_only_way)
    reporter = Reporter(remote, config.commands, _warn) if config.commands else None
    if reporter and remote.is_only_way:  # a command may not run until the proxy has agreed to take it
        await reporter.has_tried.wait()
    commands = Commands(config.commands, reporter) if reporter else None
    watch: Watch = Watch(agent, policy, lambda *connection: delivery.deliver(*connection))
    delivery: Delivery = Delivery(remote, watch.attempts, way_out, _warn)
    if commands and watch.interceptor:
        watch.interceptor.handlers[KIND] = commands.take

    serving = Tasks()

    def accept(client: socket.socket) -> None:
        watch.catch_up()  # the agent may have only just begun to listen where it now calls
        serving.start(delivery.take(client))

    server = Acceptor(agent.listener, accept, descriptors.warning(_warn))
    exit_code = await in_thread(lambda: _exit_code(agent))
    ended.set()
    if commands and reporter:
        await commands.close()
        await reporter.close(_LINGER)
    if open_connections := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(open_connections, timeout=_LINGER)
    server.close()
    await watch.close()
    return exit_code
