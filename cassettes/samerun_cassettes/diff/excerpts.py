"""Shortens the edits between two texts for a reader. Whatever is left out is counted in its place."""

from collections.abc import Iterable, Sequence
from typing import Literal

from samerun_cassettes.diff.edits import Edit, Mark
from samerun_cassettes.words import counted

_CONTEXT = 40  # characters on each side of a change
_LEAST_CUT = 40  # a note in place of fewer would be no shorter


def _cut(edit: Edit, head: int, tail: int) -> list[Edit]:
    """Keeps at most so many characters at each end, in whole words if it can."""
    text = edit.text
    if edit.left_out or len(text) < head + tail + _LEAST_CUT:
        return [edit]
    start, end = text[:head], text[len(text) - tail :]
    start, end = start[: start.rfind(" ") + 1] or start, end[max(end.find(" "), 0) :]
    parts = [Edit(edit.mark, start), _note(edit.mark, len(text) - len(start) - len(end)), Edit(edit.mark, end)]
    return [part for part in parts if part.text]


def _note(mark: Mark, size: int) -> Edit:
    return Edit(mark, f"…({counted(size, 'character')})…", size)


def in_context(edits: Sequence[Edit]) -> list[Edit]:
    """Every change whole, with a little of the unchanged text on each side."""
    kept = []
    for at, edit in enumerate(edits):
        if edit.mark == "same":
            kept += _cut(edit, _CONTEXT if at > 0 else 0, _CONTEXT if at < len(edits) - 1 else 0)
        else:
            kept.append(edit)
    return kept


def fitted(edits: Sequence[Edit], most: int) -> tuple[list[Edit], int]:
    """About `most` characters, for a place that has no room for all. Gives too how many changes did not fit."""
    if sum(len(edit.text) for edit in edits) <= most:
        return list(edits), 0
    starts = [at for at, edit in enumerate(edits) if edit.mark != "same" and (at == 0 or edits[at - 1].mark == "same")]
    share = max(most // (6 * len(starts) or 1), _CONTEXT)  # so that one long change does not crowd out the others
    kept: list[Edit] = []
    for number, (start, end) in enumerate(zip([0, *starts[1:]], [*starts[1:], len(edits)], strict=True)):
        if sum(len(edit.text) for edit in kept) > most:
            return kept, len(starts) - number
        kept += [part for edit in edits[start:end] for part in _cut(edit, share, share)]
    return kept, 0


def side(edits: Iterable[Edit], which: Literal["removed", "added"]) -> str:
    """The old text, which has what was removed, or the new."""
    return "".join(edit.text for edit in edits if edit.mark in ("same", which))
