"""A run's calls, kept out of memory once they are many."""

import errno
import os
import weakref
from collections.abc import Iterable, Sequence
from typing import overload

import msgspec

from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError, NoRoomError, reason
from samerun_cassettes.model import Call, Response

_IN_MEMORY = 32 * limits.MIB
_DECODER = msgspec.msgpack.Decoder(Call)
_NO_ANSWER = Response(0)


def size_of(call: Call) -> int:
    """About how many bytes a call takes."""
    request, response = call.request, call.response or _NO_ANSWER
    texts = (request.method, request.url, request.body, response.reason, response.body, call.error)
    fields = request.headers + response.headers + response.trailers
    size = sum(map(len, texts)) + sum([len(name) + len(value) for name, value in fields])
    size += len(response.coded.data) if response.coded else 0
    size += sum([len(message.data) for message in call.messages])
    return 1024 + size + 64 * (len(fields) + len(response.pieces) + len(call.messages))


class CallList(Sequence[Call]):
    """Holds the first calls as they are, and the rest in a private temporary file that has no name."""

    def __init__(self, calls: Iterable[Call] = (), parts: int = 1) -> None:
        """It takes as much as `parts` files may hold."""
        self._most_calls, self._most_bytes = parts * limits.CALLS, parts * limits.CASSETTE
        self._items: list[Call | tuple[int, int]] = []
        self._held = 0
        self._file: int | None = None
        self._end = 0
        for call in calls:
            self.append(call)

    def append(self, call: Call) -> None:
        if len(self._items) >= self._most_calls:
            raise LimitError(f"the run is past the limit of {self._most_calls:,} calls")
        self._held += size_of(call)
        if self._held <= _IN_MEMORY:
            self._items.append(call)
            return
        data = msgspec.msgpack.encode(call)
        if self._end + len(data) > self._most_bytes:
            raise LimitError(f"the run expands past the limit of {self._most_bytes // limits.MIB} MiB")
        try:
            self._put(data)
        except OSError as error:
            advice = "set TMPDIR to a folder with more room"
            raise NoRoomError(error.errno, f"a large run needs a temporary file: {reason(error)}; {advice}") from error

    def _put(self, data: bytes) -> None:
        if self._file is None:
            import tempfile

            with tempfile.TemporaryFile() as file:
                self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)
        disk = os.fstatvfs(self._file)
        if disk.f_blocks and self._end + 2 * len(data) > disk.f_bavail * disk.f_frsize:
            raise OSError(errno.ENOSPC, "it would take more than half of the free space")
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
