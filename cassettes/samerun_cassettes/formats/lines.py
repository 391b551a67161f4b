"""The `.cassette` format: JSON Lines in a zstd stream.

Invariants:
- The first line is the run, the last is its outcome, and calls lie between them in the order in which they finished.
- Each line ends with a CRC-32 of itself and every line before it, so a changed, lost or moved line is noticed.
- A flushed call can be read whatever happens to the writer afterwards.
"""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec
import zstandard
from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.errors import CassetteError, LimitError
from samerun_cassettes.formats import entries
from samerun_cassettes.model import Call, Cassette, Outcome, Parent, Process, Run, Tier
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.workspace import Workspace

MAGIC = b"\x28\xb5\x2f\xfd"

_SUFFIX = b',"crc":"%08x"}'
_SUFFIX_SIZE = len(_SUFFIX % 0)
_WINDOW_LOG = 23  # 8 MiB: a prompt is found in the one before it, and every zstd reads the file without flags
_BITE = 1024  # zstd expands this to 32 MiB at most
_OUTCOME = b'{"outcome":'
_LARGE = 64 * limits.MIB  # a run is measured once this much of it has been read
_LINE_COST = 4096  # a line takes as long to read as about this many bytes


class _First(msgspec.Struct, omit_defaults=True):
    samerun: int
    run: str
    time: str
    tier: Tier
    labels: dict[str, str]
    parent: Parent | None = None
    defaults: int = 1
    process: Process | None = None
    workspace: Workspace | None = None


class _Last(msgspec.Struct):
    outcome: entries.OutcomeEntry


_CALL = msgspec.json.Decoder(entries.CallEntry)


def _check_sizes(line: int, total: int) -> None:
    if line > limits.LINE:
        raise LimitError(f"a call expands past the limit of {limits.LINE // limits.MIB} MiB")
    if total > limits.CASSETTE:
        raise LimitError(f"the run expands past the limit of {limits.CASSETTE // limits.MIB} MiB")


def _json(record: msgspec.Struct) -> bytes:
    line = msgspec.json.encode(record)
    jsontext.check_values(line)
    return line


def line_of(step: int, call: Call) -> bytes:
    """For `Writer.add_line`. Raises LimitError."""
    return _json(entries.entry_of(call, step))


