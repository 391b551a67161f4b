"""The values of samerun's own environment variables that are named like secrets. The agent inherits them.

How a value is looked for depends on how likely a text is to have it by chance:
- a long one, anywhere;
- a short one that is no word, as a whole word;
- any other, such as `postgres` or `1234`, only after its own name, as `env` prints it.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.privacy import looks
from samerun_cassettes.privacy.known_values import SHORTEST, KnownValues
from samerun_cassettes.privacy.names import Secrecy, names_of
from samerun_cassettes.privacy.positions import Found

_SHORTEST_WORD = 8
_WORD_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_ASSIGNS = rb"""(?:\\*+["'])?+ ?[=:] ?(?:\\*+["'])?+"""


class Environment:
    def __init__(self, defaults: Defaults, variables: Mapping[bytes, bytes]) -> None:
        names = names_of(defaults)
        self.values: set[bytes] = set()
        self.long_values = KnownValues()
        self._short: list[tuple[bytes, bytes, re.Pattern[bytes]]] = []  # the value, a spelling, and where it counts
        for name, padded in variables.items():
            value, secrecy = padded.strip(), names.secrecy(name)
            if secrecy is Secrecy.NONE or not value or looks.is_no_value(value):
                continue
            self.values.add(value)
            if secrecy is Secrecy.RANDOM and (name.endswith(b"KEY") and looks.is_uuid(value)):
                secrecy = Secrecy.OPAQUE
            is_secret = names.is_secret(secrecy, value)
            if is_secret and len(value) >= SHORTEST and not looks.is_ordinary(value):
                self.long_values.add(value)
            elif is_secret or name.endswith(b"TOKEN"):
                self._add_short(name, value)

    def _add_short(self, name: bytes, value: bytes) -> None:
        is_distinct = len(value) >= _SHORTEST_WORD and not value.isdigit() and not looks.is_ordinary(value)
        before = _WORD_START if is_distinct else re.escape(name) + _ASSIGNS
        for spelling in {value, json.dumps(value.decode(errors="replace"))[1:-1].encode()}:
            pattern = re.compile(rb"%s(%s)(?![A-Za-z0-9])" % (before, re.escape(spelling)))
            self._short.append((value, spelling if is_distinct else name, pattern))

    def short_values_in(self, data: bytes) -> Iterator[Found]:
        for value, start_text, pattern in self._short:
            start = data.find(start_text)
            while start >= 0:
                if found := pattern.match(data, start):
                    yield Found(*found.span(1), value, spreads=False)
                start = data.find(start_text, start + len(start_text))


@cache
def environment_of(defaults: Defaults) -> Environment:
    """As it is when first asked for."""
    return Environment(defaults, os.environb)
