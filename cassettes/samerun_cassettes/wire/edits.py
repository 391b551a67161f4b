"""Changes to text or bytes that came in pieces. A list of edits is in order, and they do not overlap."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import AnyStr

# What lies from start to end becomes this.
Edit = tuple[int, int, bytes]
TextEdit = tuple[int, int, str]


def spliced(data: AnyStr, edits: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    parts: list[AnyStr] = []
    done = 0
    for start, end, new in edits:
        parts += [data[done:start], new]
        done = end
    parts.append(data[done:])
    return data[:0].join(parts)


def ends_after(sizes: Iterable[int], edits: Sequence[Edit | TextEdit]) -> Iterator[int]:
    """Where each piece ends once the edits are made. An edit that spans some pieces goes to the last of them."""
    shift = index = 0
    for old_end in accumulate(sizes):
        while index < len(edits) and edits[index][1] <= old_end:
            start, end, new = edits[index]
            shift += len(new) - (end - start)
            index += 1
        yield min(old_end, edits[index][0] if index < len(edits) else old_end) + shift
