"""What a client is told of its run.

A run is several pieces if it paused or was cut, and each piece is stored by itself. The receipt waits for them all.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from samerun_addons.fleet.archive import Receipt


class Stored(NamedTuple):
    """What became of one revision of one piece."""

    is_safe: bool  # it is in the store, or where a restart will find it
    lost: int = 0


class Account(NamedTuple):
    """How a run stands. With no pieces, it was not to be kept."""

    failed: bool | None
    labels: dict[str, str]
    pieces: Sequence[Future[Stored]] = ()
    gone: int = 0  # calls of pieces that were let go before the run was wanted

    def when_settled(self, give: Callable[[Receipt], None], *, is_report_lost: bool = False) -> None:
        """Calls `give` once, on whichever thread finishes the last piece."""
        once = threading.Lock()

        def check(_: object = None) -> None:
            if all(piece.done() for piece in self.pieces) and once.acquire(blocking=False):
                stored = [piece.result() for piece in self.pieces]
                is_safe = all(one.is_safe for one in stored)
                lost = self.gone + sum(one.lost for one in stored) if stored and is_safe else 0
                give(Receipt(bool(stored) and is_safe, self.failed, not is_safe or is_report_lost, lost))

        for piece in self.pieces:
            piece.add_done_callback(check)
        check()


class Ledger:
    """What is remembered of the latest runs, by id, for when they are no longer held."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._accounts: OrderedDict[str, Account] = OrderedDict()
        self._gone: OrderedDict[str, int] = OrderedDict()

    def account(self, run_id: str) -> Account | None:
        return self._accounts.get(run_id)

    def enter(self, run_id: str, account: Account) -> None:
        self._accounts[run_id] = account
        self._accounts.move_to_end(run_id)
        if len(self._accounts) > self._most:
            self._accounts.popitem(last=False)

    def gone(self, run_id: str) -> int:
        return self._gone.get(run_id, 0)

    def let_go(self, run_id: str, calls: int) -> None:
        self._gone[run_id] = self._gone.pop(run_id, 0) + calls
        if len(self._gone) > self._most:
            self._gone.popitem(last=False)

    def begin(self, run_id: str) -> None:
        """A new run has taken this id, and lacks nothing of the last one."""
        self._gone.pop(run_id, None)
