"""`pytest --samerun-update`: the test runs once, and only a miss that a live host or a stub covers leaves its cassette.

`samerun test --update` makes a strict run first. A test cannot: its second run would share a process with its first,
and whatever that had cached would be missing from the new cassette. So the cassette also keeps its defaults, which are
the only ones that this run is known to match under.
"""

from pathlib import Path

from msgspec.structs import replace

from samerun.commands.test_update import NOTES, why_not_writable
from samerun.pytest_proxy.messages import Begin, MarkerOptions, MarkerVerdict
from samerun.pytest_proxy.modes import Replaying, read
from samerun.reports.result_text import departure_text, difference_text
from samerun.session import playback
from samerun.session.settings import Settings
from samerun.session.verdict import Verdict
from samerun_cassettes import review
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import rewriting
from samerun_cassettes.model import Cassette, Outcome
from samerun_cassettes.privacy.credentials import exportable, shown


class Updating(Replaying):
    def __init__(self, begin: Begin, config: Config, options: MarkerOptions, cassette: Cassette) -> None:
        super().__init__(begin, config, options, cassette, Settings(live=begin.live, stubs=begin.stubs, revises=True))
        self._path, self._config, self._old = Path(begin.cassette), config, cassette

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        replay = self.addon
        result = playback.result_so_far(replay)
        has_dropped_calls = passed and not self.allow_unused and replay.matcher.unused()
        if result.verdict == "diverged" or not (result.departures or has_dropped_calls):
            return super().verdict(passed=passed)

        assert replay.transcript
        replayed = Verdict(result, replay, frozenset(replay.matcher.played), made=replay.transcript.calls())
        why = replayed.why_not_revised()
        if not (result.departures or result.played):
            why = "its test made no calls"
        if not passed:
            lines = [f"{self.name} is not updated: {why or 'its test did not pass'}", *departure_text(result)]
            return MarkerVerdict(note="\n".join(lines))
        if why:
            return MarkerVerdict(f"{self.name} is not updated: {why}")
        try:
            return MarkerVerdict(note=self._rewrite(replayed))
        except SamerunError as error:
            return MarkerVerdict(f"{self.name} is not updated: {error}")

    def _rewrite(self, replayed: Verdict) -> str:
        """Gives the review. A test has no exit code and no answer of its own, so the run ends as it did."""
        new = exportable(replayed.revised(self._old.outcome or Outcome()), self._config)
        found = review.between(shown(self._old, self._config), new, self._config)
        rewriting.rewrite(self._path, self._old, new, self._config)
        lines = [f"updated {self.name}: {NOTES[found.kind]}"]
        for change in (*found.request, *found.result):
            lines += difference_text(change)
        if tokens := found.tokens():
            lines.append(f"  tokens: {tokens}")
        return "\n".join([*lines, *(f"warning: {note}" for note in replayed.result.warnings)])


def updating(begin: Begin, config: Config, options: MarkerOptions) -> Replaying:
    """Nothing goes live for a cassette that could not be written."""
    cassette = read(begin, config)
    if why := why_not_writable(begin.cassette, cassette):
        return Replaying(replace(begin, why_not_updated=why), config, options, cassette)
    return Updating(begin, config, options, cassette)
