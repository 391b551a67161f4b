"""Puts one value in another's place, however deep in JSON and in strings of JSON it stands. All other bytes stay."""

import json
import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from samerun_cassettes.model import Headers, Request
from samerun_cassettes.wire import fragments
from samerun_cassettes.wire.edits import TextEdit, spliced

_STRING = r'"[^"\\]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\]*+)*+"'
_NUMBER = r"-?\d++(?:\.\d++)?+(?:[eE][+-]?\d++)?+"
_JSON = re.compile(rf"\s*+[\[{{](?:[\s\[\]{{}},:]++|{_STRING}|{_NUMBER}|true|false|null)*+")  # JSON Lines too
_TOKEN = re.compile(rf"({_STRING})(\s*+:)?|{_NUMBER}|[\[\]{{}}]")
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_ARGUMENTS = frozenset({"arguments", "args", "partialArgs", "partial_json"})
_DEEPEST = 8  # strings within strings


class Field(NamedTuple):
    """Where a text stands."""

    name: str = ""
    in_call: bool = False  # among a tool call's arguments
    is_number: bool = False
    is_url: bool = False


def _escaped(text: str, *, as_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=as_ascii)[1:-1]


def spellings(value: str) -> list[str]:
    """As it is, percent-encoded and escaped. Two values' lists correspond item by item."""
    data = value.encode(errors="replace")
    encoded = [quote(data), quote(data, safe=""), quote_plus(data)]
    lower = re.sub("%..", lambda found: found[0].lower(), encoded[1])
    return [
        value,
        *encoded,
        lower,
        _escaped(value),
        _escaped(value, as_ascii=True),
        _escaped(value).replace("/", r"\/"),
    ]


def clue(value: str) -> str:
    """A part of the value that every spelling of it has."""
    return max(re.findall(r"[A-Za-z0-9_.-]+", value), key=len, default="")


def apart(edits: Iterable[TextEdit]) -> list[TextEdit]:
    """In order. Of those that overlap, the earliest and then the longest."""
    kept: list[TextEdit] = []
    for edit in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if not kept or edit[0] >= kept[-1][1]:
            kept.append(edit)
    return kept


def occurrences(value: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = text.find(value, start + 1)


def _in_token(token: str, offset: int, edits: Sequence[TextEdit]) -> Iterator[TextEdit]:
    """Edits of a JSON string's value, as edits of its spelling, which starts at `offset`."""
    positions, extras = [], [0]
    for escape in _ESCAPE.finditer(token):
        positions.append(escape.start() - 1 - extras[-1])
        extras.append(extras[-1] + len(escape[0]) - 1)
    for start, end, new in edits:
        start, end = (at + 1 + extras[bisect_left(positions, at)] for at in (start, end))
        spelled = _escaped(new, as_ascii="\\u" in token and token.isascii())
        is_slash_escaped = "\\/" in _ESCAPE.findall(token, start, end)
        yield offset + start, offset + end, spelled.replace("/", r"\/") if is_slash_escaped else spelled


class Swaps(ABC):
    """One direction of some pairs of values."""

    def __init__(self) -> None:
        self.clues: set[str] = set()  # a text with none of these has nothing to swap

    @abstractmethod
    def in_plain(self, text: str, field: Field) -> list[TextEdit]:
        """The edits of a text that is not JSON, in order."""

    def edits(self, text: str, field: Field, depth: int = 0) -> list[TextEdit]:
        if not any(clue in text for clue in self.clues):
            return []
        if depth < _DEEPEST and _JSON.fullmatch(text):
            return list(self._in_json(text, field, depth))
        return self.in_plain(text, field)

    def _in_json(self, text: str, field: Field, depth: int) -> Iterator[TextEdit]:
        around: list[Field] = []
        outermost, json_path = field, ""
        for found in _TOKEN.finditer(text):
            token = found[1] or found[0]
            if token in ("{", "["):
                around.append(field)
            elif token in ("}", "]"):
                field = around.pop() if around else outermost
            elif not found[1]:
                named = field._replace(name=json_path) if field.name == "numberValue" else field  # as Gemini streams it
                new = spliced(token, self.edits(token, named._replace(is_number=True), _DEEPEST))
                if new != token:
                    yield found.start(), found.end(), new if re.fullmatch(r"-?(?:0|[1-9]\d*)", new) else json.dumps(new)
            else:
                value = json.loads(token, strict=False) if "\\" in token else token[1:-1]
                if edits := self.edits(value, Field() if found[2] else field, depth + 1):
                    yield from _in_token(token, found.start(), edits)
                if found[2]:
                    # At the top of a request, `input` is the whole conversation.
                    opens_call = value in _ARGUMENTS or (value == "input" and len(around) > 1)
                    field = Field(value, opens_call or (around[-1] if around else outermost).in_call)
                elif field.name == "jsonPath":
                    json_path = value.rpartition(".")[2]

    def text(self, text: str, *, is_url: bool = False) -> str:
        return spliced(text, self.edits(text, Field(is_url=is_url)))

    def data(self, data: bytes) -> bytes:
        if not self.clues:
            return data
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def payloads(self, payloads: list[bytes]) -> list[bytes]:
        """The events of one stream, or the messages of one sender."""
        if not self.clues:
            return payloads
        return fragments.edited(payloads, lambda text, name, in_call: self.edits(text, Field(name, in_call)), self.data)

    def headers(self, headers: Headers) -> Headers:
        return tuple((name, self.data(value.encode("latin-1", "replace")).decode("latin-1")) for name, value in headers)

    def request(self, request: Request) -> Request:
        if not self.clues:
            return request
        url = self.text(request.url, is_url=True)
        return Request(request.method, url, self.headers(request.headers), self.data(request.body))
