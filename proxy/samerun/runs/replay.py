"""`samerun replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from samerun.agent.command import with_labels
from samerun.reports import files as reports
from samerun.runs.foreground import running
from samerun_cassettes.config import Config
from samerun_cassettes.model import Cassette, Headers
from samerun_cassettes.store import sources

if TYPE_CHECKING:
    from samerun.reports.result import Result
    from samerun_addons.replaying.replay import Replay

_NOTHING_CAME = "no request reached the proxy; if the agent made some, `samerun doctor -- COMMAND` says why"


class Settings(NamedTuple):
    allow_unused: bool = False
    pace: bool = False
    grace: float = 5.0
    seal: bool | None = None
    live: tuple[str, ...] = ()

    def addon(self, cassette: Cassette, config: Config, **callbacks: Any) -> "Replay":
        from samerun_addons.replaying.replay import Replay

        return Replay(cassette, config, grace=self.grace, pace=self.pace, live=self.live, **callbacks)


def page_of(name: str, result: "Result", replay: "Replay", config: Config) -> bytes:
    from samerun import page

    section = page.Section(
        name=name,
        verdict=result.verdict,
        ok=result.verdict == "matched",
        notes=[note for note in result.warnings if note not in replay.matcher.cassette.caveats],
        cassette=replay.matcher.cassette,
        divergence=result.divergence,
        played=replay.matcher.played,
    )
    return page.render(f"Replay of {name}", [result.error or result.line()], [section], config)


def from_file(
    file: Path,
    command: Sequence[str],
    config: Config,
    settings: Settings,
    report: Path | None,
    identity: Path | None = None,
    trigger: tuple[str, Headers] | None = None,
) -> int:
    cassette = sources.read(str(file), config, identity)
    reports.check_writable(report)
    command = with_labels(command, cassette.run.labels)
    if trigger:
        from samerun.runs.trigger import Trigger

        result, replay = Trigger(*trigger, cassette, config).replay(command, settings)
    else:
        result, replay = _to_the_end(cassette, command, config, settings)
    from samerun.reports.result import print_result

    print_result(result)
    reports.write_report(report, result, lambda: page_of(file.name, result, replay, config))
    return result.status


def _to_the_end(
    cassette: Cassette, command: Sequence[str], config: Config, settings: Settings
) -> tuple["Result", "Replay"]:
    with running(command, seal=settings.seal, live=bool(settings.live)) as agent:
        from samerun.reports.result import result_of

        replay = settings.addon(cassette, config)
        ending = agent.attend(replay)
    is_silent = replay.matcher.recorded and not (replay.matcher.played or replay.divergence or replay.live_calls)
    notes = ending.notes or (_NOTHING_CAME,) * bool(is_silent and not replay.failure)
    replay.end(allow_unused=settings.allow_unused)
    return result_of(replay, sealed=agent.agent.sealed, exit_code=ending.exit_code, notes=notes), replay
