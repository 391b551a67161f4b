"""How one replay ended: the record that `--report` writes, and its reading for a terminal."""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from samerun.reports import terminal
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching import words
from samerun_cassettes.matching.differences import Difference
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.words import counted
from samerun_cassettes.model import Tier

if TYPE_CHECKING:
    from samerun_addons.replaying.replay import Replay

WENT_LIVE = 98
FINDING = 99

_MOST_SHOWN = 5


class Result(Struct, frozen=True, kw_only=True):
    verdict: Literal["matched", "diverged", "went-live"]
    sealed: bool
    exit_code: int | None  # the agent's; None where samerun did not see it
    recorded_exit_code: int | None
    played: int
    recorded: int
    divergence: Divergence | None
    run: str
    tier: Tier
    live_calls: int = 0
    warnings: tuple[str, ...] = ()
    error: str | None = None  # samerun's own failure, if any

    @property
    def status(self) -> int:
        """The exit code of the replay."""
        if self.error:
            return SamerunError.exit_code
        if self.divergence:
            return FINDING
        return self.exit_code or (WENT_LIVE if self.live_calls else 0)

    def ending(self) -> str:
        if self.exit_code is None:
            return ""
        if self.recorded_exit_code is None:
            return f"the agent exited {self.exit_code}; the recording does not say how it ended"
        if self.divergence and self.divergence.kind != "unused":
            return f"the agent then exited {self.exit_code}"  # on our 599, so its code says nothing of the recording
        if self.exit_code == self.recorded_exit_code:
            return f"the agent exited {self.exit_code}, as in the recording"
        return f"the agent exited {self.exit_code}, but {self.recorded_exit_code} in the recording"

    def line(self) -> str:
        live = f" and sent {self.live_calls} live" if self.live_calls else ""
        calls = f"{self.verdict}: played {self.played} of {counted(self.recorded, 'call')}{live}"
        return "; ".join(part for part in (f"{calls} ({self.tier} tier)", self.ending()) if part)


def result_of(replay: "Replay", *, sealed: bool, exit_code: int | None, notes: tuple[str, ...] = ()) -> Result:
    from samerun_addons.refusals import describe

    matcher, cassette = replay.matcher, replay.matcher.cassette
    late = [matcher.keys[step - 1] for step in replay.order.late]
    reordered = [
        f"the order across hosts changed: step {key.step} ({key.host}) came later than recorded" for key in late
    ]
    stopped = replay.divergence or replay.failure
    return Result(
        verdict="diverged" if stopped else "went-live" if replay.live_calls else "matched",
        sealed=sealed,
        exit_code=exit_code,
        recorded_exit_code=cassette.exit_code,
        played=len(matcher.played),
        recorded=matcher.recorded,
        divergence=replay.divergence,
        run=cassette.run.id,
        tier=cassette.run.tier,
        live_calls=replay.live_calls,
        warnings=(*cassette.caveats, *reordered[:_MOST_SHOWN], *notes),
        error=describe(replay.failure) if replay.failure else None,
    )


def difference_lines(difference: Difference) -> list[list[terminal.Span]]:
    old, new = difference.recorded, difference.replayed
    if not (isinstance(old, str) and isinstance(new, str) and len(old) + len(new) > 50):
        return [[(f"  {difference.sentence()}", None)]]
    marks = [(mark, text.replace("\n", "\\n")) for mark, text in words.marked(old, new)]
    spelled = {"same": ("{}", None), "removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}
    changes = [(spelled[mark][0].format(text), spelled[mark][1]) for mark, text in marks]
    return [[(f"  {difference.path}", None)], [("    ", None), *changes]]


def divergence_lines(found: Divergence) -> list[list[terminal.Span]]:
    """The report on a divergence, as lines of coloured text."""
    lines: list[list[terminal.Span]] = [
        [(f"{found.headline} ({found.host} #{found.index}): {found.kind}", "red")],
        [(f"  {found.method} {words.clip(found.url, 200)}", None)],
        [(f"  recorded {found.recorded_hash or 'nothing'}, replayed {found.hash or 'nothing'}", "dim")],
    ]
    if found.kind != "changed" or not found.summary.startswith(found.differences[0].path):
        lines.append([(f"  {found.summary}", None)])
    if found.kind == "changed":
        lines += [line for difference in found.differences[:_MOST_SHOWN] for line in difference_lines(difference)]
        if len(found.differences) > _MOST_SHOWN:
            lines.append([("  and more, which --report lists", "dim")])
    advice, *rule = found.remedy.split("\n")
    lines += [[("  cause: ", "dim"), (found.cause, None)], [("  remedy: ", "dim"), (advice, None)]]
    return lines + [[(line, "bold")] for line in rule]  # a rule is not indented, so that it can be pasted


def print_divergence(found: Divergence) -> None:
    first, *rest = divergence_lines(found)
    for line in ([("samerun: ", "dim"), *first], *rest):
        terminal.show(*line, err=True)


def print_result(result: Result, *, with_divergence: bool = True) -> None:
    if result.divergence and with_divergence:
        print_divergence(result.divergence)
    terminal.warn(result.warnings)
    if result.error:
        terminal.say(f"the replay stopped: {result.error}", "red")
    else:
        terminal.say(result.line(), {"matched": "green", "diverged": "red", "went-live": "yellow"}[result.verdict])
