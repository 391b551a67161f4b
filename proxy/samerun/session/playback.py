"""One cassette behind one addon, and the verdict on what was asked of it.

The addon is the policy for misses: a strict replay, one with live hosts, or a fork.
"""

from collections.abc import Callable

from samerun.reports.result import MOST_SHOWN, Result, ResultVerdict
from samerun.session import folders
from samerun.session.settings import Forking, Settings
from samerun_addons.refusals import describe
from samerun_addons.replaying.replayer import Replay
from samerun_addons.replaying.transcript import Transcript
from samerun_cassettes.config import Config
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette, Request


def addon_for(
    cassette: Cassette,
    config: Config,
    settings: Settings,
    *,
    forking: Forking | None = None,
    on_divergence: Callable[[Divergence], None] | None = None,
    on_match: Callable[[int, Request], None] | None = None,
) -> Replay:
    if forking:
        from samerun_addons.replaying.fork import Fork

        return Fork(forking.branch, forking.sink, config, settings.grace)
    replay = Replay(
        cassette,
        config,
        grace=settings.grace,
        pace=settings.pace,
        live=settings.live,
        stubs=settings.stubs,
        fetches=settings.fetches,
        transcript=Transcript() if settings.revises else None,
        on_divergence=on_divergence or (lambda divergence: None),
        on_match=on_match or (lambda step, request: None),
    )
    replay.matcher.working_folder = folders.seen().working  # a session may know better
    return replay


def result_so_far(replay: Replay) -> Result:
    """What the addon alone can tell. A session adds what it saw of the agent."""
    matcher, cassette = replay.matcher, replay.matcher.cassette
    late = [matcher.keys[step - 1] for step in replay.order.late]
    reordered = [
        f"the order across hosts changed: step {key.step} ({key.host}) came later than recorded" for key in late
    ]
    stopped = replay.divergence or replay.failure
    verdict: ResultVerdict = "went-live" if replay.live_calls else "matched"
    if stopped:
        verdict = "diverged"
    elif any(one.how == "stub" for one in replay.departures):
        verdict = "stubbed"
    return Result(
        verdict=verdict,
        departures=tuple(replay.departures),
        sealed=False,
        exit_code=None,
        recorded_exit_code=cassette.exit_code,
        played=len(matcher.played),
        recorded=matcher.recorded,
        divergence=replay.divergence,
        run=cassette.run.id,
        tier=cassette.run.tier,
        live_calls=replay.live_calls,
        warnings=(*cassette.caveats, *reordered[:MOST_SHOWN], *matcher.notes),
        error=describe(replay.failure) if replay.failure else None,
    )


def conclude(replay: Replay, *, allow_unused: bool) -> Result:
    """Ends the run, and gives its verdict."""
    replay.end(allow_unused=allow_unused)
    return result_so_far(replay)
