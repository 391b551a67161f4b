"""Ended runs that may yet be asked for, oldest first. It does no I/O and reads no clock."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class HeldRuns(Generic[T]):
    def __init__(self) -> None:
        self._held: OrderedDict[T, tuple[str, str, float]] = OrderedDict()
        self._by_id: dict[str, list[T]] = {}
        self._by_token: dict[str, T] = {}

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._held))

    def add(self, run_id: str, token: str, piece: T, until: float) -> None:
        self._held[piece] = run_id, token, until
        self._by_token[token] = piece
        self._by_id.setdefault(run_id, []).append(piece)

    def pieces(self, run_id: str) -> list[T]:
        """A run that paused for longer than the idle time has several."""
        return list(self._by_id.get(run_id, ()))

    def with_token(self, token: str) -> T | None:
        return self._by_token.get(token)

    def take(self, piece: T) -> T:
        run_id, token, _ = self._held.pop(piece)
        del self._by_token[token]
        self._by_id[run_id].remove(piece)
        if not self._by_id[run_id]:
            del self._by_id[run_id]
        return piece

    def take_oldest(self) -> T:
        return self.take(next(iter(self._held)))

    def take_expired(self, now: float) -> Iterator[T]:
        while self._held and next(iter(self._held.values()))[2] <= now:
            yield self.take_oldest()
