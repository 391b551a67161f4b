"""YAML as plain data: mappings, lists, text, numbers and bytes, and never an object.

The tree is built from the parser's events, without recursion, so that depth and aliases are bounded as they are read.
Plain scalars follow JSON where YAML 1.1 would surprise: `no`, `010`, `12:30` and `2026-01-02` are text.
"""

import base64
import binascii
import io
import math
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import yaml

from samerun_cassettes import limits

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]*)")
_FRACTION = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+][0-9]+)?")
_NUMBER = re.compile(f"{_INTEGER.pattern}|{_FRACTION.pattern}")
_NO_BREAK = "\N{NO-BREAK SPACE}".encode()
_NO_KEY = object()
_MOST_DIGITS = 4300  # Python's own limit
_BATCH = 1000  # events counted between two looks at the limits


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"the number {text[:40]} is out of range; put it in quotes")
    return number


def _plain(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        if len(text) > _MOST_DIGITS:
            raise ValueError(f"a number is past the limit of {_MOST_DIGITS:,} digits; put it in quotes")
        return int(text)
    return _finite(text) if _FRACTION.fullmatch(text) else text


# The python/ tags are how old vcrpy spelled plain text and lists. They construct nothing here.
_SCALAR_TAGS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["!", "str", "timestamp", "python/str", "python/unicode"], str),
    **dict.fromkeys(["null", "bool", "int"], _plain),
    "float": _finite,
    **dict.fromkeys(["binary", "!binary"], base64.b64decode),  # the second is Ruby's
}
_COLLECTION_TAGS = {"", "!", "map", "seq", "python/tuple"}
# How vcrpy saves an upload from a file, and aiohttp's header names. Each is read as the bytes or text inside it.
_WRAPPER_TAGS = {
    "python/object/new:_io.BytesIO",
    "python/object/new:multidict._multidict.istr",
    "python/object/apply:multidict._multidict.istr",
}
# Ruby names the class of a string, a hash, or one of VCR 1's records. What follows the tag is plain data.
_RUBY_DATA = ("!ruby/string:", "!ruby/hash:", "!ruby/struct:VCR::")


def _unwrapped(value: Any) -> bytes | str:
    match value:
        case [str() as inner] | {"args": [str() as inner]} | {"state": [bytes() | str() as inner, *_]}:
            return inner
    raise ValueError("a python/ tag holds something other than text or bytes")


def _check_values(values: int) -> None:
    if values > limits.VALUES:
        raise ValueError(f"it is past the limit of {limits.VALUES:,} values")


def _count(data: bytes) -> None:
    """Refuses a document with too many values, having built none of them. Other faults are left for the builder."""
    if len(data) <= limits.VALUES or sum(map(data.count, (b",", b"- ", b":", b":"))) <= limits.VALUES:
        return  # it has too little punctuation to be worth a second pass: a colon stands for a key and its value
    kinds, seen = map(type, iter(_LOADER(data).get_event, None)), Counter[type]()
    with suppress(yaml.YAMLError):
        while batch := list(islice(kinds, _BATCH)):
            seen.update(batch)
            ended = seen[yaml.MappingEndEvent] + seen[yaml.SequenceEndEvent]
            if seen[yaml.MappingStartEvent] + seen[yaml.SequenceStartEvent] - ended > limits.DEPTH:
                return  # the parser slows down with every level
            _check_values(seen[yaml.ScalarEvent] + seen[yaml.AliasEvent] + ended)


@dataclass
class _Open:
    """A mapping or list whose end has not been read."""

    value: Any
    anchor: str | None = None
    wrapper: bool = False
    size: int = 1
    height: int = 1
    key: Any = _NO_KEY
    merged: dict[Any, Any] = field(default_factory=dict)

    def add(self, value: Any, size: int, height: int) -> None:
        self.size += size
        self.height = max(self.height, height + 1)
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is _NO_KEY:
            if isinstance(value, dict | list):
                raise ValueError("a key is a mapping or a list; put the text in quotes")
            if value in self.value:
                raise ValueError(f"the key {value!r} is given twice")
            self.key = value
        else:
            sources = value if isinstance(value, list) else [value]
            if self.key == "<<" and all(isinstance(source, dict) for source in sources):
                for source in reversed(sources):
                    self.merged.update(source)
            else:
                self.value[self.key] = value
            self.key = _NO_KEY


