"""All that one session found."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from samerun.reports.result import Result
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.model import Call, Cassette, Outcome, Uncaptured
from samerun_cassettes.privacy import tiers
from samerun_cassettes.revision import Made, revised


class Verdict(NamedTuple):
    """`result` is the part that is reported. With a trigger, the run's outcome is the service's last answer."""

    result: Result
    replay: Replay
    played: frozenset[int]  # the steps, as they stood when the run ended
    as_played: Cassette | None = None  # if the settings ask for it, and the run matched
    turns: tuple[Call, ...] = ()  # the ingress requests that were sent, each with its new answer
    timed_out: bool = False  # whether the agent was killed for the suite's time limit
    command: Sequence[str] = ()  # with its labels filled in, if the output was captured
    output: str = ""  # the end of what the agent printed, if that was captured
    uncaptured: tuple[Uncaptured, ...] = ()
    made: Sequence[Made] = ()  # if the settings ask for a revision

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

    def why_not_revised(self) -> str:
        """Empty if a cassette of this run would be whole, and would say something about the agent."""
        replay = self.replay
        if self.result.verdict == "diverged" or self.timed_out:
            return "the run did not reach its end"
        if replay.transcript and replay.transcript.failure:
            return f"a call could not be recorded: {replay.transcript.failure}"
        for host, trouble in replay.live_troubles.items():
            return f"the live host {host} {trouble}"
        config = replay.matcher.config
        for call in (one.call for one in self.made if one.call):
            if tiers.is_restricted(tiers.of_host(config.rules(call.request))):
                return f"the run called {call.request.host}, whose tier does not allow a full cassette"
        return ""

    def revised(self, outcome: Outcome | None = None) -> Cassette:
        """The cassette of this run. Its new calls have the recording's values for those that are bound."""
        matcher = self.replay.matcher
        made = [one._replace(call=one.call and matcher.call_as_stored(one.call)) for one in self.made]
        return revised(self.cassette, made, outcome or self.outcome, matcher.config)

    def says(self, pattern: re.Pattern[str]) -> bool:
        """Whether the service's answer matches, or with no trigger, what the agent printed."""
        if not self.turns:
            return bool(pattern.search(self.output))
        response = self.turns[-1].response
        return bool(response and pattern.search(response.body.decode(errors="replace")))
