"""Changes the text of a YAML cassette only where its run has changed, so that comments and layout stay.

The unit is a key of the run, or one call. A call is also written anew if it refers to an anchor that has gone. The
caller reads the result back, and does without it if it says anything else than it should.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import yaml

from samerun_cassettes.formats import editable
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.syntax import yamltext


class _Stretch(NamedTuple):
    """One node, by its lines."""

    start: int
    end: int
    anchors: set[str]
    aliases: set[str]  # to anchors outside it


def _stretch(first: Any, events: Iterator[Any]) -> _Stretch:
    event, depth, end = first, 0, first.start_mark.line + 1
    anchors: set[str] = set()
    aliases: set[str] = set()
    while True:
        if isinstance(event, yaml.AliasEvent):
            aliases |= {str(event.anchor)} - anchors
        elif isinstance(event, yaml.NodeEvent) and event.anchor:
            anchors.add(event.anchor)
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        mark: Any = event.end_mark
        if (mark.line, mark.column) != (event.start_mark.line, event.start_mark.column):  # a block's end has no text
            end = mark.line + 1 if mark.column else mark.line
        if not depth:
            return _Stretch(first.start_mark.line, end, anchors, aliases)
        event = next(events)


def _layout(text: str) -> tuple[dict[str, range], list[_Stretch]]:
    """The lines of each key of the run, and of each call."""
    events: Iterator[Any] = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    next(event for event in events if isinstance(event, yaml.MappingStartEvent))
    keys, calls = {}, []
    for key in takewhile(lambda event: isinstance(event, yaml.ScalarEvent), events):
        value = next(events)
        if key.value == "calls" and isinstance(value, yaml.SequenceStartEvent):
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                calls.append(_stretch(item, events))
            keys[key.value] = range(key.start_mark.line, calls[-1].end if calls else key.start_mark.line + 1)
        else:
            keys[key.value] = range(key.start_mark.line, _stretch(value, events).end)
    return keys, calls


def _calls(lines: list[str], first: int, stretches: list[_Stretch], old: Cassette, new: Cassette) -> str:
    """What stands before a call, such as a comment, goes with it, or with the call that takes its place."""
    unused: defaultdict[Call, deque[int]] = defaultdict(deque)
    for number, call in enumerate(old.calls):
        unused[call].append(number)
    places = [unused[call].popleft() if unused[call] else None for call in new.calls]
    kept, starts = set(places), [first, *[stretch.end for stretch in stretches]]
    indent = lines[stretches[0].start].partition("-")[0]
    parts, anchors, following = [], set[str](), 0
    for call, index in zip(new.calls, places, strict=True):
        place = following if index is None and following not in kept and following < len(stretches) else index
        if place is not None:
            parts += lines[starts[place] : stretches[place].start]
            following = place + 1
        if index is not None and stretches[index].aliases <= anchors:
            parts += lines[stretches[index].start : stretches[index].end]
            anchors |= stretches[index].anchors
        else:
            written = yamltext.dump([editable.spelled(call)]).split("\n")[:-1]
            parts += [f"{indent}{line}\n" if line else "\n" for line in written]
    return "".join(parts)


def spliced(text: str, old: Cassette, new: Cassette) -> str | None:
    """`old` is what the text says. None if it has no calls in a block to splice."""
    keys, stretches = _layout(text)
    if not (stretches and new.calls) or stretches[0].start == keys["calls"].start:
        return None
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    before, now = editable.head(old) | {"samerun": None}, editable.head(new)
    edits = {
        key: yamltext.dump({key: now[key]}) if key in now else ""
        for key in (*before, *now)
        if before.get(key) != now.get(key)
    }
    added = "".join(written for key, written in edits.items() if key not in keys)
    start = keys["calls"].start
    edits["calls"] = added + lines[start] + _calls(lines, start + 1, stretches, old, new)
    for key in sorted(edits.keys() & keys.keys(), key=lambda key: -keys[key].start):
        lines[keys[key].start : keys[key].stop] = [edits[key]]
    return "".join(lines)
