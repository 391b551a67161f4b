"""All that one session found."""

import re
from typing import NamedTuple

from samerun.reports.result import Result
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.model import Call, Cassette, Outcome, Uncaptured


class Verdict(NamedTuple):
    """`result` is the part that is reported. With a trigger, the run's outcome is the service's last answer."""

    result: Result
    replay: Replay
    played: frozenset[int]  # the steps, as they stood when the run ended
    as_played: Cassette | None = None  # if the settings ask for it, and the run matched
    turns: tuple[Call, ...] = ()  # the ingress requests that were sent, each with its new answer
    timed_out: bool = False  # whether the agent was killed for the suite's time limit
    output: str = ""  # the end of what the agent printed, if that was captured
    uncaptured: tuple[Uncaptured, ...] = ()

    @property
    def cassette(self) -> Cassette:
        return self.replay.matcher.cassette

    @property
    def failed(self) -> bool:
        return self.result.answer.failed if self.result.answer else self.result.exit_code != 0

    @property
    def outcome(self) -> Outcome:
        """How this run ended, for a cassette of it."""
        before = self.cassette.outcome.uncaptured if self.cassette.outcome else ()
        # The replay acted on the recording's notes of addresses, so they hold for this run. Programs were seen anew.
        inherited = [one for one in before if one.kind in ("connection", "unreachable", "unresolved")]
        uncaptured = tuple(dict.fromkeys([*inherited, *self.uncaptured]))
        if not self.turns:
            return Outcome(self.result.exit_code, self.failed, uncaptured=uncaptured)
        missing = self.cassette.outcome.missing_turns if self.cassette.outcome else 0
        return Outcome(
            failed=self.failed,
            ingress=self.turns[-1],
            earlier=self.turns[:-1],
            missing_turns=missing,
            uncaptured=uncaptured,
        )

    @property
    def ended_as_recorded(self) -> bool:
        """True too where the recording does not say how it ended."""
        if self.result.answer:
            return self.result.answer.as_recorded is not False
        outcome = self.cassette.outcome
        if outcome and outcome.exit_code is not None:
            return self.result.exit_code == outcome.exit_code
        return outcome is None or outcome.failed in (None, self.failed)

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Whether the service's answer matches, or with no trigger, what the agent printed."""
        if not self.turns:
            return bool(pattern.search(self.output))
        response = self.turns[-1].response
        return bool(response and pattern.search(response.body.decode(errors="replace")))
