"""The one walk over JSON that decides what is kept. Filling and comparing differ only in what they put for the rest."""

import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import Any, NamedTuple

from samerun_cassettes.config import Config
from samerun_cassettes.defaults.places import HERE, Places
from samerun_cassettes.shape import names
from samerun_cassettes.shape.places import NOWHERE, under
from samerun_cassettes.syntax import jsonpaths, jsontext

DEEPEST_STRING = 50  # JSON in a string that lies deeper than this is text, which bounds the recursion
_STRING_DEPTH = 8
_LARGEST_CODE = 100_000  # of a protocol's indexes and error codes

_QUOTED_NAME = re.compile(r"""\[\s*(['"])(.*?)\1\s*\]""")
_DOTTED_NAME = re.compile(r"\.(\w+)")
_OPENS = re.compile(r"\s*[\[{]")


class Final(NamedTuple):
    """A value in a tree that the walk passes on as it is."""

    value: Any


def _configured_names(config: Config) -> set[str]:
    """The keys that the configuration spells out. Its rules could not find them again behind stand-ins."""
    rules = config.hosts.values()
    paths = [*config.shape.keep, *[path for entry in rules for path in entry.ignore + entry.bind]]
    return {
        *[found[2] for path in paths for found in _QUOTED_NAME.finditer(path)],
        *[name for path in paths for name in _DOTTED_NAME.findall(path)],
        *[name for entry in rules for name in entry.ignore_query + entry.match_headers],
    }


class Walk(ABC):
    def __init__(self, config: Config) -> None:
        self.kept: set[str] = set()
        self._keep = config.shape.keep
        self._names = _configured_names(config)

    @abstractmethod
    def scalar(self, value: Any, key: str, is_link: bool, depth: int) -> Any:
        """What stands for a string, number or boolean that is not kept. `key` is the nearest one above it."""

    @abstractmethod
    def members(self, members: dict[str, Any], plain: set[str], places: Places, depth: int) -> dict[str, Any]:
        """What stands for an object, of whose keys only the plain ones are kept."""

    def tree(self, tree: Any, places: Places = NOWHERE, depth: int = 0) -> Any:
        """What stands for a whole document, which is used up."""
        if self._keep:
            found = jsonpaths.find(tree, self._keep)
            outermost = {at: one for at, one in found.items() if not any(at[:n] in found for n in range(len(at)))}
            tree = jsonpaths.edit(tree, outermost, lambda value: value if type(value) is Final else Final(value))
        return self.value(tree, "", places, depth)

    def is_field_name(self, name: str) -> bool:
        return name in self._names or names.is_plain_name(name)

    def field(self, name: str, value: str, depth: int = 0) -> Any:
        """What stands for the value of a form's or a query's field, which `shape.keep` finds as `$.name`."""
        if self._keep and jsonpaths.find({name: value}, self._keep):
            return value
        return self.value(value, name, NOWHERE, depth)

    def value(self, value: Any, key: str, places: Places, depth: int) -> Any:
        if type(value) is dict:
            plain = {name for name in value if name in self._names or names.is_plain_key(name)}
            if 2 * len(plain) < len(value) and not places:
                # Mostly ids or names: a table, in which `Cher` is as much a name as `Jane Doe`.
                plain &= self._names
            return self.members(value, plain, places, depth + 1)
        if type(value) is list:
            return [self.value(item, key, places, depth + 1) for item in value]
        if value is None:
            return None
        role = places.get(HERE)
        if role == "keep" and (type(value) is int or (type(value) is Decimal and value == value.to_integral_value())):
            # A code is kept. A larger number cannot have the usual filler, which would be taken for a code.
            return value if -_LARGEST_CODE < value < _LARGEST_CODE else _LARGEST_CODE
        if type(value) is Final or (role and self._is_kept(value, role)):
            value = value.value if type(value) is Final else value
            if isinstance(value, str):
                self.kept.add(value)
            return value
        if isinstance(value, str) and depth < DEEPEST_STRING and _OPENS.match(value):
            inner = jsontext.parse(value.encode(errors="replace"))
            if inner is not None:
                return jsontext.dump(self.tree(inner, NOWHERE, depth + _STRING_DEPTH)).decode()
        return self.scalar(value, key, role == "link", depth)

    def member(self, members: dict[str, Any], key: str, places: Places, depth: int) -> Any:
        return self.value(members[key], key, under(places, key), depth)

    def _is_kept(self, value: Any, role: str) -> bool:
        if role == "keep":
            if isinstance(value, str):
                return names.is_protocol_word(value)
            return isinstance(value, bool)
        if role == "field" and isinstance(value, str):
            return all(map(names.is_plain_key, value.removeprefix("#/").split("/")))
        return False
