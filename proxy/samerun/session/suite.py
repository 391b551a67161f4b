"""Runs many replays in one warm proxy. Each has its own socket, its own seal and its own process group."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from samerun.agent import environment
from samerun.agent.forkserver import ForkServer
from samerun.agent.launch import Agent, RunError
from samerun.agent.preload import Preloader
from samerun.reports import terminal
from samerun.reports.progress import progress
from samerun.reports.report import CassetteReport
from samerun.session.foreground import unsealed_note
from samerun.session.session import Program, Session
from samerun.session.settings import Settings
from samerun.session.verdict import Verdict
from samerun.threads import in_thread
from samerun_addons.engine.server import Engine
from samerun_addons.upstream import Upstream
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError, SamerunError
from samerun_cassettes.model import Cassette, Request
from samerun_cassettes.store import sources

T = TypeVar("T")


class SuiteOptions(NamedTuple):
    """The options that `test`, `compare` and `drift` share."""

    jobs: int | None = None
    timeout: float = 300
    preload: tuple[str, ...] = ()
    identity: Path | None = None
    settings: Settings = Settings()


def cassettes_in(locations: Sequence[str], config: Config) -> list[str]:
    names = sources.find(locations, config)
    if not names:
        raise SamerunError(f"found no cassettes in {', '.join(locations)}")
    return names


class SuiteRunner:
    def __init__(self, suite: SuiteOptions, config: Config) -> None:
        self.config = config
        self.interrupted = False
        self._suite = suite
        certificate = environment.user_certificate()
        self._engine = Engine(certificate.parent, Upstream() if suite.settings.live or suite.settings.fetches else None)
        self._launcher = (
            Preloader(certificate, suite.settings.seal, modules=suite.preload)
            if suite.preload
            else ForkServer(certificate, suite.settings.seal)
        )
        self._jobs = suite.jobs or self._usual_jobs()
        self._slots = asyncio.Semaphore(self._jobs)
        self._warned = False

    def read(self, name: str) -> Cassette:
        return sources.read(name, self.config, self._suite.identity)

    async def replay(
        self,
        cassette: Cassette,
        program: Program,
        settings: Settings,
        on_match: Callable[[int, Request], None] | None = None,
    ) -> Verdict:
        return await self.play(Session(cassette, program, self.config, settings, on_match=on_match))

    async def play(self, session: Session, on_start: Callable[[Agent], None] = lambda agent: None) -> Verdict:
        def started(agent: Agent) -> None:
            self._started(agent)
            on_start(agent)

        async with self._slots:
            return await session.in_background(self._engine, self._launcher, self._suite.timeout or None, started)

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """One piece of work that makes its own replays. A signal ends it as Ctrl-C does."""

        async def until_signal() -> T:
            task = asyncio.ensure_future(work())
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
            return await task

        try:
            return asyncio.run(until_signal())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            self._launcher.close()

    def _usual_jobs(self) -> int:
        """Runs that would share a database, or a service's port, go one at a time."""
        settings = self._suite.settings
        if settings.before or settings.allowed_ports or (settings.trigger and not self._launcher.will_seal()):
            return 1
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def _started(self, agent: Agent) -> None:
        if agent.unsealed_because and not self._warned:
            self._warned = True
            terminal.warn([unsealed_note(agent)])

    def each(
        self, names: Sequence[str], work: Callable[[str, Cassette], Awaitable[CassetteReport]]
    ) -> list[CassetteReport]:
        """An entry for each name, in order. A bad cassette fails only its own; Ctrl-C leaves the rest as not run."""
        entries = {name: CassetteReport(name, "not-run", ok=False) for name in names}
        try:
            with progress(len(names)) as advance:
                asyncio.run(self._run(entries, work, advance))
        finally:
            self._launcher.close()
        return list(entries.values())

    async def _run(
        self,
        entries: dict[str, CassetteReport],
        work: Callable[[str, Cassette], Awaitable[CassetteReport]],
        advance: Callable[[], None],
    ) -> None:
        pending = iter(list(entries))

        async def worker() -> None:
            for name in pending:
                try:
                    entries[name] = await work(name, await in_thread(partial(self.read, name)))
                except (CassetteError, RunError) as error:
                    entries[name] = CassetteReport(name, "error", ok=False, note=str(error))
                advance()

        def interrupt() -> None:
            if not self.interrupted:
                self.interrupted = True
                for task in workers:
                    task.cancel()

        workers = [asyncio.create_task(worker()) for _ in range(self._jobs)]
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        done, _ = await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            if not task.cancelled():
                task.result()
