"""Strings that a stream sends in fragments: each is joined, shaped whole, and cut again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from samerun_cassettes.defaults.places import CHANNEL_FIELDS, HERE, Places
from samerun_cassettes.shape.filling import Filler
from samerun_cassettes.shape.places import under
from samerun_cassettes.shape.trees import Final
from samerun_cassettes.syntax import jsontext

_Channel = tuple[str, ...]


def cuts(sizes: Sequence[int], total: int) -> list[tuple[int, int]]:
    """Spans that divide `total` in the proportions of `sizes`."""
    whole = sum(sizes) or 1
    return list(pairwise([0, *[end * total // whole for end in accumulate(sizes)]]))


def _fragments(node: Any, places: Places, channel: _Channel) -> Iterator[tuple[_Channel, dict[str, Any], str]]:
    if isinstance(node, list):
        for item in node:
            yield from _fragments(item, places, channel)
    elif isinstance(node, dict):
        channel += tuple([f"{name}={node[name]}" for name in CHANNEL_FIELDS if node.get(name)])
        for key, value in node.items():
            inner = under(places, key)
            if isinstance(value, str) and inner.get(HERE) == "fragment":
                yield (*channel, key), node, key
            elif inner:
                yield from _fragments(value, inner, (*channel, key))


def fill_fragments(trees: Sequence[Any], places: Places, filler: Filler) -> None:
    """Changes the events in place."""
    channels: defaultdict[_Channel, list[tuple[dict[str, Any], str]]] = defaultdict(list)
    for channel, holder, key in _fragments(list(trees), places, ()):
        channels[channel].append((holder, key))
    for found in channels.values():
        texts = [holder[key] for holder, key in found]
        # Some providers send several whole calls, one an event, with no index to tell them apart.
        if all(jsontext.parse(text.encode()) is not None for text in texts if text):
            continue
        whole = filler.text("".join(texts))
        for (holder, key), (start, end) in zip(found, cuts([len(text) for text in texts], len(whole)), strict=True):
            holder[key] = Final(whole[start:end])