class _Builder:
    def __init__(self) -> None:
        self.stack = [_Open([])]
        self._anchors: dict[str | None, tuple[Any, int, int]] = {}
        self._aliased = self._values = 0

    def take(self, event: Any) -> None:
        tag = (getattr(event, "tag", None) or "").removeprefix(_STANDARD)
        if tag.startswith(_RUBY_DATA):
            tag = "!"
        if isinstance(event, yaml.ScalarEvent):
            if tag and tag not in _SCALAR_TAGS:
                raise ValueError(f"the tag {tag} is refused: only plain data is read")
            value = _SCALAR_TAGS[tag](event.value) if tag else event.value if event.style else _plain(event.value)
            self._close(event.anchor, value, 1 + len(event.value) // 64, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            if tag not in _COLLECTION_TAGS and tag not in _WRAPPER_TAGS:
                raise ValueError(f"the tag {tag} is refused: only plain data is read")
            self._check_depth(1)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self.stack.append(_Open(empty, event.anchor, tag in _WRAPPER_TAGS))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self.stack.pop()
            value = done.merged | done.value if done.merged else done.value
            self._close(done.anchor, _unwrapped(value) if done.wrapper else value, done.size, done.height)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"the alias *{event.anchor} names nothing before it; a glob needs quotes")
            value, size, height = self._anchors[event.anchor]
            self._aliased += size
            if self._aliased > limits.ALIASED_NODES:
                raise ValueError(f"aliases expand past the limit of {limits.ALIASED_NODES:,} values")
            self._check_depth(height)
            self._close(None, value, size, height)

    def _check_depth(self, height: int) -> None:
        if len(self.stack) + height > limits.DEPTH:
            raise ValueError(f"the nesting is deeper than the limit of {limits.DEPTH}")

    def _close(self, anchor: str | None, value: Any, size: int, height: int) -> None:
        self._values += 4 if anchor else 1  # an anchor is kept with its size and height
        _check_values(self._values)
        if anchor:
            self._anchors[anchor] = (value, size, height)
        self.stack[-1].add(value, size, height)


def load(data: bytes) -> Any:
    """The one document in `data`, or None if there is none. Raises ValueError with the line and the fault."""
    builder = _Builder()
    try:
        _count(data)
        for event in yaml.parse(data, _LOADER):
            try:
                builder.take(event)
            except (ValueError, binascii.Error) as error:
                line = event.start_mark.line if event.start_mark else 0
                raise ValueError(f"line {line + 1}: {error}") from error
    except yaml.MarkedYAMLError as error:
        raise ValueError(_explain(error, data)) from error
    except yaml.YAMLError as error:
        raise ValueError(f"it is not UTF-8 text ({str(error).splitlines()[0]})") from error
    documents = [document for document in builder.stack[0].value if document is not None]
    if len(documents) > 1:
        raise ValueError("it holds more than one YAML document")
    return documents[0] if documents else None


def _explain(error: yaml.MarkedYAMLError, data: bytes) -> str:
    line = error.problem_mark.line if error.problem_mark else 0
    lines = dict(islice(enumerate(io.BytesIO(data)), max(line - 1, 0), line + 1))
    text = lines.get(line, b"")
    hint = ""
    if b"\t" in text[: len(text) - len(text.lstrip())]:
        hint = "; indent with spaces, not tabs"
    elif text.lstrip().startswith(b"```"):
        hint = "; remove the ``` lines of the Markdown fence"
    elif spaced := [number + 1 for number, one in lines.items() if _NO_BREAK in one]:
        hint = f"; line {spaced[0]} has a no-break space, where YAML needs a plain one"
    elif "alias" in (error.context or ""):
        hint = "; put a glob that starts with * in quotes"
    return f"line {line + 1}: not valid YAML: {error.problem}{hint}"


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    style = "|" if "\n" in text else None
    if re.search("[\r\x85\u2028\u2029]", text) or text.lower() in _WORDS or _NUMBER.fullmatch(text):
        style = '"'
    return dumper.represent_scalar(_STANDARD + "str", text, style=style)


_Dumper.add_representer(str, _represent_text)


def dump(tree: Any, *, flow: bool | None = False) -> str:
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120, default_flow_style=flow)
