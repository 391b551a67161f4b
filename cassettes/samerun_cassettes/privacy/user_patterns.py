"""Applies `secrets.patterns` to the text that bytes spell: as UTF-8, with the escapes of JSON and URLs undone."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from samerun_cassettes.privacy.known_values import apart
from samerun_cassettes.privacy.positions import Found
from samerun_cassettes.syntax.patterns import Pattern

# Each stands for one character.
_ESCAPE = re.compile(
    r"\\\\{0,7}+(?:u[dD][89abAB][0-9a-fA-F]{2}\\{1,8}+u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[nrt])"
    r"|%(?i:[CD][0-9A-F]|E[0-9A-F]%[89AB][0-9A-F]|F[0-4](?:%[89AB][0-9A-F]){2})%(?i:[89AB][0-9A-F])"
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def _character(escape: re.Match[str]) -> str:
    text = escape[0]
    if text[0] == "%":
        return unquote(text)[0]
    if text[-1] in _CONTROLS:
        return _CONTROLS[text[-1]]
    return bytes.fromhex(text.replace("\\", "").replace("u", "")).decode("utf-16-be", "replace")


def _spans(patterns: Sequence[Pattern], text: str) -> list[tuple[int, int]]:
    return apart([(start, end) for pattern in patterns for start, end in pattern.spans(text) if end > start])


def _behind_escapes(patterns: Sequence[Pattern], text: str) -> list[tuple[int, int, str]]:
    """The matches in the unescaped text, each with its span in `text`."""
    plain, escapes = _ESCAPE.subn(_character, text)
    spans = _spans(patterns, plain) if escapes else []
    if not spans:
        return []
    places, shifts = [], [0]  # where each escape is in `plain`, and how much longer `text` is after it
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
    return [
        (start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)], plain[start:end])
        for start, end in spans
    ]


def in_text(patterns: Sequence[Pattern], data: bytes) -> Iterator[Found]:
    text = data.decode(errors="surrogateescape")
    matches = _behind_escapes(patterns, text)
    starts, ends = [match[0] for match in matches], [match[1] for match in matches]
    # What looks like an escape may be none, as in `CORP\nancy`. So the text counts as it stands, too.
    for start, end in _spans(patterns, text):
        if bisect_right(ends, start) == bisect_left(starts, end):
            matches.append((start, end, text[start:end]))
    characters = offset = 0
    for start, end, value in sorted(matches):
        first = offset + len(_encoded(text[characters:start]))
        characters, offset = end, first + len(_encoded(text[start:end]))
        yield Found(first, offset, _encoded(value))


def in_latin_1(patterns: Sequence[Pattern], data: bytes) -> Iterator[Found]:
    """As the first defaults apply them: to bytes."""
    text = data.decode("latin-1")
    for pattern in patterns:
        yield from (Found(start, end, data[start:end]) for start, end in pattern.spans(text) if end > start)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
