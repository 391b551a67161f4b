"""Runs many replays in one warm proxy. Each has its own socket, its own seal and its own process group."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from samerun.agent import environment
from samerun.agent.command import with_labels
from samerun.agent.launch import Launcher
from samerun.agent.preload import Preloader
from samerun.proofs.findings import Entry
from samerun.reports import terminal
from samerun.reports.progress import progress
from samerun.reports.result import Result, result_of
from samerun.runs.attend import attend
from samerun.runs.foreground import unsealed_note
from samerun.runs.replay import Settings
from samerun.runs.threads import in_thread
from samerun_addons.engine.server import Engine
from samerun_addons.replaying.replay import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError, SamerunError
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import sources

_MOST_OUTPUT = 8 << 20  # of its end


class Plan(NamedTuple):
    """The options that `test`, `compare` and `drift` share."""

    jobs: int | None = None
    timeout: float = 300
    grace: float = 5.0
    seal: bool | None = None
    preload: tuple[str, ...] = ()
    identity: Path | None = None


class Trial(NamedTuple):
    """One replay of one cassette."""

    result: Result
    replay: Replay
    output: str
    timed_out: bool

    @property
    def ended_as_recorded(self) -> bool:
        """True too where the recording does not say how it ended."""
        outcome = self.replay.matcher.cassette.outcome
        if outcome and outcome.exit_code is not None:
            return self.result.exit_code == outcome.exit_code
        return outcome is None or outcome.failed in (None, self.result.exit_code != 0)


def cassettes_in(places: Sequence[str], config: Config) -> list[str]:
    names = sources.find(places, config)
    if not names:
        raise SamerunError(f"found no cassettes in {', '.join(places)}")
    return names


class Runner:
    def __init__(self, plan: Plan, config: Config) -> None:
        self.config = config
        self.interrupted = False
        self._plan = plan
        certificate = environment.user_certificate()
        self._engine = Engine(certificate.parent)
        self._launcher = (
            Preloader(certificate, plan.seal, modules=plan.preload)
            if plan.preload
            else Launcher(certificate, plan.seal)
        )
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._jobs = plan.jobs or cores or 1
        self._slots = asyncio.Semaphore(self._jobs)
        self._warned = False

    def read(self, name: str) -> Cassette:
        return sources.read(name, self.config, self._plan.identity)

    async def trial(
        self, cassette: Cassette, command: Sequence[str], *, allow_unused: bool = False, **callbacks: Any
    ) -> Trial:
        command = with_labels(command, cassette.run.labels)
        timed_out = False

        async def watch(ended: "asyncio.Future[int]") -> None:
            nonlocal timed_out
            if not (await asyncio.wait([ended], timeout=self._plan.timeout or None))[0]:
                timed_out = True
                agent.signal(signal.SIGKILL)

        async with self._slots:
            replay = Settings(grace=self._plan.grace).addon(cassette, self.config, **callbacks)
            with tempfile.TemporaryFile() as log:
                agent = self._launcher.start(command, (log, log))
                if agent.unsealed_because and not self._warned:
                    self._warned = True
                    terminal.warn([unsealed_note(agent)])
                try:
                    ending = await attend(self._engine, agent, replay, watch)
                finally:
                    agent.signal(signal.SIGKILL)  # whatever it left running
                log.seek(max(log.seek(0, os.SEEK_END) - _MOST_OUTPUT, 0))
                output = log.read().decode(errors="replace")
        replay.end(allow_unused=allow_unused or timed_out)
        result = result_of(replay, sealed=agent.sealed, exit_code=ending.exit_code, notes=ending.notes)
        return Trial(result, replay, output, timed_out)

    def each(self, names: Sequence[str], work: Callable[[str, Cassette], Awaitable[Entry]]) -> list[Entry]:
        """An entry for each name, in order. A bad cassette fails only its own; Ctrl-C leaves the rest as not run."""
        entries = {name: Entry(name, "not-run", ok=False) for name in names}
        try:
            with progress(len(names)) as advance:
                asyncio.run(self._run(entries, work, advance))
        finally:
            self._launcher.close()
        return list(entries.values())

    async def _run(
        self, entries: dict[str, Entry], work: Callable[[str, Cassette], Awaitable[Entry]], advance: Callable[[], None]
    ) -> None:
        pending = iter(list(entries))

        async def worker() -> None:
            for name in pending:
                try:
                    entries[name] = await work(name, await in_thread(lambda name=name: self.read(name)))  # type: ignore[misc]
                except CassetteError as error:
                    entries[name] = Entry(name, "error", ok=False, note=str(error))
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
