"""Edits text that a model's stream sends in fragments, such as a tool call's arguments, as the whole that it is."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from samerun_cassettes.syntax import jsonpaths, jsontext
from samerun_cassettes.syntax.jsonpaths import Location
from samerun_cassettes.wire.edits import TextEdit, ends_after, spliced

_Channel = tuple[str, ...]  # equal for the fragments of one text

# A string is a fragment if it has one of these names, and it or something around it has one of the marks.
_OF_CALLS = frozenset({"partial_json", "arguments", "input", "stringValue"})
_NAMES = _OF_CALLS | {"delta", "text", "content", "thinking", "reasoning", "reasoning_content", "refusal", "response"}
_NAMES |= {"completion", "outputText", "generation"}
_MARKS = frozenset({"delta", "choices", "candidates", "done", "completion", "outputText", "generation"})
_TELL_APART = ("index", "contentBlockIndex", "output_index", "content_index", "summary_index", "item_id", "jsonPath")


def _fragments(node: Any, at: Location, channel: _Channel, is_marked: bool) -> Iterator[tuple[_Channel, Location, str]]:
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from _fragments(item, (*at, index), channel, is_marked)
    elif isinstance(node, dict):
        channel += tuple([f"{name}={node[name]}" for name in _TELL_APART if node.get(name)])
        is_marked = is_marked or not _MARKS.isdisjoint(node)
        for key, value in node.items():
            if not isinstance(value, str):
                yield from _fragments(value, (*at, key), (*channel, key), is_marked)
            elif is_marked and key in _NAMES:
                # OpenAI's Responses call every fragment `delta`, and say in the type what it is of.
                is_call = key == "delta" and "_call" in str(node.get("type"))
                name = str(node.get("jsonPath", "")).rpartition(".")[2] or key
                yield (*channel, "arguments" if is_call or key in _OF_CALLS else "", name), (*at, key), value


def _cut_again(texts: list[str], edits: Sequence[TextEdit]) -> list[str]:
    whole = spliced("".join(texts), edits)
    return [whole[start:end] for start, end in pairwise([0, *ends_after(map(len, texts), edits)])]


def edited(
    payloads: Sequence[bytes], in_text: Callable[[str, str, bool], list[TextEdit]], in_rest: Callable[[bytes], bytes]
) -> list[bytes]:
    """`in_text` gets each joined text, its field's name and whether it is of a tool call. `in_rest` gets all else."""
    if len(payloads) < 2:
        return [in_rest(payload) for payload in payloads]
    trees = [jsontext.parse(payload) for payload in payloads]
    channels: defaultdict[_Channel, list[tuple[int, Location, str]]] = defaultdict(list)
    for number, tree in enumerate(trees):
        for channel, at, text in _fragments(tree, (), (), False):
            channels[channel].append((number, at, text))
    new_texts: defaultdict[int, dict[Location, str]] = defaultdict(dict)
    changed = set()
    for (*_, of_call, name), found in channels.items():
        texts = [text for _, _, text in found]
        edits = in_text("".join(texts), name, bool(of_call))
        for (number, at, old), new in zip(found, _cut_again(texts, edits), strict=True):
            new_texts[number][at] = new
            if new != old:
                changed.add(number)
    result = []
    for number, payload in enumerate(payloads):
        rest = in_rest(payload)
        if number in changed or (number in new_texts and rest != payload):
            tree = jsontext.parse(rest)
            rest = jsontext.dump(jsonpaths.edit(tree, new_texts[number], lambda new: new))
        result.append(rest)
    return result
