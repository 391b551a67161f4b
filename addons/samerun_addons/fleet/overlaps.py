"""Watches the calls that have no id while several runs are in flight, and hands them to the archive."""

import time

from msgspec.structs import replace

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange
from samerun_addons.fleet.archive import Archive, Origin, OverlapCall
from samerun_addons.recording.raw_call import RawCall
from samerun_addons.recording.tee import RawTee


class Overlaps:
    def __init__(self, archive: Archive) -> None:
        self.open: dict[RawTee, Origin] = {}
        self._archive = archive

    def watch(self, exchange: Exchange, origin: Origin) -> None:
        request = replace(exchange.request, headers=run_id.removed(exchange.request.headers))
        tee: RawTee = RawTee(request, time.monotonic(), lambda result: self._ended(tee, result))
        self.open[tee] = origin
        exchange.watch(tee)

    def open_calls(self) -> list[OverlapCall]:
        return [OverlapCall(call, origin) for tee, origin in self.open.items() if (call := tee.so_far())]

    def _ended(self, tee: RawTee, result: RawCall | Exception | None) -> None:
        origin = self.open.pop(tee)
        if isinstance(result, Exception):
            self._archive.drop("call", refusals.describe(result))
        elif result:
            self._archive.share(OverlapCall(result, origin))
