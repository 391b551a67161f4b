"""All that a command has to say of one cassette.

The terminal and JUnit (`report_text`), the JSON (`report_json`) and the page are each made from this alone, so what is
added here has to be told by all of them. Only whole bodies are left to the JSON and the page.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from samerun.reports.result import Result
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Call, Tier
from samerun_cassettes.review import Review


class FindingKey(NamedTuple):
    """What like failures have in common. It holds no recorded value."""

    kind: str
    host: str = ""
    cause: str = ""


class AgentRun(Struct, frozen=True):
    """How one command ended. With `--trigger`, the service's `answer` is judged in place of its exit code."""

    role: Literal["agent", "baseline", "candidate"]
    command: tuple[str, ...]
    exit_code: int | None
    ending: str
    output: tuple[str, ...] = ()  # its last lines
    answer: str = ""
    meets_expect: bool | None = None  # None where there is no `--expect`


class Comparison(Struct, frozen=True):
    """`compare`'s two arms: how often each had each outcome."""

    baseline: dict[str, int]
    candidate: dict[str, int]
    expect: str | None
    strict: bool
    sealed: bool


class Probe(Struct, frozen=True):
    """What `drift` did with one recorded call. One that is `left-out` is no part of the run, and is not counted."""

    step: int
    host: str
    call: str
    state: Literal["same", "drifted", "unreachable", "not-sent", "not-compared", "left-out"]
    why: str = ""  # it was not compared
    differences: tuple[Difference, ...] = ()
    more_differences: int = 0  # found, and not among those


class NewCall(Struct, frozen=True):
    """A call that went live or was stubbed. It has the step whose place it took, or else one past the recording's."""

    step: int
    departure: Departure
    call: Call


class CassetteReport(Struct, frozen=True):
    """`note` and `warnings` hold no recorded value, so they may go to a CI log. The rest may not, unless asked."""

    path: str
    verdict: str
    ok: bool
    note: str = ""
    warnings: tuple[str, ...] = ()
    divergence: Divergence | None = None
    where: FindingKey | None = None  # if not that of the divergence
    tier: Tier | None = None
    seconds: float = 0.0
    # Of a replay. Where there were several, of the one that explains the verdict.
    result: Result | None = None
    played: frozenset[int] | None = None
    new_calls: tuple[NewCall, ...] = ()
    order: tuple[int, ...] = ()  # the steps as they were made, if there are new calls among them
    agents: tuple[AgentRun, ...] = ()
    # Of `compare`, `drift` and `test --update`.
    comparison: Comparison | None = None
    probes: tuple[Probe, ...] | None = None
    review: Review | None = None

    @classmethod
    def of_replay(cls, path: str, result: Result, played: frozenset[int] | None = None) -> "CassetteReport":
        return cls(
            path,
            result.verdict,
            ok=not (result.divergence or result.error),
            note=result.error or result.line(),
            warnings=result.warnings,
            divergence=result.divergence,
            tier=result.tier,
            result=result,
            played=played,
        )

    @property
    def departures(self) -> tuple[Departure, ...]:
        return self.result.departures if self.result else ()

    @property
    def departed(self) -> list[tuple[int, Departure]]:
        """Each departure at the step of its new call, or if that was not kept, at the nearest recorded one."""
        steps = {id(new.departure): new.step for new in self.new_calls}
        return [(steps.get(id(departure), departure.step), departure) for departure in self.departures]

    @property
    def changes(self) -> tuple[Difference, ...]:
        """What an update changed."""
        return (*self.review.request, *self.review.result) if self.review else ()

    @property
    def unchecked(self) -> list[list[Probe]]:
        """The calls that `drift` did not compare. Like calls with one reason are together."""
        groups: dict[tuple[str, str, str], list[Probe]] = {}
        for probe in self.probes or ():
            if probe.why:
                groups.setdefault((probe.state, probe.call, probe.why), []).append(probe)
        return list(groups.values())

    @property
    def ending(self) -> str:
        """How the replay ended, unless the note or an agent's run says so."""
        ending = self.result.account() if self.result and not self.result.error else ""
        return "" if any(ending in told for told in (self.note, *[run.ending for run in self.agents])) else ending

    @property
    def label(self) -> str:
        """The verdict, for a person."""
        return "same where compared" if (self.verdict, self.tone) == ("same", "partial") else self.verdict

    @property
    def is_notable(self) -> bool:
        """Whether it is named however many are like it: an update that changed more than a request."""
        return bool(self.review and self.review.kind != "same-result")

    @property
    def tone(self) -> Literal["good", "partial", "bad"]:
        """`partial` is a verdict that is no failure, but does not vouch for every recorded call."""
        if not self.ok:
            return "bad"
        is_unchecked = any(probe.state not in ("same", "left-out") for probe in self.probes or ())
        has_left = bool(self.result and (self.result.departures or self.result.live_calls))
        return "partial" if is_unchecked or has_left or self.verdict == "not-compared" else "good"
