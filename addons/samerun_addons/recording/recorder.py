"""The record addon: forwards everything, and hands each finished call to a run."""

from collections.abc import Callable

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.recording.capture import Capture
from samerun_addons.recording.sink import Sink, SinkQueue
from samerun_addons.recording.spacing import Spacer
from samerun_cassettes.config import Config
from samerun_cassettes.model import Headers, Request
from samerun_cassettes.privacy import tiers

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
        self._sink, self._config = SinkQueue(sink), config
        self._capture = Capture(self._sink.lose)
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
            self._capture.watch(exchange, self._sink.add)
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
        self._sink.finish()
