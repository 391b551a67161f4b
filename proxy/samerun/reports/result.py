"""How one replay ended: the record that `--report` writes, and its reading for a terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct

from samerun.reports import terminal
from samerun_cassettes import words
from samerun_cassettes.diff import excerpts
from samerun_cassettes.diff.differences import Difference, shortened, spell
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Tier
from samerun_cassettes.words import counted

WENT_LIVE = 98
FINDING = 99

MOST_SHOWN = 5
_MOST_PRINTED = 4000  # characters of one difference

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


def difference_lines(difference: Difference) -> list[list[terminal.Span]]:
    old, new = difference.recorded, difference.replayed
    if not (difference.edits and len(old) + len(new) > 50):
        old, new = (spell(shortened(value, _MOST_PRINTED)) for value in (old, new))
        return [[(f"  {difference.path} was {old}, is now {new}", None)]]
    edits, more = excerpts.fitted(difference.edits, _MOST_PRINTED)
    spelled = {"same": ("{}", None), "removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}
    changes: list[terminal.Span] = [("    ", None)]
    for mark, group in groupby(edits, lambda edit: edit.mark):
        form, style = spelled[mark]
        changes.append((form.format("".join(edit.text for edit in group).replace("\n", "\\n")), style))
    lines: list[list[terminal.Span]] = [[(f"  {difference.path}", None)], changes]
    return [*lines, [(f"    and {counted(more, 'more edit')}, which --report lists", "dim")]] if more else lines


def divergence_lines(found: Divergence) -> list[list[terminal.Span]]:
    """The report on a divergence, as lines of coloured text."""
    lines: list[list[terminal.Span]] = [
        [(f"{found.headline} ({found.host} #{found.index}): {found.kind}", "red")],
        [(f"  {found.method} {words.clip(found.url, 200)}", None)],
    ]
    if found.hash or found.recorded_hash:
        lines.append([(f"  recorded {found.recorded_hash or 'nothing'}, replayed {found.hash or 'nothing'}", "dim")])
    if found.kind != "changed" or not found.summary.startswith(found.differences[0].path):
        lines.append([(f"  {found.summary}", None)])
    if found.kind == "changed":
        lines += [line for difference in found.differences[:MOST_SHOWN] for line in difference_lines(difference)]
        if more := len(found.differences[MOST_SHOWN:]) + found.more_differences:
            lines.append([(f"  and {counted(more, 'more difference')}; --report has the whole request", "dim")])
    advice, *rule = found.remedy.split("\n")
    lines += [[("  cause: ", "dim"), (found.cause, None)], [("  remedy: ", "dim"), (advice, None)]]
    pasted = [*rule, *[command.line for command in found.commands if command.line]]
    return lines + [[(line, "bold")] for line in pasted]  # not indented, so that it can be pasted


def departure_lines(result: Result, told: Sequence[Difference] = ()) -> list[list[terminal.Span]]:
    """Each call that was stubbed, and the first that went live: after that one, the run is another.

    The differences that have been `told` are not repeated.
    """
    lines: list[list[terminal.Span]] = []
    first_live = next((one for one in result.departures if one.how == "live"), None)
    named = [one for one in result.departures if one.how == "stub" or one is first_live][: MOST_SHOWN * 4]
    for one in named:
        what = "was stubbed, and not sent" if one.how == "stub" else "went live"
        lines.append([(f"Step {one.step} {what}: {one.method} {words.clip(one.url, 200)}", "yellow")])
        untold = [difference for difference in one.differences if difference not in told]
        lines += [line for difference in untold[:MOST_SHOWN] for line in difference_lines(difference)]
        if more := len(untold[MOST_SHOWN:]):
            lines.append([(f"  and {counted(more, 'more difference')}, which --report lists", "dim")])
        if one.body and not one.differences:
            lines.append([(f"  {words.clip(one.body, 240)}", None)])
    if more := len(result.departures) - len(named):
        lines.append([(f"{counted(more, 'more call')} left the recording, which --report lists", "dim")])
    return lines


def divergence_text(found: Divergence) -> list[str]:
    return ["".join(text for text, _ in line) for line in divergence_lines(found)]


def departure_text(result: Result, told: Sequence[Difference] = ()) -> list[str]:
    return ["".join(text for text, _ in line) for line in departure_lines(result, told)]


def print_divergence(found: Divergence) -> None:
    first, *rest = divergence_lines(found)
    for line in ([("samerun: ", "dim"), *first], *rest):
        terminal.show(*line, err=True)


def print_result(result: Result, *, with_divergence: bool = True) -> None:
    if result.divergence and with_divergence:
        print_divergence(result.divergence)
    for line in departure_lines(result):
        terminal.show(*line, err=True)
    terminal.warn(result.warnings)
    if result.error:
        terminal.say(f"the replay stopped: {result.error}", "red")
    else:
        terminal.say(
            result.line(),
            {
                "matched": "green",
                "diverged": "red",
            }.get(result.verdict, "yellow"),
        )
