"""The replay addon: gives each request to the matcher, and each answer when the order allows it.

Invariants:
- A request is forwarded only if it misses on a host that was named as live, or fetches a credential from one.
- No stand-in for a credential is forwarded, and nothing that a stub covers.
- After the first divergence or fault, every request gets the same 599.
- Nothing is served of a cassette that has expired, however long ago it was read.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.recording.tee import Tee
from samerun_addons.replaying import answers
from samerun_addons.replaying.incoming import IncomingCall
from samerun_addons.replaying.transcript import Transcript
from samerun_cassettes import routes
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.matching import misses, onward, taken
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.matching.order import GRACE, Order, OutOfOrder
from samerun_cassettes.model import Call, Cassette, Headers, Message, Request, without
from samerun_cassettes.privacy import going_live
from samerun_cassettes.routes import Route
from samerun_cassettes.store import names

_CLOSED_ON_DIVERGENCE = 4599
LONGEST_RETRYING = 10.0  # seconds; longer than the few quick retries that an SDK makes by default


class _OpenAnswer(NamedTuple):
    incoming: IncomingCall
    player: answers.AnswerPlayer


class _LiveAnswer(Watcher):
    """Notes how a host's latest live call went wrong, if it did."""

    def __init__(self, host: str, unauthorized: dict[str, int], troubles: dict[str, str]) -> None:
        self._host, self._unauthorized, self._troubles = host, unauthorized, troubles

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        self._troubles.pop(self._host, None)
        if status in (401, 403):
            self._unauthorized.setdefault(self._host, status)
        if status in (401, 403, 408, 429) or status >= 500:
            self._troubles[self._host] = f"answered {status}"

    def dropped(self, error: str) -> None:
        self._troubles[self._host] = "could not be reached, or cut its answer short"


