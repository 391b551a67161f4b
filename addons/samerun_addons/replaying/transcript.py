"""What a replay's agent asked and was told, in order, so that a cassette can be made of a run that left its own."""

import time

from msgspec.structs import replace

from samerun_addons import run_id
from samerun_addons.exchange import Exchange
from samerun_addons.recording.tee import Tee
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.model import Call
from samerun_cassettes.revision import Made


class Transcript:
    def __init__(self) -> None:
        self.failure: Exception | None = None  # why a call is missing
        self._started = time.monotonic()
        self._made: list[Made | None] = []
        self._open: dict[Exchange, Tee] = {}
        self._recorded: dict[Exchange, int | Departure | None] = {}

    def watch(self, exchange: Exchange) -> None:
        place = len(self._made)
        self._made.append(None)
        request = replace(exchange.request, headers=run_id.removed(exchange.request.headers))
        self._open[exchange] = Tee(request, self._started, lambda result: self._ended(exchange, place, result))
        exchange.watch(self._open[exchange])

    def is_step(self, exchange: Exchange, step: int) -> None:
        self._recorded[exchange] = step

    def is_new(self, exchange: Exchange, departure: Departure | None) -> None:
        """A call that is neither this nor a step was skipped or refused, and is left out."""
        self._recorded[exchange] = departure

    def calls(self) -> list[Made]:
        """Ends the transcript."""
        for tee in list(self._open.values()):
            tee.left()
        return [made for made in self._made if made]

    def _ended(self, exchange: Exchange, place: int, result: Call | Exception | None) -> None:
        del self._open[exchange]
        if exchange not in self._recorded:
            return
        what = self._recorded.pop(exchange)
        if isinstance(result, Exception):
            self.failure = result
        elif result:
            start = result.at or 0.0
            if isinstance(what, int):
                self._made[place] = Made(start, start + result.took, what, None)
            else:
                self._made[place] = Made(start, start + result.took, None, result, what)
