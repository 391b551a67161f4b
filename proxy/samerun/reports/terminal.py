"""Text for a terminal. Whatever passes through here loses its control characters, so recorded text stays text."""

import os
import re
from collections.abc import Iterable

import click

# C0 and C1 controls but for tab and newline, the marks that reorder text, and what is no character at all.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

Span = tuple[str, str | None]  # text, and its colour or `dim` or `bold`


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _styled(text: str, style: str | None) -> str:
    text = printable(text)
    if not style or os.environ.get("NO_COLOR"):
        return text
    if style in ("dim", "bold"):
        return click.style(text, dim=style == "dim" or None, bold=style == "bold" or None)
    return click.style(text, fg=style)


def show(*spans: str | Span, err: bool = False) -> None:
    """Prints one line, in colour if it goes to a terminal and NO_COLOR is not set."""
    click.echo("".join(_styled(span, None) if isinstance(span, str) else _styled(*span) for span in spans), err=err)


def say(text: str, style: str | None = None) -> None:
    """Tells the user something, on standard error: standard output is the agent's."""
    show(("samerun: ", "dim"), (text, style), err=True)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"warning: {note}", "yellow")
