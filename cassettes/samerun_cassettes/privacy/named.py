"""Finds the values under secret names in any text: JSON at any depth of escaping, XML, a query, or `NAME=value`.

It has to be quick on a text that has none. A name is told by its end, and `re` is quick only from a literal start.
So the text is searched backward, with every byte that may end a name made a quote.
"""

import heapq
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from urllib.parse import unquote_to_bytes

from samerun_cassettes.defaults.table import Defaults
from samerun_cassettes.model import Headers
from samerun_cassettes.privacy import looks
from samerun_cassettes.privacy.names import Secrecy, names_of
from samerun_cassettes.privacy.positions import (
    QUERY_VALUE,
    XML_VALUE,
    Found,
    in_fields,
    is_form,
    json_string,
    positions_of,
)
from samerun_cassettes.privacy.stand_ins import BASE64_PLACEHOLDER
from samerun_cassettes.wire import forms

_CLOSERS = b"\"'=>:"
_AS_QUOTES = bytes.maketrans(_CLOSERS, b'"' * len(_CLOSERS)).lower()
_WINDOW = 256 * 1024
_ESCAPED_LETTER = re.compile(rb"\\u00(?:[46][1-9a-fA-F]|[357][0-9aA]|5[fF]|2[dD])")
_ESCAPED_NAME = re.compile(rb'"((?:[\w-]|\\{1,8}+u00[2-7][0-9a-fA-F]){1,80}+)(?=\\*+")')
_ESCAPE = re.compile(rb"\\++u00(..)")
_LEADING_ESCAPE = re.compile(rb"[nrt]|u[0-9a-fA-F]{4}")

