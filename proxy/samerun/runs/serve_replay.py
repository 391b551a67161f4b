"""`samerun serve replay`."""

import asyncio
from pathlib import Path

from samerun.reports import files as reports
from samerun.reports import terminal
from samerun.reports.result import print_divergence, print_result, result_of
from samerun.runs import serving
from samerun.runs.replay import Settings, page_of
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files


def serve(source: str, place: serving.Place, config: Config, settings: Settings, report: Path | None) -> int:
    cassette = files.read(Path(source), config)
    reports.check_writable(report)
    listener, certificate = place.open()
    replay = settings.addon(cassette, config, on_divergence=print_divergence)

    async def run() -> None:
        from samerun_addons.engine.server import Engine

        listening = await Engine(certificate.parent).listen(listener, replay, token=place.token)
        terminal.say(f"replaying {source} at {serving.url_of(listener)}; clients trust {certificate}")
        await serving.until_stopped()
        await listening.close()

    asyncio.run(run())
    replay.end(allow_unused=settings.allow_unused)
    result = result_of(replay, sealed=False, exit_code=None)
    print_result(result, with_divergence=False)
    reports.write_report(report, result, lambda: page_of(source, result, replay, config))
    return result.status
