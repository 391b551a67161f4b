"""Turns a kept run into the files that a store holds.

A run that is past the limits of one file is split. Its cassette holds the first part and names the others, which lie
in `shared/`, and `sources.read` joins them. A shape has only the first part, and counts the rest as lost.
It does the same with a call that would take a recorder too long, or too much memory, to shape.
"""

import io
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import size_of
from samerun_cassettes.config import Config
from samerun_cassettes.formats import lines
from samerun_cassettes.model import Call, Cassette, Pack
from samerun_cassettes.store import encryption, names
from samerun_cassettes.store.names import Kind, StoredFile

_SHORT = 64 * 1024  # up to here the best compression costs under ten milliseconds, and saves 4%
_MOST_ESCAPING = 8  # a byte takes up to six in a file, and the outcome has to fit too
_MOST_SHAPED_VALUES = 500_000  # in one call; each takes about 20 microseconds and 250 bytes
_MOST_SHAPED_BYTES = 24 * limits.MIB
_LEVELS = {"full": 19, "shape": 12, "shared": 19}


class Encoded(NamedTuple):
    entry: StoredFile
    data: bytes
    lost: int  # calls of the run that a reader of this file will lack


class _Some(Sequence[Call]):
    """Some of a run's calls, which may lie on disk. A slice would bring them all into memory."""

    def __init__(self, calls: Sequence[Call], indexes: Sequence[int]) -> None:
        self._calls, self._indexes = calls, indexes

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indexes[index]
        return self._calls[chosen] if isinstance(chosen, int) else _Some(self._calls, chosen)

    def __iter__(self) -> Iterator[Call]:
        return map(self._calls.__getitem__, self._indexes)  # which holds on to none of them


def _can_be_shaped(call: Call) -> bool:
    bodies = [call.request.body, call.response.body if call.response else b"", *[one.data for one in call.messages]]
    return size_of(call) <= _MOST_SHAPED_BYTES and sum([body.count(b",") for body in bodies]) <= _MOST_SHAPED_VALUES


def _parts(calls: Sequence[Call]) -> list[range]:
    """The indexes of the calls in each file. There is always a first."""
    starts, size = [0], 0
    for index, call in enumerate(calls):
        if index - starts[-1] == limits.CALLS or size > limits.CASSETTE // _MOST_ESCAPING:
            starts.append(index)
            size = 0
        size += size_of(call)
    return [range(start, end) for start, end in zip(starts, [*starts[1:], len(calls)], strict=True)]


class FileEncoder:
    def __init__(self, config: Config) -> None:
        """Raises SamerunError if it could not encrypt as configured."""
        self._config = config
        self._encrypt = encryption.encrypter(config.store.recipients)

    def entry(self, cassette: Cassette, token: str, tier: Kind) -> StoredFile:
        run, life = cassette.run, names.lifetime(self._config.store.retain, tier)
        return StoredFile(
            names.epoch(run.time), names.digest(run.id), token, tier, names.ending_of(cassette.outcome), life
        )

    def files(self, cassette: Cassette, token: str, tier: Kind) -> Iterator[Encoded]:
        """What to store of a run in one tier: its further parts, and last the cassette that refers to them."""
        entry = self.entry(cassette, token, tier)
        first, *rest = _parts(cassette.calls)
        packs, lost = [], 0
        for number, steps in enumerate(rest, 1):
            if tier != "full" or number >= limits.PARTS or cassette.outcome is None:
                lost += len(steps)
                continue
            # The same name at every try, so that a retry stores nothing twice.
            name = entry._replace(tier="shared", token=f"{names.digest(f'{token} {number}')[:10]}00", ending="unknown")
            part = Cassette(replace(cassette.run, labels={}), _Some(cassette.calls, steps))
            data, left_out = self.data(part, "shared")
            yield Encoded(name, data, 0)
            lost += left_out
            packs.append(Pack(name.key.partition("/")[2], 0.0, tuple(range(1, len(steps) - left_out + 1)), True))
        own: Sequence[int] = first
        if tier == "shape":
            own = [index for index in first if _can_be_shaped(cassette.calls[index])]
            lost += len(first) - len(own)
        outcome = cassette.outcome
        if outcome:
            outcome = replace(outcome, lost=outcome.lost + lost, packs=(*packs, *outcome.packs))
        data, left_out = self.data(Cassette(cassette.run, _Some(cassette.calls, own), outcome), tier)
        yield Encoded(entry, data, (outcome.lost if outcome else lost) + left_out)

    def data(self, cassette: Cassette, tier: Kind) -> tuple[bytes, int]:
        """One file, and how many calls were too large for it. The cassette must hold no credentials."""
        if tier == "shape":
            from samerun_cassettes.shape import shaped

            shape = shaped(cassette, self._config)
            cassette = replace(shape, run=replace(shape.run, id=cassette.run.id))  # a run is asked for by its id
        file = io.BytesIO()
        if (size := sum(map(size_of, cassette.calls))) <= _SHORT:
            left_out = lines.write_what_fits(file, cassette, _LEVELS[tier], 2 * size)  # escaping makes it longer
        else:
            left_out = lines.write_what_fits(file, cassette)
        return file.getvalue() if tier == "shape" else self._encrypt(file.getvalue()), left_out
