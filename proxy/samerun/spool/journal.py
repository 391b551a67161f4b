"""The calls of one run, kept cheaply until it is known whether the run is wanted.

Invariants:
- A record is its length, its CRC-32 and a MessagePack body. Reading stops at the first that is not whole.
- The first record is `Begun`, whose second field is the journal's version. Every version keeps that much.
- A record that could not be written is overwritten by the next, so a full disk leaves no hole.
- A file's suffix says what a restart does with it: `.run` is stored, and any other is deleted.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import msgspec

from samerun_cassettes.model import Call, Outcome, Run

VERSION = 2
RUN, HELD, DRAFT = ".run", ".held", ".new"

_FRAME = struct.Struct("<II")


class NewerJournalError(Exception):
    """A later release wrote it, and only such a release can tell what it holds."""


class _AnyBegun(msgspec.Struct, tag="Begun", array_like=True):
    run: msgspec.Raw
    version: int = 1


class Begun(msgspec.Struct, tag=True, array_like=True):
    run: Run
    version: int = 1  # of the journal; the first release wrote none


def begun(run: Run) -> Begun:
    return Begun(run, VERSION)


class Called(msgspec.Struct, tag=True, array_like=True):
    step: int
    call: Call


class Ended(msgspec.Struct, tag=True, array_like=True):
    run: Run
    outcome: Outcome
    records: int  # how many calls were written before it
    is_pack: bool = False  # the calls are no run, but shared ones that runs refer to


Record = Begun | Called | Ended

_DECODER: "msgspec.msgpack.Decoder[Record]" = msgspec.msgpack.Decoder(Record)
_ENCODER = msgspec.msgpack.Encoder()
_CALLED = msgspec.msgpack.Decoder(Called)


def framed(record: Record) -> bytearray:
    frame = bytearray(_FRAME.size)
    _ENCODER.encode_into(record, frame, _FRAME.size)  # in place, since a call may be large
    _FRAME.pack_into(frame, 0, len(frame) - _FRAME.size, zlib.crc32(memoryview(frame)[_FRAME.size :]))
    return frame


class Journal(Protocol):
    """Every method but `delete` may raise OSError."""

    size: int

    def append(self, frame: bytearray) -> int:
        """Gives the frame's position."""

    def call_at(self, position: int) -> Call: ...

    def records(self) -> Iterator[Record]: ...

    def fill(self, frames: Iterable[bytearray]) -> None:
        """Writes the whole journal, or nothing."""

    def mark(self, suffix: str) -> None: ...

    def delete(self) -> None: ...


class InMemory:
    __slots__ = ("_frames", "size")

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self.size = 0

    def append(self, frame: bytearray) -> int:
        self._frames.append(bytes(frame))  # which has no room to spare
        self.size += len(frame)
        return len(self._frames) - 1

    def call_at(self, position: int) -> Call:
        return _CALLED.decode(memoryview(self._frames[position])[_FRAME.size :]).call

    def records(self) -> Iterator[Record]:
        return (_DECODER.decode(memoryview(frame)[_FRAME.size :]) for frame in self._frames)

    def fill(self, frames: Iterable[bytearray]) -> None:
        self._frames = list(map(bytes, frames))
        self.size = sum(map(len, self._frames))

    def mark(self, suffix: str) -> None:
        pass

    def delete(self) -> None:
        self._frames = []


class OnDisk:
    """Holds no descriptor between writes, since thousands of runs may be waiting."""

    __slots__ = ("_stem", "_suffix", "size")

    def __init__(self, folder: Path, token: str, size: int = 0) -> None:
        self._stem, self._suffix, self.size = f"{folder}/{token}", RUN, size

    def append(self, frame: bytearray) -> int:
        descriptor = os.open(self._stem + self._suffix, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            done = 0
            while done < len(frame):
                done += os.pwrite(descriptor, memoryview(frame)[done:], self.size + done)
        finally:
            os.close(descriptor)
        self.size += len(frame)
        return self.size - len(frame)

    def call_at(self, position: int) -> Call:
        with open(self._stem + self._suffix, "rb") as file:
            file.seek(position)
            size, _ = _FRAME.unpack(file.read(_FRAME.size))
            return _CALLED.decode(file.read(size)).call

    def records(self) -> Iterator[Record]:
        left = self.size
        with suppress(FileNotFoundError), open(self._stem + self._suffix, "rb") as file:
            while left > _FRAME.size and len(head := file.read(_FRAME.size)) == _FRAME.size:
                size, crc = _FRAME.unpack(head)
                left -= _FRAME.size + size
                if left < 0 or not size or zlib.crc32(body := file.read(size)) != crc:
                    return
                is_first = file.tell() == _FRAME.size + size
                if is_first and msgspec.msgpack.decode(body, type=_AnyBegun).version > VERSION:
                    raise NewerJournalError
                record = _DECODER.decode(body)
                del body  # it may be large
                yield record

    def fill(self, frames: Iterable[bytearray]) -> None:
        try:
            with open(os.open(self._stem + DRAFT, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                size = sum(map(file.write, frames))
            os.replace(self._stem + DRAFT, self._stem + self._suffix)
            self.size = size
        finally:
            with suppress(OSError):
                os.unlink(self._stem + DRAFT)

    def mark(self, suffix: str) -> None:
        if suffix != self._suffix:
            with suppress(FileNotFoundError):  # nothing has been written yet
                os.replace(self._stem + self._suffix, self._stem + suffix)
            self._suffix = suffix

    def delete(self) -> None:
        with suppress(OSError):  # the next start tries again
            os.unlink(self._stem + self._suffix)
