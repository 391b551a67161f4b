"""Finds the credentials that a run has shown, wherever else they appear: whole, escaped, or in fragments."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, compress, count
from urllib.parse import quote, quote_plus

import msgspec

from samerun_cassettes.wire.edits import Edit, spliced

PLACEHOLDER = b"samerun-redacted"
SHORTEST = 16  # a shorter value, such as the key `test`, could be any word

_FEW = 16  # searching for each of so many spellings is quicker than looking up a text's words
_MOST_SEARCHES = 200  # each is fast, but reads the whole text
_FIELD = re.compile(rb'"(\w+)"\s*+:\s*+"((?:[^"\\]++|\\.)*+)"')


def _spellings(value: bytes, *, in_ascii_json: bool) -> set[bytes]:
    spellings = {value, quote(value, safe="").encode(), quote(value).encode(), quote_plus(value).encode()}
    escaped = value
    for _ in range(2):
        escaped = msgspec.json.encode(escaped.decode(errors="replace"))[1:-1]
        spellings |= {escaped, escaped.replace(b"/", b"\\/")}
    if in_ascii_json and not value.isascii():
        spellings.add(json.dumps(value.decode(errors="replace"))[1:-1].encode())
    return spellings


def apart(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The spans in order, with those that overlap joined."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _beside_words(data: bytes, words: set[int], values: set[bytes]) -> Iterator[tuple[int, int]]:
    """One pass for any number of values: each ends less than 8 bytes after one of the words."""
    sizes: defaultdict[bytes, set[int]] = defaultdict(set)
    for value in values:
        sizes[value[-15:]].add(len(value))
    for after in compress(count(8, 8), map(words.__contains__, memoryview(data)[: len(data) & ~7].cast("Q"))):
        for end in range(max(after, 15), min(after + 8, len(data) + 1)):
            for size in sizes.get(data[end - 15 : end], ()):
                if size <= end and data[end - size : end] in values:
                    yield end - size, end


class KnownValues:
    """A search takes time in proportion to the text, however many values there are.

    Wherever a value of 15 bytes or more lies, it covers a whole aligned 8-byte word. So the words of a text are looked
    up in an index of each value's last eight windows, and only the values that they name are searched for.
    """

    def __init__(self, *, in_ascii_json: bool = True) -> None:
        self._in_ascii_json = in_ascii_json  # with `\u00fc` for `ü`, which the first defaults do not look for
        self._values: set[bytes] = set()
        self._spellings: set[bytes] = set()
        self._by_word: defaultdict[int, list[bytes]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._values)

    def add(self, value: bytes) -> None:
        if len(value) < SHORTEST or value in self._values or PLACEHOLDER in value:
            return
        self._values.add(value)
        for spelling in _spellings(value, in_ascii_json=self._in_ascii_json):
            self._spellings.add(spelling)
            tail = spelling[-15:]  # keys of one kind share their start, not their end
            for offset in range(8):
                self._by_word[memoryview(tail[offset : offset + 8]).cast("Q")[0]].append(spelling)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        if not self._values or len(data) < SHORTEST:
            return []
        values = self._spellings
        if len(values) > _FEW:
            words = self._by_word.keys() & memoryview(data)[: len(data) & ~7].cast("Q")
            values = {value for word in words for value in self._by_word[word]}
            if len(values) > _MOST_SEARCHES:
                return apart(list(_beside_words(data, words, values)))
        spans = []
        for value in values:
            start = data.find(value)
            while start >= 0:
                spans.append((start, start + len(value)))
                start = data.find(value, start + len(value))
        return apart(spans)


def _joined_fields(payloads: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each field's name, and all its strings put together. Payloads that are plain text are a field with no name."""
    texts: defaultdict[bytes, bytearray] = defaultdict(bytearray)
    for payload in payloads:
        for name, text in _FIELD.findall(payload) if b'"' in payload else [(b"", payload)]:
            texts[name] += text
    for name in list(texts):
        yield name, bytes(texts.pop(name))


def remove_fragments(payloads: list[bytes], spans: Callable[[bytes], list[tuple[int, int]]]) -> list[bytes]:
    """Removes values that appear only when a stream's events are put together, field by field."""
    if len(payloads) < 2:
        return payloads
    in_field = {name: found for name, text in _joined_fields(payloads) if (found := spans(text))}
    if not in_field:
        return payloads
    # Where each fragment lies takes far more memory than its text, so that is noted only now.
    fields: defaultdict[bytes, list[tuple[int, int, bytes]]] = defaultdict(list)
    for number, payload in enumerate(payloads):
        if b'"' not in payload:
            fields[b""].append((number, 0, payload))
        for field in _FIELD.finditer(payload):
            if field[1] in in_field:
                fields[field[1]].append((number, field.start(2), field[2]))
    edits: defaultdict[int, list[Edit]] = defaultdict(list)
    for name, found in in_field.items():
        fragments = fields[name]
        starts = [0, *accumulate([len(text) for _, _, text in fragments])]
        for start, end in found:
            first = bisect_right(starts, start) - 1
            for index in range(first, bisect_right(starts, end - 1)):
                number, offset, text = fragments[index]
                cut = (offset + max(start - starts[index], 0), offset + min(end - starts[index], len(text)))
                edits[number].append((*cut, PLACEHOLDER if index == first else b""))
    return [spliced(payload, sorted(edits.get(number, ()))) for number, payload in enumerate(payloads)]
