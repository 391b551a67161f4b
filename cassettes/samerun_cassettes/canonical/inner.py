"""Lets a rule's JSONPath go on into JSON that a string holds, and into JSON Lines, which are a list to it.

A string that a path enters is parsed, edited and written again, so its spacing and key order no longer count. Every
other string stays as it was sent.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from samerun_cassettes.canonical import hidden
from samerun_cassettes.syntax import jsonpaths, jsontext
from samerun_cassettes.syntax.jsonpaths import Location

_OPENS = re.compile(r"\s*[\[{]")
_LAST_STEP = re.compile(r"(?<!\.)(?:\.\w+|\[[^\[\]]*\])$")
_STARTS_WITH_NAME = re.compile(r"""\$(?:\.\w|\[\s*["'])""")
_DEEPEST = 100


def exact_json(data: bytes) -> Any:
    """The object or array in `data`, or None. Parsing keeps the last of two equal keys; lost quotes give that away."""
    tree = jsontext.parse(data, by_value=True)
    if tree is None:
        return None
    quotes = data.count(b'"') + data.count(b"\\u0022") - data.count(b"\\\\u0022")
    return tree if jsontext.dump(tree).count(b'"') >= quotes else None


def _lines(text: str) -> list[Any] | None:
    trees = []
    for line in filter(str.strip, text.split("\n")):
        if (tree := exact_json(line.encode())) is None:
            return None
        trees.append(tree)
    return trees if len(trees) > 1 else None


def parsed(text: str) -> Any:
    """The JSON or the JSON Lines that `text` holds, or None."""
    if not _OPENS.match(text):
        return None
    tree = exact_json(text.encode())
    return _lines(text) if tree is None else tree


def _expanded(value: Any, at: Location, strings: set[Location]) -> Any:
    """A copy in which each string of JSON is parsed. Their places are added to `strings`."""
    if len(at) > _DEEPEST:
        return value
    if isinstance(value, str) and (tree := parsed(value)) is not None:
        strings.add(at)
        value = tree
    if isinstance(value, dict):
        return {key: _expanded(item, (*at, key), strings) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, (*at, index), strings) for index, item in enumerate(value)]
    return value


def _at(tree: Any, location: Location) -> Any:
    for part in location:
        tree = tree[part]
    return tree


class Document:
    """A body's value, with the strings that `paths` enter parsed in place until `closed` writes them again."""

    def __init__(self, value: Any, paths: Sequence[str], *, descends: bool) -> None:
        """Without `descends`, a path with `..` enters no string."""
        self.value = value
        self._opened: dict[int, tuple[Any, bool]] = {}  # by identity: the tree, and whether it was lines
        self._places = {path: list(jsonpaths.find(value, [path])) for path in paths}
        strings: set[Location] = set()
        whole = _expanded(value, (), strings)
        is_lines = () in strings and exact_json(value.encode()) is None
        entered: set[Location] = set()
        for path in paths if strings else ():
            if ".." in path and not descends:
                continue
            full = f"$[*]{path[1:]}" if is_lines and _STARTS_WITH_NAME.match(path) else path
            for place in jsonpaths.find(whole, [full]):
                if around := strings.intersection(place[:length] for length in range(len(place))):
                    entered |= around
                    self._places[path].append(place)
            with suppress(ValueError):  # a string that lacks the last step has to be spelled like one that has it
                for place in jsonpaths.find(whole, [_LAST_STEP.sub("", full)]) if _LAST_STEP.search(full) else ():
                    entered |= strings.intersection(place[:length] for length in range(len(place) + 1))
        for place in sorted(entered, key=len):
            self.value = jsonpaths.edit(self.value, {place: _at(self.value, place)}, self._open)

    def _open(self, text: str) -> Any:
        tree = parsed(text)
        self._opened[id(tree)] = (tree, exact_json(text.encode()) is None)
        return tree

    def find(self, paths: Sequence[str]) -> dict[Location, Any]:
        """Ask before any edit."""
        return {place: _at(self.value, place) for path in paths for place in self._places[path]}

    def closed(self, value: Any) -> Any:
        if not (self._opened and isinstance(value, dict | list)):
            return value
        tree: Any
        if isinstance(value, dict):
            tree = {key: self.closed(item) for key, item in value.items()}
        else:
            tree = [self.closed(item) for item in value]
        if id(value) not in self._opened:
            return tree
        lines = tree if self._opened[id(value)][1] else [tree]
        text = b"\n".join([jsontext.dump(line, sort=True) for line in lines]).decode()
        return hidden.Gapped.of(text, lambda: list(_hidden_in(tree))) if hidden.GAP in text else text


def _hidden_in(tree: Any) -> Iterator[str]:
    if isinstance(tree, hidden.Gapped):
        yield from tree.hidden()
    elif isinstance(tree, dict | list):
        for item in [tree[key] for key in sorted(tree)] if isinstance(tree, dict) else tree:
            yield from _hidden_in(item)
