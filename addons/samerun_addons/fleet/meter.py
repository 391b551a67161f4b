"""Bounds the memory that open calls take together. A call that would pass the bound still flows, unrecorded.

An open call is held as it came, with nothing decoded, so its bytes on the wire are what it takes.
"""

from typing import Any, cast

from samerun_addons.exchange import Exchange, Watcher
from samerun_addons.recording.raw_call import PIECE
from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError

OPEN_CALLS = 160 * limits.MIB


class Meter:
    def __init__(self, limit: int = OPEN_CALLS) -> None:
        self.limit, self.used = limit, 0

    def around(self, exchange: Exchange) -> Exchange:
        """The exchange, for whoever only watches it."""
        return cast(Exchange, _Metered(self, exchange))


class _Metered:
    """Stands between an exchange and one watcher. Its bytes count until the exchange lets go of it."""

    def __init__(self, meter: Meter, exchange: Exchange) -> None:
        self.request = exchange.request
        self._meter, self._size = meter, 0
        self._exchange: Exchange | None = exchange

    def watch(self, watcher: Watcher) -> None:
        assert self._exchange
        self._watcher, exchange, self._exchange = watcher, self._exchange, None
        exchange.watch(cast(Watcher, self))

    def request_data(self, data: bytes) -> None:
        self._take(data)
        self._watcher.request_data(data)

    def response_data(self, data: bytes) -> None:
        self._take(data)
        self._watcher.response_data(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._watcher, name)

    def __del__(self) -> None:
        self._meter.used -= self._size

    def _take(self, data: bytes) -> None:
        size = len(data) + PIECE
        if self._meter.used + size > self._meter.limit:
            raise LimitError(f"open calls hold more than {self._meter.limit // limits.MIB} MiB together")
        self._meter.used += size
        self._size += size
