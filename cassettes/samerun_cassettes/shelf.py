"""A run's calls, kept out of memory once they are many."""

import os
import weakref
from collections.abc import Iterable, Sequence
from typing import overload

import msgspec

from samerun_cassettes import limits
from samerun_cassettes.model import Call

_IN_MEMORY = 32 * limits.MIB
_DECODER = msgspec.msgpack.Decoder(Call)


def size_of(call: Call) -> int:
    """About how many bytes a call takes."""
    answer = len(call.response.body) if call.response else 0
    return 1024 + len(call.request.body) + answer + sum([len(message.data) for message in call.messages])


class Shelf(Sequence[Call]):
    """Holds the first calls as they are, and the rest in a private temporary file that has no name."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._items: list[Call | tuple[int, int]] = []
        self._held = 0
        self._file: int | None = None
        self._end = 0
        for call in calls:
            self.append(call)

    def append(self, call: Call) -> None:
        self._held += size_of(call)
        if self._held <= _IN_MEMORY:
            self._items.append(call)
            return
        if self._file is None:
            import tempfile

            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)
        data = msgspec.msgpack.encode(call)
        with open(self._file, "ab", closefd=False) as file:
            file.write(data)
        self._items.append((len(data), self._end))
        self._end += len(data)

    def sort(self, positions: Sequence[int]) -> None:
        """Puts the calls in the order of `positions`, which has a number for each."""
        self._items = [self._items[index] for index in sorted(range(len(positions)), key=positions.__getitem__)]

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> list[Call]: ...
    def __getitem__(self, index: int | slice) -> Call | list[Call]:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        item = self._items[index]
        if isinstance(item, Call):
            return item
        assert self._file is not None
        return _DECODER.decode(os.pread(self._file, *item))