class Writer:
    def __init__(self, file: IO[bytes], run: Run, level: int = 3, size: int = 0) -> None:
        """`size` is about how long the run is, if that is known to be short. It sizes the compressor's tables."""
        window = {"source_size": size} if size else {"window_log": _WINDOW_LOG}
        settings = zstandard.ZstdCompressionParameters.from_level(level, write_checksum=True, **window)
        self._zstd = zstandard.ZstdCompressor(compression_params=settings).compressobj()
        self._file = file
        self._crc = self._size = self._calls = 0
        first = _First(
            entries.VERSION,
            run.id,
            run.time,
            run.tier,
            run.labels,
            run.parent,
            run.defaults,
            entries.process_entry(run),
            run.workspace,
        )
        self._line(_json(first))

    def _line(self, line: bytes, reserved: int = 0) -> None:
        opened = memoryview(line)[:-1]  # the CRC goes before the closing brace
        size = len(opened) + _SUFFIX_SIZE
        _check_sizes(size, self._size + size + 1 + reserved)
        self._size += size + 1
        self._crc = zlib.crc32(opened, self._crc)
        self._file.write(self._zstd.compress(opened) + self._zstd.compress(_SUFFIX % self._crc + b"\n"))

    def add(self, step: int, call: Call) -> None:
        """Raises LimitError, having written nothing, for a call that could not be read back."""
        self.add_line(line_of(step, call))

    def add_line(self, line: bytes) -> None:
        limits.check_calls(self._calls + 1)
        self._line(line, reserved=limits.LINE)  # calls stop short of the limit, so that the outcome still fits
        self._calls += 1

    def flush(self) -> None:
        self._file.write(self._zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
        self._file.flush()

    def end(self, outcome: Outcome | None) -> None:
        if outcome is not None:
            self._line(_json(_Last(entries.outcome_entry(outcome))))
        self._file.write(self._zstd.flush())
        self._file.flush()


def write(file: IO[bytes], cassette: Cassette, level: int = 9, size: int = 0) -> None:
    writer = Writer(file, cassette.run, level, size)
    for step, call in enumerate(cassette.calls, 1):
        writer.add(step, call)
    writer.end(cassette.outcome)


def write_what_fits(file: IO[bytes], cassette: Cassette, level: int = 9, size: int = 0) -> int:
    """Leaves out any call that is past a limit, and counts it as lost. Gives how many those are."""
    writer, lost = Writer(file, cassette.run, level, size), 0
    # A call that lies on disk is let go once it is an entry, so that a large one is not in memory three times.
    for entry in map(entries.entry_of, cassette.calls, itertools.count(1)):
        try:
            writer.add_line(_json(entry))
        except LimitError:
            lost += 1
    writer.end(cassette.outcome and replace(cassette.outcome, lost=cassette.outcome.lost + lost))
    return lost


def _measure(file: IO[bytes]) -> None:
    """Refuses a run that is past a limit, having parsed and kept none of it. Damage is left for the reader to word."""
    position = file.tell()
    file.seek(0)
    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    lines = total = line_start = 0
    head = b""
    with suppress(zstandard.ZstdError):
        while data := stream.read(zstandard.BLOCKSIZE_MAX):
            start = 0
            while (end := data.find(b"\n", start)) >= 0:
                limits.check_calls(lines - (head + data[start : start + len(_OUTCOME)]).startswith(_OUTCOME))
                lines, head, start, line_start = lines + 1, b"", end + 1, total + end + 1
            head = (head + data[start : start + len(_OUTCOME)])[: len(_OUTCOME)]
            total += len(data)
            _check_sizes(total - line_start, total)
    file.seek(position)


def _whole_lines(file: IO[bytes]) -> Iterator[bytearray]:
    zstd = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)
    pending, total = bytearray(), 0
    while bite := file.read(_BITE):
        try:
            data = zstd.decompress(bite)
        except zstandard.ZstdError as error:
            raise CassetteError(f"it is damaged ({error})") from error
        total += len(data)
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            _check_sizes(len(pending) + end - start, total)
            pending += memoryview(data)[start:end]
            jsontext.check_values(pending)
            yield pending
            pending.clear()
            start = end + 1
        _check_sizes(len(pending) + len(data) - start, total)
        pending += data[start:]


def _first(line: bytearray) -> Run:
    try:
        tree: Any = msgspec.json.decode(line, type=dict)
        version = tree["samerun"]
    except (ValueError, KeyError, RecursionError) as error:
        raise CassetteError("it is not a cassette, or is damaged: its first line has no format version") from error
    entries.check_version(version)
    try:
        first = msgspec.convert(tree, _First)
    except msgspec.ValidationError as error:
        raise CassetteError(f"it is damaged at line 1: {error}") from error
    return Run(
        first.run,
        first.time,
        first.tier,
        first.labels,
        first.parent,
        first.defaults,
        first.process or Process(),
        first.workspace,
    )


def read(file: IO[bytes]) -> Cassette:
    """Raises CassetteError or LimitError. A file that stops short gives its whole calls, and no outcome."""
    run, outcome, crc = None, None, 0
    calls, steps = CallList(), []
    work = 0
    for number, line in enumerate(_whole_lines(file), 1):
        if work <= _LARGE < (work := work + len(line) + _LINE_COST):
            _measure(file)
        if number == 1:
            run = _first(line)  # before the checksum, which a newer version may compute differently
        crc = zlib.crc32(memoryview(line)[:-_SUFFIX_SIZE], crc)
        try:
            if not line.endswith(_SUFFIX % crc):
                raise ValueError("the checksum is wrong (to edit a cassette, convert it to .yaml)")
            if outcome is not None:
                raise ValueError("it goes on after its outcome")
            if line.startswith(_OUTCOME):
                outcome = entries.outcome_of(msgspec.json.decode(line, type=_Last).outcome)
            elif number > 1:
                entry = _CALL.decode(line)
                calls.append(entries.call_of(entry))
                steps.append(entry.step)
        except (ValueError, RecursionError) as error:
            raise CassetteError(f"it is damaged at line {number}: {error}") from error
    if run is None or (outcome is None and not calls):
        raise CassetteError("it is cut short, or is an unfinished recording, and holds no whole call")
    calls.sort(steps)
    return Cassette(run, calls, outcome)
