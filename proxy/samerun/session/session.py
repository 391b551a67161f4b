"""One replay of one cassette by one agent: `--before`, the agent's start, the addon, and the verdict.

What a replay changes in the agent's surroundings is decided in `Session.__init__`, and nowhere else.
"""

import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from samerun.agent.command import with_labels
from samerun.agent.launch import Agent, Launcher, LaunchOptions, RunError
from samerun.intercept.commands import placeholders
from samerun.session import clock, folders, reach
from samerun.session.advice import Advice
from samerun.session.files import Files
from samerun.session.foreground import running_in_foreground
from samerun.session.settings import Forking, Settings
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette, Request

if TYPE_CHECKING:
    from samerun.session.supervisor import Supervisor
    from samerun.session.verdict import Verdict
    from samerun_addons.engine.server import Engine
    from samerun_addons.replaying.replayer import Replay
    from samerun_cassettes.matching.divergence import Divergence


class Program(NamedTuple):
    """The agent. Its command may hold `{label}`, and its variables add to samerun's own environment."""

    command: Sequence[str]
    folder: Path | None = None
    variables: Mapping[str, str] = {}


def _require_ingress(cassette: Cassette) -> None:
    if not (cassette.outcome and cassette.outcome.ingress):
        raise RunError("the run has no ingress request to send; record it with `serve record --ingress`")


class Session:
    def __init__(
        self,
        cassette: Cassette,
        program: Program,
        config: Config,
        settings: Settings,
        *,
        forking: Forking | None = None,
        on_match: Callable[[int, Request], None] | None = None,
        addon: Callable[[], "Replay"] | None = None,
    ) -> None:
        """`addon` makes the addon, where it is not the one that the settings ask for."""
        self._cassette, self._config, self._settings = cassette, config, settings
        self._forking, self._on_match, self._make_addon = forking, on_match, addon
        if settings.trigger:
            _require_ingress(cassette)
        self._command = with_labels(program.command, cassette.run.labels)
        # From another folder, as in `bisect`, the same command line would run another agent.
        self._advice = Advice("" if program.folder else cassette.source, program.command, self._command)
        self._options = LaunchOptions(
            folder=program.folder,
            variables=tuple(
                {
                    **clock.variables(clock.of_replay(cassette, settings)),
                    **placeholders.variables(cassette),
                    **program.variables,
                }.items()
            ),
            ports=settings.allowed_ports,
            library=reach.for_replay(cassette, settings, config),
        )

    def in_foreground(self, tell: Callable[["Divergence"], None] = lambda found: None) -> "Verdict":
        """The agent has samerun's own input, output and signals, and starts before the proxy is imported.

        `tell` is given the divergence at once, if a request is refused.
        """
        settings = self._settings
        if settings.before:
            from samerun.session import before

            with before.running(settings.before, self._options.folder) as process:
                process.wait()
        was_taken = self._is_port_taken()
        with (
            self._files() as files,
            running_in_foreground(
                self._command,
                seal=settings.seal,
                live=bool(settings.live or settings.fetches or self._forking),
                options=files.options,
                is_service=settings.trigger is not None,
            ) as foreground,
        ):
            files.check_started()
            supervisor = self._supervisor(self._addon(), files, foreground.agent, was_taken, None)
            supervisor.tell_at_once(tell)
            exited = foreground.serve(supervisor.replay, supervisor.policy(), supervisor.watch)
            return files.finish(supervisor.verdict(exited))

    async def in_background(
        self, engine: "Engine", launcher: Launcher, timeout: float | None, on_start: Callable[[Agent], None]
    ) -> "Verdict":
        """One of many in a warm proxy. The agent's output is captured, and nothing that it started outlives it."""
        import asyncio
        import tempfile

        from samerun.session import before, output
        from samerun.session.agent_proxy import serve_agent
        from samerun.threads import in_thread

        if self._settings.before:
            with before.running(self._settings.before, self._options.folder) as process:
                await asyncio.wait([in_thread(process.wait)], timeout=timeout)
        replay, was_taken = self._addon(), self._is_port_taken()
        with self._files() as files, tempfile.TemporaryFile() as log:
            agent = launcher.start(self._command, (log, log), files.options)
            try:
                files.check_started()
                on_start(agent)
                supervisor = self._supervisor(replay, files, agent, was_taken, timeout)
                exited = await serve_agent(engine, agent, replay, supervisor.policy(), supervisor.watch)
            finally:
                agent.signal(signal.SIGKILL)
            return files.finish(supervisor.verdict(exited))._replace(command=self._command, output=output.end_of(log))

    def _files(self) -> Files:
        return Files(self._cassette.run, self._command, self._options, self._settings)

    def _is_port_taken(self) -> bool:
        return self._settings.trigger is not None and self._settings.trigger.is_taken()

    def _addon(self) -> "Replay":
        from samerun.session.playback import addon_for

        if self._make_addon:
            return self._make_addon()
        return addon_for(self._cassette, self._config, self._settings, forking=self._forking, on_match=self._on_match)

    def _supervisor(
        self, replay: "Replay", files: Files, agent: Agent, was_taken: bool, timeout: float | None
    ) -> "Supervisor":
        from samerun.session.supervisor import Supervisor

        replay.matcher.bindings.pair_folders(folders.pairs(self._cassette.run, self._options, files.stage))
        replay.matcher.working_folder = str(files.stage.folder) if files.stage else folders.seen(self._options).working
        return Supervisor(
            replay,
            agent,
            self._config,
            self._settings,
            self._advice,
            port_was_taken=was_taken,
            timeout=timeout,
            is_fork=bool(self._forking),
        )