class Replay:
    def __init__(
        self,
        cassette: Cassette,
        config: Config,
        *,
        grace: float = GRACE,
        pace: bool = False,
        live: Sequence[str] = (),
        stubs: Sequence[Route] = (),
        fetches: Sequence[Route] = (),
        transcript: Transcript | None = None,
        on_divergence: Callable[[Divergence], None] = lambda divergence: None,
        on_match: Callable[[int, Request], None] = lambda step, request: None,
    ) -> None:
        """`on_match` gets each matched request as the agent sent it, credentials and all.

        A call that fetches a credential is made for real if it is to a `live` host, or `fetches` covers it.
        """
        self.matcher = self._matcher_for(cassette, config)
        spans = taken.in_taken_order(self.matcher.spans, cassette.calls)
        self.order = Order(spans, grace=grace, pace=pace, load=os.getloadavg()[0] / (os.cpu_count() or 1))
        self.divergence: Divergence | None = None
        self.failure: Exception | None = None
        self.live_calls = 0
        self.unauthorized: dict[str, int] = {}  # the hosts that gave a live call 401 or 403
        self.on_retrying: Callable[[], None] = lambda: None  # the agent is still sending the request that diverged
        self._diverged_at = math.inf
        self.live_troubles: dict[str, str] = {}  # the hosts whose latest live call failed, and how
        self.departures: list[Departure] = []
        self.transcript = transcript
        self._has_expired = self._has_left = False
        self._config, self._grace, self._pace = self.matcher.config, grace, pace
        self._live, self._stubs = routes.of_hosts(live), stubs
        self._fetches = [*self._live, *fetches]
        self._fetched: set[int] = set()
        self.on_divergence, self._on_match = on_divergence, on_match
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
            if self.transcript:
                self.transcript.watch(exchange)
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
        if isinstance(outcome, Hit):
            self._on_match(outcome.step, request)
            if self.transcript:
                self.transcript.is_step(incoming.exchange, outcome.step)
            if self._is_fetched_anew(outcome.step, request):
                self._fetch(incoming.exchange, request, outcome.step)
            else:
                self._answer(incoming, outcome.step)
        elif not isinstance(outcome, Divergence):
            answers.to_skipped(incoming.exchange, self._config)
        else:
            self.missed(incoming, request, outcome)

    def missed(self, incoming: IncomingCall, request: Request, divergence: Divergence) -> None:
        if routes.covers(self._stubs, request, self._config):
            self._stub(incoming, request, divergence)
            return
        if self._is_live(request):
            self.go_live(incoming, request, divergence)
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

    def go_live(
        self, incoming: IncomingCall, request: Request, found: Divergence | None, body: bytes | None = None
    ) -> None:
        """`found` is how the request differs from the recording, if it was compared."""
        if going_live.has_stand_in(request):
            self._diverge(misses.stand_in(found or self.matcher.as_new(request), self._sources_of_stand_ins()))
            self._refuse(incoming)
            return
        if found:
            self.departures.append(Departure.of("live", found))
        if self.transcript:
            self.transcript.is_new(incoming.exchange, self.departures[-1] if found else None)
        if not self._has_left:
            self._has_left = True
            self.order.loosen()
            self._release()
        self._forward(incoming.exchange, body)

    def end(self, *, allow_unused: bool) -> None:
        """The agent has ended. Finds what only then is a divergence."""
        if self._timer:
            self._timer.cancel()
        if self.divergence or self.failure or self._has_left:
            return
        if waiting := self.order.unadmitted():
            self._diverge(self.matcher.out_of_order(*waiting))
        elif not allow_unused and (unused := self.matcher.unused()):
            self._diverge(unused)

    def _matcher_for(self, cassette: Cassette, config: Config) -> Matcher:
        return Matcher(cassette, config)

    def _answer(self, incoming: IncomingCall, step: int) -> None:
        if self._is_repeatable(step):  # several requests may be this one step at once, and its answer waits for nothing
            player = self._player(incoming, step, pace=False)
            for beat in self.matcher.spans[step - 1].beats:
                player.play(beat)
            return
        self._steps[incoming] = step
        self._open[step] = _OpenAnswer(incoming, self._player(incoming, step, pace=self._pace))
        self.order.arrive(step, time.monotonic())
        self._release()

    def _pass_over(self, step: int) -> None:
        """The step has been made, and is answered from elsewhere."""
        if not self._is_repeatable(step):
            self.order.arrive(step, time.monotonic())
            self.order.leave(step, time.monotonic())
            self._release()

    def _stub(self, incoming: IncomingCall, request: Request, found: Divergence) -> None:
        def fits(recorded: Request) -> bool:
            return recorded.method == request.method and routes.covers(self._stubs, recorded, self._config)

        step, has_rule = self.matcher.take_place(request, found, fits), bool(self._config.rules(request).answer)
        if step is None and not has_rule:
            self._diverge(misses.no_stub(found))
            self._refuse(incoming)
            return
        self.departures.append(Departure.of("stub", found, self.matcher.as_stored(request).body))
        if self.transcript:
            self.transcript.is_new(incoming.exchange, self.departures[-1])
        if has_rule:
            answers.to_skipped(incoming.exchange, self._config)
        if step is not None and has_rule:
            self._pass_over(step)
        elif step is not None:
            self._answer(incoming, step)

    def _is_fetched_anew(self, step: int, request: Request) -> bool:
        if not routes.covers(self._fetches, request, self._config) or routes.covers(self._stubs, request, self._config):
            return False
        return going_live.fetches_credential(self.matcher.cassette.calls[step - 1]) and not going_live.has_stand_in(
            request
        )

    def _fetch(self, exchange: Exchange, request: Request, step: int) -> None:
        def learn(result: Call | Exception | None) -> None:
            if isinstance(result, Call):
                self.matcher.learn_credentials(result)

        self._fetched.add(step)
        exchange.watch(tee := Tee(request, 0, learn))
        tee.request_end()
        self._forward(exchange, None)
        self._pass_over(step)

    def _sources_of_stand_ins(self) -> list[str]:
        calls = [self.matcher.cassette.calls[step - 1] for step in sorted(self.matcher.played - self._fetched)]
        requests = [call.request for call in calls if going_live.fetches_credential(call)]
        return list(dict.fromkeys(onward.glob_of(request, request.host) for request in requests))

    def _forward(self, exchange: Exchange, body: bytes | None) -> None:
        self.live_calls += 1
        exchange.watch(_LiveAnswer(exchange.request.host, self.unauthorized, self.live_troubles))
        headers = going_live.without_stand_in_cookies(run_id.removed(exchange.request.headers))
        exchange.forward(headers=headers if body is None else without(headers, "content-encoding"), body=body)

    def _player(self, incoming: IncomingCall, step: int, *, pace: bool) -> answers.AnswerPlayer:
        matcher = self.matcher
        known: tuple[int, Call] | None = None  # the answer, after the version of the bindings that it has

        def latest() -> Call:
            nonlocal known
            if known is None or known[0] != matcher.bindings.version:
                known = matcher.bindings.version, matcher.answer(step)
            return known[1]

        return answers.AnswerPlayer(incoming, latest, lambda: matcher.may_rebind(step), pace)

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
        return routes.covers(self._live, request, self._config) and not routes.covers(
            self._stubs, request, self._config
        )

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
        if answer and self._is_live(answer.incoming.request):
            del self._open[found.step], self._steps[answer.incoming]
            self.matcher.played.discard(found.step)
            self.order.leave(found.step, time.monotonic())
            self.go_live(answer.incoming, answer.incoming.request, self.matcher.out_of_order(*found))
        else:
            self._diverge(self.matcher.out_of_order(*found))

    def _diverge(self, divergence: Divergence) -> None:
        self._diverged_at = time.monotonic()
        self.divergence = divergence
        self.matcher.played -= self.order.held_back()
        self.on_divergence(divergence)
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
