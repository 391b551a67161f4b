"""A replay's result as lines for a terminal: its divergence, and the calls that left the recording."""

from collections.abc import Sequence
from itertools import groupby

from samerun.reports import terminal
from samerun.reports.result import MOST_SHOWN, Result
from samerun_cassettes import words
from samerun_cassettes.diff import excerpts
from samerun_cassettes.diff.differences import Difference, shortened, spell
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.words import counted

_MOST_PRINTED = 4000  # characters of one difference
_COLOURS = {"matched": "green", "diverged": "red"}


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


def _plain(lines: list[list[terminal.Span]]) -> list[str]:
    return ["".join(text for text, _ in line) for line in lines]


def difference_text(difference: Difference) -> list[str]:
    return _plain(difference_lines(difference))


def divergence_text(found: Divergence) -> list[str]:
    return _plain(divergence_lines(found))


def departure_text(result: Result, told: Sequence[Difference] = ()) -> list[str]:
    return _plain(departure_lines(result, told))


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
        terminal.say(result.line(), _COLOURS.get(result.verdict, "yellow"))
