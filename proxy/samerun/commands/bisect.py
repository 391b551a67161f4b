"""`samerun bisect`: at which commit did a cassette stop replaying?

A commit is good if the cassettes pass there, and bad if one does not. One whose set-up fails, or whose agent fails
before its first call, is skipped: it shows nothing about what the agent would have asked.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from samerun.agent.launch import CommandError, RunError
from samerun.commands.explaining import entry_of
from samerun.reports import files, terminal
from samerun.reports.report import CassetteReport
from samerun.reports.summary import Summary, print_entry
from samerun.session import before
from samerun.session.session import Program
from samerun.session.suite import SuiteOptions, SuiteRunner, cassettes_in
from samerun.session.verdict import Verdict
from samerun.workspace.history import Commits
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Cassette
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted, listed

_NOT_STARTED = "not-started"
_COLOURS = {"good": "green", "bad": "red", "skipped": "yellow"}


class Trial(NamedTuple):
    commit: str
    subject: str
    state: Literal["good", "bad", "skipped"]
    failures: Sequence[CassetteReport] = ()
    why: str = ""  # if the set-up failed

    def __str__(self) -> str:
        return f"{self.commit[:10]} {self.subject}"


def _has_started(replayed: Verdict) -> bool:
    has_asked = replayed.played or (replayed.result.divergence and replayed.result.divergence.kind != "unused")
    return bool(has_asked or replayed.result.answer or replayed.result.exit_code == 0)


class _Trials:
    def __init__(
        self, history: Commits, setup: str | None, command: Sequence[str], config: Config, suite: SuiteOptions
    ) -> None:
        self.done: list[Trial] = []
        self._history, self._setup, self._command, self._config, self._suite = history, setup, command, config, suite

    def run(self, commit: str, names: Sequence[str]) -> Trial:
        subject = self._history.subject(commit)
        try:
            self._prepare(commit)
            failures = [entry for entry in self._replay(names) if not entry.ok]
        except (RunError, CommandError) as error:
            trial = Trial(commit, subject, "skipped", why=str(error))
        else:
            if shown := [entry for entry in failures if entry.verdict not in (_NOT_STARTED, "error")]:
                trial = Trial(commit, subject, "bad", shown)
            else:
                trial = Trial(commit, subject, "skipped" if failures else "good", failures)
        terminal.show((f"{trial.state:8}", _COLOURS[trial.state]), str(trial), err=True)
        self.done.append(trial)
        return trial

    def _prepare(self, commit: str) -> None:
        self._history.check_out(commit)
        if not self._history.folder.is_dir():
            raise RunError("the commit does not have the working folder")
        if self._setup:
            with before.running(self._setup, self._history.folder, "--setup") as process:
                process.wait()

    def _replay(self, names: Sequence[str]) -> list[CassetteReport]:
        runner, suite = SuiteRunner(self._suite, self._config), self._suite
        program = Program(self._history.in_clone(self._command), self._history.folder)

        async def replay(name: str, cassette: Cassette) -> CassetteReport:
            replayed = await runner.replay(cassette, program, suite.settings)
            entry = entry_of(name, replayed, suite.timeout)
            return entry if entry.ok or _has_started(replayed) else replace(entry, verdict=_NOT_STARTED)

        entries = runner.each(names, replay)
        if runner.interrupted:
            raise KeyboardInterrupt
        return entries


def _print_failures(trial: Trial) -> None:
    """One commit has one cause as a rule, so only the first is told in full."""
    for number, entry in enumerate(trial.failures[:3]):
        print_entry(entry, values=number == 0)


def _refusal(trial: Trial, message: str) -> SamerunError:
    _print_failures(trial)
    return SamerunError(f"{message}: {trial.why}" if trial.why else message)


def _ends(history: Commits, good: str, bad: str | None) -> tuple[str, str]:
    older, newer = history.commit_named("--good", good), history.commit_named("--bad", bad or "HEAD")
    if changed := listed(history.changed_files()):
        if bad is None:
            raise SamerunError(
                f"the checkout is dirty, with uncommitted changes to {changed}, and only commits are tried; "
                "commit them, or give --bad HEAD to leave them out"
            )
        terminal.warn([f"the uncommitted changes to {changed} are not tried"])
    if not history.leads_to(older, newer):
        raise SamerunError(f"--good {good} has to be an ancestor of --bad {bad or 'HEAD'}")
    return older, newer


def _search(history: Commits, trials: _Trials, names: Sequence[str], good: str, bad: str) -> tuple[Trial, list[str]]:
    """The first commit that is known to be bad, and the skipped ones between it and the good ones."""
    if (oldest := trials.run(good, names)).state != "good":
        raise _refusal(oldest, "the --good commit does not replay, so there is nothing to search from")
    if (found := trials.run(bad, names)).state == "good":
        raise _refusal(found, "every cassette replays at the --bad commit too, so no commit broke one")
    if found.state == "skipped":
        raise _refusal(found, "the agent does not start at the --bad commit; name one where it does, or give --setup")
    names = [entry.path for entry in found.failures]
    while True:
        suspects = history.suspects([one.commit for one in trials.done if one.state == "good"], found.commit)
        tried = {one.commit for one in trials.done}
        commit = next((one for one in suspects if one not in tried), None)
        if commit is None:
            return found, [one for one in suspects if one != found.commit]
        if (trial := trials.run(commit, names)).state == "bad":
            found = trial


def run(
    locations: Sequence[str],
    command: Sequence[str],
    config: Config,
    suite: SuiteOptions,
    *,
    good: str,
    bad: str | None,
    setup: str | None,
    report: Path | None,
) -> int:
    names = cassettes_in(locations, config)
    files.check_writable(report)
    with tempfile.TemporaryDirectory(prefix="samerun-", ignore_cleanup_errors=True) as scratch:
        history = Commits(Path(scratch).resolve())
        trials = _Trials(history, setup, command, config, suite)
        found, skipped = _search(history, trials, names, *_ends(history, good, bad))
    _print_failures(found)
    if skipped:
        others = listed(commit[:10] for commit in skipped)
        terminal.warn([f"the change may instead be in {counted(len(skipped), 'skipped commit')} just before: {others}"])
    headline = f"the first commit that does not replay is {found}"
    terminal.say(headline, "bold")
    more = {
        "ok": True,
        "commit": found.commit,
        "subject": found.subject,
        "divergence": found.failures[0].divergence,
        "skipped_before": skipped,
        "tried": [{"commit": one.commit, "state": one.state} for one in trials.done],
    }
    summary = Summary("bisect", found.failures, interrupted=False, caveat=headline)
    summary.write_report(report, lambda name: sources.read(name, config, suite.identity), config, more)
    return 0
