"""Whether an answer repeats a value that the agent made up. Such a value needs a binding, and a mask would be wrong."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

from samerun_cassettes.canonical import form
from samerun_cassettes.config import Rules
from samerun_cassettes.defaults import newest
from samerun_cassettes.model import Call, Cassette, Headers, Response
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire import events

_SHORTEST = 3  # a shorter value stands in some answer by chance
_COUNTS = re.compile("usage|tokens?|index|sequence", re.IGNORECASE)


def leaves(tree: Any, at: Location = ()) -> Iterator[tuple[Location, Any]]:
    if isinstance(tree, dict | list):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(child, (*at, key))
    else:
        yield at, tree


def parsed(headers: Headers, data: bytes) -> Any:
    """A body as matching sees it, except that bytes which are not UTF-8 are read for the text among them."""
    body = form.body_of(headers, data, Rules(), newest())
    return data.decode(errors="replace") if body.kind == "bytes" else body.value


def answer_texts(response: Response) -> dict[Location, str]:
    """The text at each place in an answer. A stream's fragments are joined, since a word may be split between them."""
    stream = events.stream_events(response)
    if not stream:
        return {at: str(value) for at, value in leaves(parsed(response.headers, response.body))}
    fragments: defaultdict[Location, list[str]] = defaultdict(list)
    for event in stream:
        tree = jsontext.parse(event.payload)
        for at, value in leaves(event.payload.decode(errors="replace") if tree is None else tree):
            fragments[at].append(str(value))
    return {at: "\n".join(["".join(texts), *dict.fromkeys(texts)]) for at, texts in fragments.items()}


def _said(call: Call) -> str:
    """All that the service said, but for its own counts and its clock."""
    found = list(answer_texts(call.response).items()) if call.response else []
    for message in call.messages:
        if message.sender == "service":
            found += [(at, str(value)) for at, value in leaves(parsed((), message.data))]
    texts = [text for at, text in found if not (text[:1].isdigit() and _COUNTS.search(str(at)))]
    headers = call.response.headers if call.response else ()
    texts += [value for name, value in headers if name.lower() not in ("date", "content-length")]
    return "\n".join([*texts, ""]).replace("\\n", "\n")


class Echoes:
    """The answers are read only when the first question is asked."""

    def __init__(self, cassette: Cassette) -> None:
        self._cassette = cassette
        self._last: dict[str, int] = {}

    @cached_property
    def _answers(self) -> tuple[str, list[int]]:
        texts = [_said(call) for call in self._cassette.calls]
        return "".join(texts), [0, *accumulate(map(len, texts))]

    def was_told(self, words: str) -> bool:
        """Whether any answer has these words, so that the agent may only be passing them on."""
        return words in self._answers[0]

    def has(self, value: str, step: int) -> bool:
        """Whether the value stands alone in the answer at this step, or in a later one."""
        if len(value) < _SHORTEST or step > len(self._cassette.calls):
            return False
        text, starts = self._answers
        if value not in self._last:
            at = text.rfind(value)
            while at >= 0 and (text[at - 1].isalnum() or text[at + len(value)].isalnum()):
                at = text.rfind(value, 0, at + len(value) - 1)
            self._last[value] = at
        return self._last[value] >= starts[step - 1]
