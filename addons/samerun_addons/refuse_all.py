"""An addon with nothing to play: it answers every request with one 599, and notes who was asked for."""

from collections import Counter

from samerun_addons import refusals
from samerun_addons.exchange import Exchange


class RefuseAll:
    may_connect = False

    def __init__(self, kind: str, reason: str, message: str) -> None:
        self.hosts = Counter[str]()
        self.failure: Exception | None = None
        self._refusal = (kind, reason, message)

    def open(self, exchange: Exchange) -> None:
        if not exchange.direct:
            self.hosts[exchange.request.host] += 1
        refusals.refuse(exchange, *self._refusal)

    def fault(self, error: Exception) -> None:
        self.failure = self.failure or error
