"""The calls of one run, numbered as they start and passed on as they end."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange
from samerun_addons.recording.raw_call import RawCall
from samerun_addons.recording.tee import RawTee

Add = Callable[[int, RawCall], None]  # is given a step and its call


class Capture:
    def __init__(self, lose: Callable[[str], None], on_quiet: Callable[[], None] = lambda: None) -> None:
        """`lose` is told why a call could not be recorded."""
        self.started = time.monotonic()
        self.open: dict[int, RawTee] = {}
        self.unverified = ""  # the host of a service whose certificate was refused
        self._lose, self._on_quiet = lose, on_quiet
        self._steps = 0

    def watch(self, exchange: Exchange, add: Add) -> None:
        self._steps = step = self._steps + 1
        request = replace(exchange.request, headers=run_id.removed(exchange.request.headers))
        self.open[step] = RawTee(request, self.started, lambda result: self._ended(step, result, add))
        exchange.watch(self.open[step])

    def stop(self) -> None:
        """Takes the calls that are still open as they stand."""
        for tee in list(self.open.values()):
            try:
                tee.left()
            except Exception as error:
                tee.crashed(error)

    def _ended(self, step: int, result: RawCall | Exception | None, add: Add) -> None:
        del self.open[step]
        try:
            if isinstance(result, Exception):
                raise result
            if result:
                if result.head.error.startswith("Certificate verify failed"):
                    self.unverified = result.head.request.host
                add(step, result)
        except Exception as error:
            self._lose(refusals.describe(error))
        if not self.open:
            self._on_quiet()
