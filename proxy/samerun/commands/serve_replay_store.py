"""`samerun serve replay STORE`."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Sequence
from pathlib import Path

from samerun.commands import serving
from samerun.reports import files as reports
from samerun.reports.report import CassetteReport
from samerun.reports.result import FINDING, Result
from samerun.session import playback
from samerun.session.settings import Settings
from samerun.spool.monitor import Monitor
from samerun_addons.engine.server import Engine
from samerun_addons.fleet.control import Control, RouteAnswer, json_answer, refusal
from samerun_addons.fleet.replayer import FleetReplayer
from samerun_addons.refusals import describe
from samerun_addons.replaying.replayer import Replay
from samerun_addons.sockets import descriptors
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.store.catalog import Catalog

_MOST_REPORTED = 20_000
_REPORT_EVERY = 0.25


class _Server:
    def __init__(
        self, catalog: Catalog, config: Config, settings: Settings, run_by: Sequence[str], report: Path | None
    ) -> None:
        self.monitor = Monitor()
        self.addon = FleetReplayer(self._load, config, run_by, settings.grace, self._refused)
        self.counts = Counter[str]()
        self._catalog, self._config, self._settings, self._report = catalog, config, settings, report
        self._results: OrderedDict[str, Result] = OrderedDict()
        self._unknown: dict[str, None] = {}
        self._is_stale = True

    @property
    def status(self) -> int:
        if self.counts["error"]:
            return SamerunError.exit_code
        return FINDING if self.counts["diverged"] or self.counts["unknown"] else 0

    def line(self) -> str:
        counts = self.counts
        refused = f"; {counts['unknown']} requests named no known run" if counts["unknown"] else ""
        return f"{counts['matched']} runs matched, and {counts['diverged']} diverged{refused}"

    async def end(self, run_id: str, body: bytes) -> RouteAnswer:
        replay = await self.addon.take(run_id)
        if replay is None:
            return refusal(404, "the store has no run of this id, or it has expired")
        return json_answer(200, self.conclude(run_id, replay))

    def conclude(self, run_id: str, replay: Replay) -> Result:
        result = self._results[run_id] = playback.conclude(replay, allow_unused=self._settings.allow_unused)
        if len(self._results) > _MOST_REPORTED:
            self._results.popitem(last=False)
        self.counts["error" if result.error else result.verdict] += 1
        self._is_stale = True
        self.monitor.say("; ".join([f"run {run_id!r} {result.error or result.line()}", *result.warnings]))
        return result

    async def keep_reporting(self) -> None:
        while self._report:
            if self._is_stale:
                self._is_stale = False
                try:
                    await asyncio.to_thread(self.write_report, self.results())
                except SamerunError as error:
                    self.monitor.error("report", str(error))
            await asyncio.sleep(_REPORT_EVERY)

    def results(self) -> list[Result]:
        """Of the runs that have ended, and of those that have diverged before their end."""
        diverged = {run_id: replay for run_id, replay in self.addon.playing.items() if replay.divergence}
        early = {run_id: playback.result_so_far(replay) for run_id, replay in diverged.items()}
        return list({**self._results, **early}.values())

    def write_report(self, results: list[Result]) -> None:
        def as_page() -> bytes:
            from samerun.reports import page

            sections = [page.Section(CassetteReport.of_replay(one.run, one)) for one in results]
            return page.render("Replay of a store", [self.line()], sections, self._config)

        verdict = "diverged" if self.status or any(result.status for result in results) else "matched"
        reports.write_report(
            self._report, {"verdict": verdict, "runs": results, "unknown": list(self._unknown)}, as_page
        )

    def _load(self, run_id: str) -> Replay | None:
        def diverged(divergence: Divergence) -> None:
            self._is_stale = True
            # The differences are recorded text, which a long-lived log must not hold. The 599 and the report have them.
            self.monitor.say(f"run {run_id!r}: {divergence.headline} ({divergence.host}): {divergence.kind}")

        cassette = self._catalog.load(run_id)
        return playback.addon_for(cassette, self._config, self._settings, on_divergence=diverged) if cassette else None

    def _refused(self, run_id: str, error: Exception | None) -> None:
        self.counts["error" if error else "unknown"] += 1
        self._is_stale = True
        if error:
            self.monitor.error("replay", f"cannot replay run {run_id!r}: {describe(error)}")
        elif run_id not in self._unknown and len(self._unknown) < _MOST_REPORTED:
            self._unknown[run_id] = None
            self.monitor.say(f"warning: there is no run {run_id!r}" if run_id else "warning: a request had no run id")


def run(
    store: str,
    endpoint: serving.Endpoint,
    config: Config,
    settings: Settings,
    report: Path | None,
    identity: Path | None,
    run_by: Sequence[str],
) -> int:
    catalog = Catalog(store, config, identity)
    reports.check_writable(report)
    listener, certificate = endpoint.open()
    server = _Server(catalog, config, settings, run_by, report)
    server.addon.control = Control({"POST /runs/ID/end": server.end}, endpoint.token, listener.getsockname()[1])

    async def listen() -> None:
        on_full = descriptors.warning(server.monitor.say)
        listening = await Engine(certificate.parent).listen(
            listener, server.addon, token=endpoint.token, on_full=on_full
        )
        reporting = asyncio.create_task(server.keep_reporting())
        server.monitor.say(f"replaying {store} at {serving.url_of(listener)}; clients trust {certificate}")
        await serving.until_stopped()
        await listening.close()
        reporting.cancel()

    try:
        asyncio.run(listen())
        for run_id, replay in server.addon.playing.items():
            server.conclude(run_id, replay)
        server.monitor.say(server.line())
        server.write_report(server.results())
    finally:
        server.monitor.close()
    return server.status
