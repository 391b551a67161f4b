"""What `test`, `compare` and `drift` quote of a replay that went wrong."""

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