_SPACE = rb"(?:\s|\\++[nrt])*+"
_MEMBER = re.compile(rb'(\\*+)"%s:%s' % (_SPACE, _SPACE))
_PAIRED_VALUE = re.compile(rb'(\\*+)"%s,%s\1"[vV]alue\1"%s:%s' % ((_SPACE,) * 4))  # {"name": "TOKEN", "value": …}
_INNER_VALUE = re.compile(rb'\{[^{}]{0,200}?"value\\*+"%s:%s' % (_SPACE, _SPACE))  # "secret": {"value": …}
_NEXT_ITEM = re.compile(rb'\\*+"%s,%s' % (_SPACE, _SPACE))
_NEXT_OBJECT = re.compile(rb"[^{}]{0,200}+\}%s,%s" % (_SPACE, _SPACE))
_FIRST_ITEM = re.compile(rb"\[%s" % _SPACE)
_OPENS_STRING = re.compile(rb'(\\*+)"')
_DOCUMENT = re.compile(rb'\s*+\{\s*+"')
_PYTHON_VALUE = re.compile(rb"""': ?'([^'"\\\n]{1,4096}+)'""")
_ASSIGNED = re.compile(rb"""(?:=|: ?)(?:\\*+["'])?+((?:Bearer |Basic )?+[\w.~+/-]{16,4096}+={0,2})(?![\w(\[])""")
_SETTING_VALUE = re.compile(rb"""[^;&#\s"'<>\\)]++""")


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the words, as a tree of their letters: `re` would try a plain list one by one."""
    branches = []
    for first, group in groupby(sorted(set(words), reverse=True), lambda word: word[:1]):
        branches.append(re.escape(first) + _any_of([word[1:] for word in group]) if first else "")
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _escaped_names(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    for found in _ESCAPED_NAME.finditer(data):
        if b"\\" in found[1]:
            yield *found.span(1), _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), found[1])


class Named:
    def __init__(self, defaults: Defaults) -> None:
        self._names = names = names_of(defaults)
        self._positions = positions_of(defaults)
        in_queries = (*defaults.presigned_only_with, *defaults.oauth_fields)
        self._listed = tuple([name.encode() for name in defaults.secret_fields])
        self._listed_in_queries = tuple([name.encode() for name in in_queries])
        ends = [*names.nouns, *names.rules.opaque_names, *defaults.secret_fields, *in_queries]
        nouns, carriers = (_any_of([word[::-1] for word in words]) for words in (ends, names.carriers))
        backward = rf'"\\*+(?=\w)((?:{nouns}|(?:\d|{carriers})[_-]?{nouns})[\w.-]{{0,80}}+)'
        self._backward = re.compile(backward.encode())
        self._sure_beside = {name.encode(): text.encode() for name, text in names.rules.sure_beside.items()}

    def in_url(self, url: bytes) -> Iterator[Found]:
        if b"?" in url:
            yield from in_fields(url.partition(b"#")[0], url.index(b"?") + 1, self._names.is_secret_field)

    def in_form(self, headers: Headers, body: bytes) -> Iterator[Found]:
        """A form's names may be encoded or nested, as `card%5Btoken%5D` is."""
        if is_form(headers, body):
            yield from in_fields(body, 0, self._names.is_secret_field)
        for part in forms.parts(headers, body):
            if self._names.is_secret_field(part.name, part.content):
                yield Found(part.start, part.start + len(part.content), part.content)

    def in_text(self, data: bytes) -> Iterator[Found]:
        done = 0
        sure: dict[bytes, bool] = {}
        candidates, has_listed = self._candidates(data), False
        if _ESCAPED_LETTER.search(data):
            candidates = heapq.merge(candidates, _escaped_names(data))
        for start, end, name in candidates:
            if not has_listed and (has_listed := self._is_listed(name.lower(), data[end : end + 1])):
                yield from self._positions.in_text(data)
            secrecy = self._names.secrecy(name)
            if start < done or secrecy is Secrecy.NONE:
                continue
            if name in self._sure_beside and name not in sure:
                sure[name] = self._sure_beside[name] in data
            for found in self._values(data, start, end, Secrecy.ANY if sure.get(name) else secrecy):
                done = found.end
                yield found._replace(stand_in=BASE64_PLACEHOLDER) if self._names.holds_base64(name) else found

    def _is_listed(self, name: bytes, closer: bytes) -> bool:
        return name.endswith(self._listed) or (closer == b"=" and name.endswith(self._listed_in_queries))

    def _candidates(self, data: bytes) -> Iterable[tuple[int, int, bytes]]:
        """In order. A long text is taken a window at a time, each of which ends with a quote, and so cuts no name."""
        low = 0
        while low < len(data):
            high = data.find(b'"', low + _WINDOW) + 1 or len(data)
            for found in reversed([*self._backward.finditer(data[low:high].translate(_AS_QUOTES)[::-1])]):
                start, end = high - found.end(), high - found.start(1)
                if data[start - 1 : start] == b"\\" and (escape := _LEADING_ESCAPE.match(data, start)):
                    start = escape.end()
                yield start, end, data[start:end]
            low = high

    def _values(self, data: bytes, start: int, end: int, secrecy: Secrecy) -> Iterator[Found]:
        """The credentials that follow the name from `start` to `end`."""
        opener, closer = data[start - 1 : start], data[end : end + 1]
        if data.endswith(b"\\u0026", 0, start):
            opener = b"&"
        if opener == b'"' and (member := _MEMBER.match(data, end) or _PAIRED_VALUE.match(data, end)):
            for string in _strings(data, member.end(), len(member[1])):
                yield from self._in_string(data, string, len(member[1]), secrecy)
            return
        if opener == b"<" and closer == b">":
            value, group = XML_VALUE.match(data, end + 1), 0
        elif opener == b"'" and closer == b"'":
            value, group = _PYTHON_VALUE.match(data, end), 1
        elif opener in (b"?", b"&", b";") and closer == b"=":
            # A bound, or each of many names whose values are not taken would read all that follows it.
            pattern = _SETTING_VALUE if opener == b";" else QUERY_VALUE
            value, group = pattern.match(data, end + 1, end + 257), 0
            if value and self._names.is_secret(secrecy, unquote_to_bytes(value[0].replace(b"\\", b""))):
                value = pattern.match(data, end + 1) or value
                yield Found(*value.span(), unquote_to_bytes(value[0].replace(b"\\", b"")))
            return
        else:
            # Prose, source code, YAML or a shell: most of what follows a name here is no value at all.
            value = _ASSIGNED.match(data, end)
            token = value[1].rstrip(b".") if value else b""
            if value and looks.is_random(token.rpartition(b" ")[2]) and self._names.is_secret(secrecy, token):
                yield Found(value.start(1), value.start(1) + len(token), token)
            return
        if value and self._names.is_secret(secrecy, value[group]):
            yield Found(*value.span(group), value[group])

    def _in_string(self, data: bytes, string: Found, slashes: int, secrecy: Secrecy) -> Iterator[Found]:
        if secrecy is Secrecy.ANY and _DOCUMENT.match(string.value):
            yield from self._in_document(data, string, 2 * slashes + 1)
        elif self._names.is_secret(secrecy, string.value):
            yield string

    def _in_document(self, data: bytes, document: Found, slashes: int) -> Iterator[Found]:
        """A secret that is JSON stays JSON, since the agent parses it. It loses every string but its settings."""
        position, name = document.start, b""
        while (quote := data.find(b'"', position, document.end)) >= 0:
            string = json_string(data, quote + 1, slashes)
            if not string or string.end > document.end:
                yield Found(position, document.end, data[position : document.end])
                return
            position = string.end + slashes + 1
            if _MEMBER.match(data, string.end):
                name = string.value
            elif string.value and not self._names.is_setting(name):
                is_sure = self._names.is_secret_field(name, string.value) or looks.is_random(string.value)
                yield string._replace(spreads=is_sure)


def _strings(data: bytes, start: int, slashes: int) -> Iterator[Found]:
    """The JSON value at `start` if it is a string, or its `value` if it is an object. Of a list, the same of each."""
    first_item = _FIRST_ITEM.match(data, start)
    start = first_item.end() if first_item else start
    while True:
        inner = _INNER_VALUE.match(data, start)
        quote = _OPENS_STRING.match(data, inner.end() if inner else start)
        if not (quote and len(quote[1]) == slashes and (string := json_string(data, quote.end(), slashes))):
            return
        yield string
        if not (first_item and (comma := (_NEXT_OBJECT if inner else _NEXT_ITEM).match(data, string.end))):
            return
        start = comma.end()


named_of = cache(Named)
