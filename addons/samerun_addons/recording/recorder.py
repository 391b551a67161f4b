"""The record addon: forwards everything, and hands each finished call to a run."""

import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.recording.spacing import Spacer
from samerun_addons.recording.tee import Tee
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


class _Status(Watcher):
    def __init__(self, sink: Sink, request: Request) -> None:
        self._sink, self._request = sink, request

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        self._sink.skipped(self._request, status)


def watch_skipped(exchange: Exchange, sink: Sink) -> None:
    sink.skipped(exchange.request, None)  # now, since the run may end before the answer comes
    exchange.watch(_Status(sink, exchange.request))


class Capture:
    """The calls of one run, numbered as they start and passed on as they end."""

    def __init__(self, sink: Sink, on_quiet: Callable[[], None] = lambda: None) -> None:
        self.started = time.monotonic()
        self.open: dict[int, Tee] = {}
        self.unverified = ""  # the host of a service whose certificate was refused
        self._sink, self._on_quiet = sink, on_quiet
        self._steps = 0

    def watch(self, exchange: Exchange, finished: Callable[[Call], Call] = lambda call: call) -> None:
        """`finished` is given the call, and gives what is to be stored."""
        self._steps = step = self._steps + 1
        request = replace(exchange.request, headers=run_id.removed(exchange.request.headers))
        self.open[step] = Tee(request, self.started, lambda result: self._ended(step, result, finished))
        exchange.watch(self.open[step])

    def stop(self) -> None:
        """Takes the calls that are still open as they stand."""
        for tee in list(self.open.values()):
            try:
                tee.left()
            except Exception as error:
                tee.crashed(error)

    def _ended(self, step: int, result: Call | Exception | None, finished: Callable[[Call], Call]) -> None:
        del self.open[step]
        try:
            if isinstance(result, Exception):
                raise result
            if result:
                if result.error.startswith("Certificate verify failed"):
                    self.unverified = result.request.host
                self._sink.add(step, finished(result))
        except Exception as error:
            self._sink.lose(refusals.describe(error))
        if not self.open:
            self._on_quiet()


class Recorder:
    may_connect = True

    def __init__(self, sink: Sink, config: Config) -> None:
        self._sink, self._config = sink, config
        self._capture = Capture(sink)
        self._spacer = Spacer()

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
            self._capture.watch(exchange)
            if rules.order != "any":
                exchange.space_end(self._spacer.ticket())
        elif self._config.keep_rules(exchange.request):
            watch_skipped(exchange, self._sink)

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
