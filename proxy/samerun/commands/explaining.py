"""What the commands that run many replays say of one, and quote if it went wrong."""

from msgspec.structs import asdict

from samerun.reports.findings import CassetteReport, position_of
from samerun.reports.result import divergence_text
from samerun.session.output import quoted_end
from samerun.session.verdict import Verdict


def values_of(replayed: Verdict) -> tuple[str, ...]:
    """The divergence in full; failing that, the end of what the agent printed."""
    found = replayed.result.divergence
    lines = divergence_text(found) if found else []
    is_quoted = replayed.result.error and not replayed.played  # by `error_of`
    if (not found or found.kind in ("unused", "blocked")) and not is_quoted:
        lines += quoted_end(replayed.output)
    return tuple(lines)


def error_of(replayed: Verdict) -> str:
    """Why the replay stopped. An agent that was given no answer has no recorded value to print, so it is quoted."""
    error = replayed.result.error or ""
    if replayed.played and replayed.output:
        return f"{error}; --show-values gives the end of its output"
    return "\n    ".join([error, *quoted_end(replayed.output)])


def _judged(replayed: Verdict, timeout: float) -> tuple[str, str]:
    result = replayed.result
    if result.error:
        return "error", error_of(replayed)
    if found := result.divergence:
        if result.answer:
            return "diverged", f"{position_of(found)}; {result.ending()}"
        if found.kind == "unused":
            return "diverged", f"{position_of(found)}; the agent exited {result.exit_code}"
        return "diverged", position_of(found)
    if replayed.timed_out:
        return (
            "timed-out",
            f"the agent was killed after {timeout:g} s, with {result.played} of {result.recorded} calls made",
        )
    if replayed.ended_as_recorded:
        return "passed", ""
    if result.recorded_exit_code is None:
        return (
            "wrong-outcome",
            f"the agent exited {result.exit_code}, but {'passed' if result.exit_code else 'failed'} in the recording",
        )
    return "wrong-outcome", result.ending()


def entry_of(name: str, replayed: Verdict, timeout: float) -> CassetteReport:
    """Whether the agent did as recorded, as `test` asks."""
    verdict, note = _judged(replayed, timeout)
    return CassetteReport(
        name,
        verdict,
        verdict == "passed",
        note,
        () if verdict == "passed" else values_of(replayed),
        replayed.result.warnings,
        replayed.result.divergence,
        played=replayed.played,
        fields={key: value for key, value in asdict(replayed.result).items() if key != "verdict"},
    )
