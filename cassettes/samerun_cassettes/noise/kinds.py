"""The known kinds of noise. Some are told by their own form, and some by the words before them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from samerun_cassettes.defaults import coding_agents
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.syntax import patterns

# What shows in a single recording. Each pattern is also the `mask` rule that lint prints, so the widest comes first.
VOLATILE: dict[str, Cause] = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?": "timestamp",
    r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "random-id",
    r"\b20\d{6}T\d{6}Z?": "timestamp",
    r"\b\d{4}-\d\d-\d\d\b": "timestamp",
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? (?:\d\d? [A-Z][a-z]{2,8}|[A-Z][a-z]{2,8} +\d\d?,?)(?: \d{4})?": (
        "timestamp"
    ),
    r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6} \d\d?, \d{4}\b": "timestamp",
    r"\b\d\d?:\d\d:\d\d(?:\.\d+)?\b": "timestamp",
    r"\b(?:1[5-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b": "timestamp",
    r"(?<![0-9A-Za-z])(?=\d{0,63}[a-f])[0-9a-f]{16,64}(?![0-9A-Za-z])": "random-id",
    r"\b0[0-7][0-9A-HJKMNP-TV-Z]{24}\b": "random-id",
}


class Kind(NamedTuple):
    name: str
    cause: Cause = "content"


TIMESTAMP = Kind("a timestamp", "timestamp")
FILE_TIME = Kind("a file's time", "timestamp")
LISTING = Kind("what a listing says of links, owners or the folder above")
DURATION = Kind("a duration", "timestamp")
RANDOM_ID = Kind("a random id", "random-id")
MACHINE_ID = Kind("a machine's id", "random-id")
PROCESS_ID = Kind("a process id", "random-id")
PORT = Kind("a port", "random-id")
TEMPORARY = Kind("a temporary path", "random-id")
LAST_DIGITS = Kind("the end of a fraction")
SIZE = Kind("the size of a text that has noise")
ORDER = Kind("the order of a list")
TEXT_ORDER = Kind("the order of items in a text")
FILE_ORDER = Kind("the order of files")
BYTES = Kind("binary data")
UNKNOWN = Kind("a value")  # one word or number in place of another
REWRITTEN = Kind("text")  # more than that, which no rule is for


OF_FILES = (FILE_TIME, LISTING)  # their forms say where they stand, and many files share one value


class Form(NamedTuple):
    """A kind that shows in the value alone. Its pattern has no boundaries, since it may stand inside a name."""

    kind: Kind
    pattern: str


_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
FORMS = (
    Form(LISTING, coding_agents.FOLDER_ABOVE),
    Form(LISTING, coding_agents.LINKS_AND_OWNER),
    Form(FILE_TIME, rf"(?<=\d ){_MONTH} [ \d]\d (?:\d\d:\d\d| \d{{4}})(?= )"),
    Form(RANDOM_ID, r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    Form(TIMESTAMP, r"\d{4}-\d\d-\d\d[T_-]\d\d-\d\d-\d\d(?:-\d{3}Z)?"),
    Form(TIMESTAMP, r"20\d{6}[_-]\d{6}"),
    *[Form(TIMESTAMP, pattern.replace(r"\b", "")) for pattern, cause in VOLATILE.items() if cause == "timestamp"],
    Form(TIMESTAMP, r"\d\d?:\d\d(?: ?[AP]M)?"),
    Form(DURATION, r"(?:\d+m ?)?\d+(?:\.\d+)? ?(?:[mnuµ]?s|sec(?:ond)?s?)"),
)

_MEASURED = (
    r"(?:took|elapsed|duration|latency|uptime|(?:wall|run|exec\w{0,5}|response)[ _]?time|\breal"
    r"|(?:passed|failed|errors?|warnings?|skipped|tests?|finished|done|completed|built) in)[ _]?(?:ms|s|sec\w{0,4})?"
)
_LABELS = {
    kind: re.compile(rf"(?i)(?:{words})[^a-z0-9]{{0,6}}$")
    for kind, words in {
        PROCESS_ID: r"(?<![a-z])(?:p?pids?|pgid|process(?:[ _]?(?:group|id))?)",
        PORT: r"(?<![a-z])port|localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]",
        DURATION: _MEASURED,
        MACHINE_ID: r"(?:device|machine|install(?:ation)?)[ _-]?id",
    }.items()
}
_SIZE = r"(?:tokens?|bytes?|char(?:acter)?s?)[ _]?count|content-length"
_SIZE_LABEL = re.compile(rf"(?i)(?:{_SIZE})[^a-z0-9]{{0,6}}$")
_SIZES = re.compile(rf"(?i)(?:{_SIZE})[^a-z0-9]{{1,6}}(\d+)\b")
_TIMINGS = re.compile(rf"(?i){_MEASURED}[^a-z0-9]{{1,6}}\d{{1,2}}\.\d*(\d) ?(?:m?s|sec(?:ond)?s?)\b")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TEMPORARY_FOLDER = re.compile(r"/(?:tmp|temp|var/folders)/[^\s\"']*$", re.IGNORECASE)
_FIRST_FREE_PORT = 1024


def is_measured(before: str) -> bool:
    """Whether the words before a duration say that it was measured, and so is no limit that somebody set."""
    return bool(_LABELS[DURATION].search(before))


def is_size(before: str) -> bool:
    return bool(_SIZE_LABEL.search(before))


@lru_cache(256)
def size_in(text: str) -> tuple[int, int] | None:
    """Where a text tells its own size."""
    found = _SIZES.search(text)
    return found.span(1) if found else None


def retimed(text: str) -> str:
    """The text as it would be had each short time that it says was measured been a little more or less."""
    return _TIMINGS.sub(
        lambda found: f"{text[found.start() : found.start(1)]}{int(found[1]) ^ 1}{text[found.end(1) : found.end()]}",
        text,
    )


def _look_random(old: str, new: str) -> bool:
    """Two serial numbers share most of their characters, and two words have no digits."""
    if len(old) != len(new) or len(old) < 6 or not re.search(r"\d[A-Za-z]|[A-Za-z]\d+[A-Za-z]", f"{old} {new}"):
        return False
    return sum(one != other for one, other in zip(old, new, strict=True)) > len(old) * 0.6


def kind_of(old: str, new: str, before: str, form: Form | None) -> Kind:
    """`before` is the text that leads up to the value, or its field's name."""
    if _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new) and not form:
        for kind in (PROCESS_ID, PORT, DURATION):
            if _LABELS[kind].search(before) and (kind != PORT or min(float(old), float(new)) >= _FIRST_FREE_PORT):
                return kind
    if form and form.kind != RANDOM_ID:
        return form.kind
    if not (form or _look_random(old, new)):
        is_made_up = len(old) == len(new) >= 6 and before.endswith(("tmp", "tmp."))
        return TEMPORARY if is_made_up and _TEMPORARY_FOLDER.search(before) else UNKNOWN
    if _LABELS[MACHINE_ID].search(before):
        return MACHINE_ID
    return TEMPORARY if _TEMPORARY_FOLDER.search(before) else RANDOM_ID


def volatile_spans(text: str) -> Iterator[tuple[str, str, list[tuple[int, int]]]]:
    """Each pattern that matches, the text with a NUL for each match of those before it, and its matches in that."""
    for pattern in VOLATILE:
        if spans := list(patterns.compiled(pattern).spans(text)):
            yield pattern, text, spans
            text = patterns.replaced(text, spans, "\0")


@lru_cache(2)  # the two sides of a change are asked about more than once
def volatile_values(text: str) -> tuple[dict[str, list[str]], str]:
    """What each pattern matches, and the text with a NUL for each match."""
    values, rest = {}, text
    for pattern, searched, spans in volatile_spans(text):
        values[pattern] = [searched[start:end] for start, end in spans]
        rest = patterns.replaced(searched, spans, "\0")
    return values, rest
