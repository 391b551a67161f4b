"""The replay addon: gives each request to the matcher, and each answer when the order allows it.

Invariants:
- A request is forwarded only if it misses on a host that was named as live.
- After the first divergence or fault, every request gets the same 599.
- Nothing is served of a cassette that has expired, however long ago it was read.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.recording import spacing
from samerun_addons.replaying import answers
from samerun_addons.replaying.incoming import IncomingCall
from samerun_cassettes.config import Config, host_matches
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.matching.order import GRACE, Order, OutOfOrder
from samerun_cassettes.model import Cassette, Headers, Message, Request, without
from samerun_cassettes.store import names

_CLOSED_ON_DIVERGENCE = 4599
LONGEST_RETRYING = 10.0  # seconds; longer than the few quick retries that an SDK makes by default


class _OpenAnswer(NamedTuple):
    incoming: IncomingCall
    player: answers.AnswerPlayer


class _LiveAnswer(Watcher):
    def __init__(self, host: str, unauthorized: dict[str, int]) -> None:
        self._host, self._unauthorized = host, unauthorized

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        if status in (401, 403):
            self._unauthorized.setdefault(self._host, status)


class Replay:
    def __init__(
        self,
        cassette: Cassette,
        config: Config,
        *,
        grace: float = GRACE,
        pace: bool = False,
        live: Sequence[str] = (),
        on_divergence: Callable[[Divergence], None] = lambda divergence: None,
        on_match: Callable[[int, Request], None] = lambda step, request: None,
    ) -> None:
        """`on_match` gets each matched request as the agent sent it, credentials and all."""
        self.matcher = self._matcher_for(cassette, config)
        self.order = Order(self.matcher.spans, grace=grace, pace=pace, gap=spacing.gap())
        self.divergence: Divergence | None = None
        self.failure: Exception | None = None
        self.live_calls = 0
        self.unauthorized: dict[str, int] = {}  # the hosts that gave a live call 401 or 403
        self.on_retrying: Callable[[], None] = lambda: None  # the agent is still sending the request that diverged
        self._diverged_at = math.inf
        self._has_expired = False
        self._config, self._grace, self._pace, self._live = self.matcher.config, grace, pace, live
        self._on_divergence, self._on_match = on_divergence, on_match
        self._open: dict[int, _OpenAnswer] = {}  # by step
        # A call keeps its step after its answer is over, since the agent may still have messages to send on it.
        self._steps: WeakKeyDictionary[IncomingCall, int] = WeakKeyDictionary()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def may_connect(self) -> bool:
        return self.live_calls > 0

    def is_probe(self, exchange: Exchange) -> bool:
        """Whether it is meant for samerun, and not for a recorded service that had the address where it now listens."""
        return exchange.direct and not (exchange.proxied and self.matcher.has_host(exchange.request))

    def open(self, exchange: Exchange) -> None:
        if self.is_probe(exchange):
            reply(exchange, 200 if exchange.request.path == "/health" else 404, "", b"samerun is replaying\n")
        else:
            exchange.watch(incoming := IncomingCall(exchange, self, self._grace))
            if incoming.may_open_empty and self.matcher.opens_empty(exchange.request):
                incoming.ask_empty()

    def asked(self, incoming: IncomingCall, request: Request) -> None:
        self._check_expiry()
        if self.failure or self.divergence:
            self._refuse(incoming)
            if self._is_late_retry(request):
                self.on_retrying()
            return
        outcome = self.matcher.ask(request)
        if isinstance(outcome, Hit) and self._is_repeatable(outcome.step):
            # Several requests may be this one step at once, and its answer waits for nothing.
            self._on_match(outcome.step, request)
            player = self._player(incoming, outcome.step, pace=False)
            for beat in self.matcher.spans[outcome.step - 1].beats:
                player.play(beat)
        elif isinstance(outcome, Hit):
            player = self._player(incoming, outcome.step, pace=self._pace)
            self._steps[incoming] = outcome.step
            self._open[outcome.step] = _OpenAnswer(incoming, player)
            self._on_match(outcome.step, request)
            self.order.arrive(outcome.step, time.monotonic())
            self._release()
        elif not isinstance(outcome, Divergence):
            answers.to_skipped(incoming.exchange, self._config)
        else:
            self.missed(incoming, request, outcome)

    def missed(self, incoming: IncomingCall, request: Request, divergence: Divergence) -> None:
        if self._is_live(request):
            self.go_live(incoming.exchange)
            return
        # A client that tired of waiting for its turn asks again. The fault is the order, not the retry.
        waiting = self.order.unadmitted()
        is_retry = waiting and self.matcher.keys[waiting.step - 1].hash == divergence.hash
        self._diverge(self.matcher.out_of_order(*waiting) if waiting and is_retry else divergence)
        self._refuse(incoming)

    def said(self, incoming: IncomingCall, message: Message) -> None:
        step = self._steps.get(incoming)
        if step is None or self.failure or self.divergence:
            return
        outcome = self.matcher.hear(step, message)
        if isinstance(outcome, Divergence):
            self._diverge(outcome)
            return
        self.order.hear(step, outcome, time.monotonic())
        self._release()
        if message.kind == "close" and incoming.is_upgraded:
            incoming.send(message)
            incoming.exchange.finish()
            self.gone(incoming)

    def gone(self, incoming: IncomingCall) -> None:
        step = self._steps.get(incoming)
        if step is not None and step in self._open:
            del self._open[step]
            self.order.leave(step, time.monotonic())
            self._release()

    def fault(self, error: Exception) -> None:
        self.failure = self.failure or error
        self._refuse_all()

    def go_live(self, exchange: Exchange, body: bytes | None = None) -> None:
        self.live_calls += 1
        if self.live_calls == 1:
            self.order.loosen()
            self._release()
        exchange.watch(_LiveAnswer(exchange.request.host, self.unauthorized))
        headers = run_id.removed(exchange.request.headers)
        exchange.forward(headers=headers if body is None else without(headers, "content-encoding"), body=body)

    def end(self, *, allow_unused: bool) -> None:
        """The agent has ended. Finds what only then is a divergence."""
        if self._timer:
            self._timer.cancel()
        if self.divergence or self.failure or self.live_calls:
            return
        if waiting := self.order.unadmitted():
            self._diverge(self.matcher.out_of_order(*waiting))
        elif not allow_unused and (unused := self.matcher.unused()):
            self._diverge(unused)

    def _matcher_for(self, cassette: Cassette, config: Config) -> Matcher:
        return Matcher(cassette, config)

    def _player(self, incoming: IncomingCall, step: int, *, pace: bool) -> answers.AnswerPlayer:
        matcher = self.matcher
        at_version = lru_cache(1)(lambda version: matcher.answer(step))
        return answers.AnswerPlayer(
            incoming, lambda: at_version(matcher.bindings.version), lambda: matcher.may_rebind(step), pace
        )

    def _check_expiry(self) -> None:
        cassette = self.matcher.cassette
        if not self._has_expired and names.has_expired(cassette):
            self._has_expired = True
            self.fault(CassetteError(f"the cassette expired at {names.iso(cassette.expires or 0)}"))

    def _is_late_retry(self, request: Request) -> bool:
        is_late = time.monotonic() - self._diverged_at > LONGEST_RETRYING
        return is_late and self.divergence is not None and urlsplit(self.divergence.url).path == request.path

    def _is_repeatable(self, step: int) -> bool:
        return self.matcher.spans[step - 1].shared == "process"

    def _is_live(self, request: Request) -> bool:
        names = (request.host, self._config.rules(request).alias or request.host)
        return any(host_matches(glob, name, request.path) for glob in self._live for name in names)

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._open:
            self._check_expiry()
        if self.failure or self.divergence:
            return
        now = time.monotonic()
        for outcome in self.order.due(now):
            if isinstance(outcome, OutOfOrder):
                self._out_of_order(outcome)
            elif answer := self._open.get(outcome.step):
                answer.player.play(outcome.beat)
                if outcome.beat.kind == "end" and self.matcher.spans[outcome.step - 1].closes:
                    del self._open[outcome.step]
                if outcome.beat.kind == "end" and self.matcher.spans[outcome.step - 1].crowded:
                    asyncio.get_running_loop().call_soon(lambda: self.order.delivered(time.monotonic()))
        if self._timer is None and self.order.wake_at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(self.order.wake_at - now, self._wake)

    def _wake(self) -> None:
        try:
            self._release()
        except Exception as error:
            self.fault(error)

    def _out_of_order(self, found: OutOfOrder) -> None:
        answer = self._open.get(found.step)
        if answer and self._is_live(answer.incoming.exchange.request):
            del self._open[found.step], self._steps[answer.incoming]
            self.matcher.played.discard(found.step)
            self.order.leave(found.step, time.monotonic())
            self.go_live(answer.incoming.exchange)
        else:
            self._diverge(self.matcher.out_of_order(*found))

    def _diverge(self, divergence: Divergence) -> None:
        self._diverged_at = time.monotonic()
        self.divergence = divergence
        self.matcher.played -= self.order.held_back()
        self._on_divergence(divergence)
        self._refuse_all()

    def _refuse_all(self) -> None:
        while self._open:
            self._refuse(self._open.popitem()[1].incoming)

    def _refuse(self, incoming: IncomingCall) -> None:
        if self.divergence is None or self._has_expired:  # a divergence quotes the recording
            assert self.failure
            refusals.fault(incoming.exchange, self.failure)
            return
        incoming.send(Message("service", "close", f"{_CLOSED_ON_DIVERGENCE} {self.divergence.message}".encode()))
        refusals.diverged(incoming.exchange, self.divergence)
