"""How one replay ended, and the exit code that follows from it."""

from typing import Literal

from msgspec import Struct

from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Tier
from samerun_cassettes.words import counted

WENT_LIVE = 98
FINDING = 99

MOST_SHOWN = 5

ResultVerdict = Literal["matched", "diverged", "went-live", "stubbed"]


class ServiceAnswer(Struct, frozen=True, kw_only=True):
    """What a service said to the last ingress request that `--trigger` sent. It holds no recorded value."""

    turn: int  # from 1; the run's own request is the last
    turns: int
    status: int | None
    failed: bool
    fault: str = ""  # what the service did instead of finishing its answer
    as_recorded: bool | None = None  # None if it was not compared

    def sentence(self) -> str:
        parts = [f"answered {self.status}"] if self.status else []
        if self.fault:
            parts.append(self.fault)
        elif self.failed and self.status and self.status < 500:
            parts.append("met a fail_if rule")
        text = f"the service {' and '.join(parts)}"
        if self.turns > 1:
            text = f"at turn {self.turn} of {self.turns} {text}"
        return f"{text}, as in the recording" if self.as_recorded else text


class Result(Struct, frozen=True, kw_only=True):
    verdict: ResultVerdict
    sealed: bool
    exit_code: int | None  # the agent's; None where samerun did not see it
    recorded_exit_code: int | None
    played: int
    recorded: int
    divergence: Divergence | None
    run: str
    tier: Tier
    live_calls: int = 0
    departures: tuple[Departure, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None  # samerun's own failure, if any
    answer: ServiceAnswer | None = None
    allowed_ports: tuple[int, ...] = ()
    # Which seal held. Only a namespace counts as `sealed`: the library does not reach a static program.
    seal: Literal["namespace", "library"] | None = None
    blocked: tuple[str, ...] = ()  # addresses that the agent tried, and the seal kept it from

    @property
    def status(self) -> int:
        """The exit code of the replay."""
        if self.error:
            return SamerunError.exit_code
        if self.divergence:
            return FINDING
        return self.exit_code or (0 if self.verdict == "matched" else WENT_LIVE)

    @property
    def stubbed(self) -> list[Departure]:
        return [one for one in self.departures if one.how == "stub"]

    def reach(self) -> str:
        return allowed_ports_note(self.allowed_ports)

    def ending(self) -> str:
        if self.answer:
            return self.answer.sentence()
        if self.exit_code is None:
            return ""
        if self.recorded_exit_code is None:
            return f"the agent exited {self.exit_code}; the recording does not say how it ended"
        if self.divergence and self.divergence.kind not in ("unused", "blocked"):
            return f"the agent then exited {self.exit_code}"  # on our 599, so its code says nothing of the recording
        if self.exit_code == self.recorded_exit_code:
            return f"the agent exited {self.exit_code}, as in the recording"
        return f"the agent exited {self.exit_code}, but {self.recorded_exit_code} in the recording"

    def line(self) -> str:
        return f"{self.verdict}: {self.account()}"

    def account(self) -> str:
        live = f" and sent {self.live_calls} live" if self.live_calls else ""
        live += f" ({len(self.stubbed)} stubbed)" if self.stubbed else ""
        calls = f"played {self.played} of {counted(self.recorded, 'call')}{live}"
        return "; ".join(part for part in (f"{calls} ({self.tier} tier)", self.ending(), self.reach()) if part)


def allowed_ports_note(ports: tuple[int, ...]) -> str:
    if not ports:
        return ""
    named = f"{'port' if len(ports) == 1 else 'ports'} {', '.join(map(str, ports))}"
    return f"the agent was allowed to reach {named} on this machine"
