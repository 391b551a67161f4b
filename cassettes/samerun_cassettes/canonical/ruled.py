"""What `bind`, `ignore`, `unordered`, `unordered_text`, `bind_text` and `mask` do to a parsed value, in that order."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from samerun_cassettes.canonical import hidden
from samerun_cassettes.canonical.inner import Document
from samerun_cassettes.config import Rules
from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.syntax import jsonpaths, jsontext, patterns
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire.edits import spliced

_CONTEXT = 40


class BoundText(NamedTuple):
    """A match of a `bind_text` pattern."""

    pattern: str
    value: str
    before: str  # the text that leads up to it, which says what it is


# The part of the request, the string's place in it, and the number of the match in that string.
TextPlace = tuple[str, Location, int]


def _leaves(value: Any, at: Location = ()) -> Iterator[tuple[Location, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*at, key))
    else:
        yield at, value


def in_order(value: Any, rules: Rules) -> Any:
    """In each string, the matches of an `unordered_text` pattern change places until they are sorted."""
    if not rules.unordered_text:
        return value
    if isinstance(value, dict):
        return {key: in_order(item, rules) for key, item in value.items()}
    if isinstance(value, list):
        return [in_order(item, rules) for item in value]
    for pattern in rules.unordered_text if type(value) is str else ():
        spans = list(patterns.compiled(pattern).spans(value))
        items = sorted([value[start:end] for start, end in spans])
        value = spliced(value, [(start, end, item) for (start, end), item in zip(spans, items, strict=True)])
    return value


def masked(value: Any, rules: Rules) -> Any:
    masks = rules.bind_text + rules.mask
    return hidden.masked(value, [patterns.compiled(pattern) for pattern in masks]) if masks else value


def bound_texts(part: str, value: Any, rules: Rules) -> dict[TextPlace, BoundText]:
    """What `masked` hides for `bind_text`."""
    found: dict[TextPlace, BoundText] = {}
    for at, text in _leaves(value) if rules.bind_text else ():
        if not isinstance(text, str):
            continue
        matches = []
        for pattern in rules.bind_text:
            if spans := list(patterns.compiled(pattern).spans(text)):
                for start, end in spans:
                    matches.append((start, BoundText(pattern, text[start:end], text[max(start - _CONTEXT, 0) : start])))
                text = _blanked(text, spans)
        found |= {(part, at, number): match for number, (_, match) in enumerate(sorted(matches))}
    return found


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """Positions stay, so that the matches of all patterns can be put in one order."""
    return spliced(text, [(start, end, hidden.GAP * (end - start)) for start, end in spans])


def by_paths(value: Any, rules: Rules, defaults: Defaults) -> tuple[Any, dict[Location, Any]]:
    """The value under the rules that are JSONPaths, and what `bind` took out of it."""
    paths = rules.bind + rules.ignore + rules.unordered
    if not paths:
        return value, {}
    document = Document(value, paths, descends=defaults.descends_into_strings)
    bound, ignored, lists = map(document.find, (rules.bind, rules.ignore, rules.unordered))
    if isinstance(value, str):  # a body that does not parse has no place `$`
        bound.pop((), None)
    gaps = {at: hidden.gap_for(one) for at, one in bound.items()}
    value = jsonpaths.edit(document.value, gaps, lambda gap: gap)
    ignored = {at: one for at, one in ignored.items() if not any(at[:length] in bound for length in range(len(at)))}
    value = jsonpaths.edit(value, ignored, lambda _: jsonpaths.REMOVE)
    for at in sorted(lists, key=len, reverse=True):
        if isinstance(items := lists[at], list):
            items.sort(key=lambda item: jsontext.dump(masked(document.closed(item), rules), sort=True))
    if lists and bound:  # a bound value is paired by where its item has gone
        taken = {id(gaps[at]): one for at, one in bound.items()}
        bound = {at: taken[id(leaf)] for at, leaf in _leaves(value) if id(leaf) in taken}
    return document.closed(value), bound
