"""`samerun test --update`: runs each cassette that failed again, with its live hosts and stubs, and rewrites it.

The strict run has come first. So a cassette that passes sends nothing and is not written, and the user is told how much
will go live before any of it does. A cassette is replaced in one step, and only by a whole run.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from samerun.commands.explaining import entry_of
from samerun.reports import command_lines, terminal
from samerun.reports.report import CassetteReport, FindingKey
from samerun.reports.summary import Summary
from samerun.session.session import Program
from samerun.session.settings import Settings
from samerun.session.suite import SuiteOptions, SuiteRunner
from samerun.session.verdict import Verdict
from samerun_cassettes import review, routes
from samerun_cassettes.config import Config
from samerun_cassettes.conversation.parts import Usage
from samerun_cassettes.defaults import newest
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import rewriting
from samerun_cassettes.model import Cassette, Request
from samerun_cassettes.privacy.credentials import exportable, shown
from samerun_cassettes.store import names as stored
from samerun_cassettes.words import counted, listed

UPDATED, NOT_UPDATED = "updated", "not-updated"

NOTES = {
    "ended-otherwise": "it ended otherwise",
    "other-path": "it took another path",
    "answered-otherwise": "it gave another answer",
    "same-result": "its path, last answer and outcome are as before",
}


def _may_get_further(entry: CassetteReport, settings: Settings, config: Config) -> bool:
    found = entry.divergence
    if found is None or found.kind == "unused" or (entry.result and entry.result.answer):
        return entry.verdict in ("diverged", "wrong-outcome")
    let_through = [*routes.of_hosts(settings.live), *settings.stubs]
    return found.kind != "blocked" and routes.covers(let_through, Request(found.method, found.url), config)


def why_not_writable(name: str, cassette: Cassette) -> str:
    if stored.parse(name):
        why = "it lies in a store, which is never written to"
    elif cassette.run.tier == "shape":
        return "it is a shape, which holds filler"
    else:
        why = rewriting.why_not(Path(name))
    return why and f"{why}; make a cassette of it with: {command_lines.to_convert(name, '.cassette')}"


def _dry_count(runner: SuiteRunner, due: Sequence[CassetteReport], settings: Settings, config: Config) -> str:
    """A live answer may lead anywhere, so the count is of the recorded calls that the strict run did not get to."""
    live, calls, cassettes = routes.of_hosts(settings.live), 0, 0
    for entry in due:
        left = [call for step, call in enumerate(runner.read(entry.path).calls, 1) if step not in (entry.played or ())]
        sent = sum(routes.covers(live, call.request, config) and not call.shared for call in left)
        if entry.divergence and entry.divergence.kind != "unused":
            calls, cassettes = calls + sent, cassettes + bool(sent)
    return f"about {counted(calls, 'call')} of {counted(cassettes, 'cassette')} will go live to {listed(settings.live)}"


def _why_not_better(old: Cassette, replayed: Verdict) -> str:
    result, outcome = replayed.result, old.outcome
    had_failed = bool(outcome and (outcome.failed or outcome.exit_code))
    if replayed.failed and not had_failed:
        return f"the run had passed, and fails now: {result.ending()}"
    if not result.departures and result.played < result.recorded and (replayed.failed or not result.played):
        return f"the agent made only {result.played} of {counted(result.recorded, 'call')}: {result.ending()}"
    return ""


def _update(name: str, old: Cassette, replayed: Verdict, config: Config, timeout: float) -> CassetteReport:
    entry = entry_of(name, replayed, timeout)
    if replayed.result.verdict == "diverged" or replayed.timed_out:
        return entry
    if why := replayed.why_not_revised() or _why_not_better(old, replayed):
        return replace(entry, verdict=NOT_UPDATED, ok=False, note=why)
    new = exportable(replayed.revised(), config)
    found = review.between(replayed.cassette, new, config)
    rewriting.rewrite(Path(name), old, new, config)
    # The report is now of the new cassette, in which every call is a recorded one.
    where = FindingKey(found.kind, found.host)
    return CassetteReport(
        name, UPDATED, True, NOTES[found.kind], entry.warnings, None, where, result=entry.result, review=found
    )


def _tokens(entries: Iterable[CassetteReport]) -> str:
    reviews = [entry.review for entry in entries if entry.review]
    before, now = (
        sum((one.tokens_before for one in reviews), Usage()),
        sum((one.tokens_now for one in reviews), Usage()),
    )
    tokens = review.tokens_compared(before, now)
    return tokens and f"tokens in the updated runs: {tokens}"


def run(tested: Summary, command: Sequence[str], config: Config, suite: SuiteOptions) -> Summary:
    settings = suite.settings._replace(allow_unused=True, compare_answers=False, revises=True)
    runner = SuiteRunner(suite, config)
    entries = {entry.path: entry for entry in tested.entries}
    due = []
    for entry in tested.entries:
        if not entry.ok and _may_get_further(entry, settings, config):
            try:
                why = why_not_writable(entry.path, runner.read(entry.path))
            except CassetteError as error:
                why = str(error)
            if why:
                entries[entry.path] = replace(entry, verdict=NOT_UPDATED, note=why)
            else:
                due.append(entry)
    if due:
        count = f"; {_dry_count(runner, due, settings, config)}" if settings.live else ""
        terminal.say(f"updating {len(due)} of {counted(len(entries), 'cassette')}{count}")

    async def update(name: str, old: Cassette) -> CassetteReport:
        # It runs under the defaults that it is to have, or its own first replay might differ from it.
        cassette = shown(old, config)
        cassette = replace(cassette, run=replace(cassette.run, defaults=newest().number))
        return _update(name, old, await runner.replay(cassette, Program(command), settings), config, suite.timeout)

    entries |= {entry.path: entry for entry in runner.each([entry.path for entry in due], update)}
    return tested._replace(
        entries=list(entries.values()), interrupted=runner.interrupted, caveat=_tokens(entries.values())
    )
