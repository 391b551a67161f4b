"""`samerun serve replay`, of one file. A store goes on to `serve_replay_store`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from samerun.commands import serving
from samerun.reports import command_lines, replay_file, terminal
from samerun.reports import files as reports
from samerun.reports.report import CassetteReport
from samerun.reports.result import Result
from samerun.reports.result_text import print_divergence, print_result
from samerun.session import playback
from samerun.session.settings import Settings
from samerun_addons.sockets import descriptors
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette, Run
from samerun_cassettes.store import names, sources

_OWN_REMEDIES = ("--allow-unused", "--pace")


def run(
    source: str,
    endpoint: serving.Endpoint,
    config: Config,
    settings: Settings,
    report: Path | None,
    identity: Path | None,
    run_by: Sequence[str],
) -> int:
    if sources.is_many(source):
        from samerun.commands import serve_replay_store

        return serve_replay_store.run(source, endpoint, config, settings, report, identity, run_by)

    def write_report() -> Result:
        result, played = playback.result_so_far(replay), frozenset(replay.matcher.played)
        shown = cassette
        if names.has_expired(cassette):
            result, shown, played = replace(result, divergence=None), Cassette(Run(cassette.run.id), ()), frozenset()
        replay_file.write(report, CassetteReport.of_replay(source, result, played), shown, config)
        return result

    def diverged(divergence: Divergence) -> None:
        print_divergence(replace(divergence, remedy=command_lines.with_config_file(divergence.remedy)))
        if lacking := [one.called for one in divergence.commands if one.called not in _OWN_REMEDIES]:
            terminal.say(f"for {' or '.join(lacking)}, samerun has to start the agent, which `serve` does not")
        try:
            write_report()  # before the agent has its 599, since whoever runs it may then kill this process
        except SamerunError as error:
            terminal.warn([str(error)])

    cassette = sources.read(source, config, identity)
    reports.check_writable(report)
    listener, certificate = endpoint.open()
    replay = playback.addon_for(cassette, config, settings, on_divergence=diverged)

    async def listen() -> None:
        from samerun_addons.engine.server import Engine  # once the port is open, so that clients can queue

        on_full = descriptors.warning(lambda note: terminal.warn([note]))
        listening = await Engine(certificate.parent).listen(listener, replay, token=endpoint.token, on_full=on_full)
        terminal.say(f"replaying {source} at {serving.url_of(listener)}; clients trust {certificate}")
        await serving.until_stopped()
        await listening.close()

    asyncio.run(listen())
    print_result(playback.conclude(replay, allow_unused=settings.allow_unused), with_divergence=False)
    return write_report().status
