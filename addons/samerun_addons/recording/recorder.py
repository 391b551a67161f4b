"""The record addon: forwards everything, and hands each finished call to a run."""

from collections.abc import Callable
from typing import Protocol

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.recording.capture import Capture
from samerun_addons.recording.spacing import Spacer
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Headers, Request
from samerun_cassettes.privacy import tiers


class Sink(Protocol):
    def asked(self, request: Request) -> None:
        """A host's tier holds for the run even if the call is skipped or lost, since its answer may be in a prompt."""

    def skipped(self, request: Request, status: int | None) -> None:
        """Tells of a skipped call that `keep_if` covers: as it starts, and again with its status."""

    def add(self, step: int, call: Call) -> None: ...

    def lose(self, why: str) -> None: ...


Skipped = Callable[[Request, int | None], None]


class _Status(Watcher):
    def __init__(self, skipped: Skipped, request: Request) -> None:
        self._skipped, self._request = skipped, request

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        self._skipped(self._request, status)


def watch_skipped(exchange: Exchange, skipped: Skipped) -> None:
    skipped(exchange.request, None)  # now, since the run may end before the answer comes
    exchange.watch(_Status(skipped, exchange.request))


class Recorder:
    may_connect = True

    def __init__(self, sink: Sink, config: Config) -> None:
        self._sink, self._config = sink, config
        self._capture = Capture(sink.lose)
        self._spacer = Spacer(lambda: len(self._capture.open))

    def open(self, exchange: Exchange) -> None:
        if exchange.direct:
            reply(exchange, 404, "", b"This is samerun's proxy port.\n")
            return
        # First, so that no fault below can stop the request.
        exchange.forward(headers=run_id.removed(exchange.request.headers))
        self.watch(exchange)

    def watch(self, exchange: Exchange) -> None:
        rules = self._config.rules(exchange.request)
        if tiers.is_restricted(tiers.of_host(rules)):
            self._sink.asked(exchange.request)
        if not rules.skip:
            self._capture.watch(exchange, lambda step, raw: self._sink.add(step, raw.decoded()))
            if rules.order != "any":
                exchange.space_end(self._spacer.ticket())
        elif self._config.keep_rules(exchange.request):
            watch_skipped(exchange, self._sink.skipped)

    @property
    def notes(self) -> list[str]:
        """The agent sees only a dropped connection, which says nothing of the cause."""
        host = self._capture.unverified
        advice = "If a private authority signed it, start samerun with SSL_CERT_FILE set to a bundle that has that one"
        return [f"the certificate of {host} did not verify, so the call was dropped. {advice}"] if host else []

    def fault(self, error: Exception) -> None:
        self._sink.lose(refusals.describe(error))

    def stop(self) -> None:
        self._capture.stop()
