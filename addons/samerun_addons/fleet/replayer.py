"""The replay addon for many runs: each is loaded when its first request comes, and has its own position and verdict."""

import asyncio
from collections.abc import Callable, Sequence

from samerun_addons import refusals
from samerun_addons.exchange import Exchange
from samerun_addons.fleet.control import Control
from samerun_addons.fleet.ids import id_of
from samerun_addons.replaying import answers
from samerun_addons.replaying.incoming import IncomingCall
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Message, Request

MOST_RUNS = 2_000

Load = Callable[[str], Replay | None]  # may block; None if there is no such run


class _Deferred:
    """Keeps what one call says until its run has loaded."""

    def __init__(self, loading: "asyncio.Future[Replay | None]", refuse: Callable[[Exception | None], None]) -> None:
        self._loading, self._refuse = loading, refuse

    def asked(self, incoming: IncomingCall, request: Request) -> None:
        self._then(lambda replay: replay.asked(incoming, request), is_request=True)

    def said(self, incoming: IncomingCall, message: Message) -> None:
        self._then(lambda replay: replay.said(incoming, message))

    def gone(self, incoming: IncomingCall) -> None:
        self._then(lambda replay: replay.gone(incoming))

    def fault(self, error: Exception) -> None:
        self._then(lambda replay: replay.fault(error))

    def _then(self, tell: Callable[[Replay], None], *, is_request: bool = False) -> None:
        def loaded(loading: "asyncio.Future[Replay | None]") -> None:
            replay = None
            try:
                if replay := loading.result():
                    tell(replay)
                elif is_request:
                    self._refuse(None)
            except Exception as error:
                if replay:
                    replay.fault(error)
                if is_request:
                    self._refuse(error)

        self._loading.add_done_callback(loaded)  # callbacks run in the order in which they were added


class FleetReplayer:
    may_connect = False
    control: Control

    def __init__(
        self,
        load: Load,
        config: Config,
        run_by: Sequence[str],
        grace: float,
        on_refusal: Callable[[str, Exception | None], None],
    ) -> None:
        """`on_refusal` gets the id of a run that could not be replayed, and the error unless it is just unknown."""
        self._load, self._run_by, self._grace, self._on_refusal = load, run_by, grace, on_refusal
        self._config = config
        self._runs: dict[str, asyncio.Future[Replay | None]] = {}

    @property
    def playing(self) -> dict[str, Replay]:
        loaded = {run_id: one for run_id, one in self._runs.items() if one.done() and not one.exception()}
        return {run_id: replay for run_id, one in loaded.items() if (replay := one.result())}

    def open(self, exchange: Exchange) -> None:
        if self.control.covers(exchange):
            self.control.open(exchange)
            return
        run_id = id_of(exchange, self._run_by)
        listener = _Deferred(self._loading(run_id), lambda error: self._refuse(exchange, run_id, error))
        exchange.watch(IncomingCall(exchange, listener, self._grace))

    def fault(self, error: Exception) -> None:
        self._on_refusal("", error)

    async def take(self, run_id: str) -> Replay | None:
        """The run's replay, which is then forgotten: its next request starts it afresh."""
        loading = self._loading(run_id)
        self._runs.pop(run_id, None)
        return await loading

    def _loading(self, run_id: str) -> "asyncio.Future[Replay | None]":
        def forget_a_miss(loading: "asyncio.Future[Replay | None]") -> None:
            if (loading.exception() or not loading.result()) and self._runs.get(run_id) is loading:
                del self._runs[run_id]  # the store may have it next time

        def load() -> Replay | None:
            if is_full:
                raise LimitError(f"{MOST_RUNS} runs are being replayed; end some with POST /runs/ID/end")
            return self._load(run_id) if run_id else None

        if run_id not in self._runs:
            is_full = len(self._runs) >= MOST_RUNS
            self._runs[run_id] = asyncio.get_running_loop().run_in_executor(None, load)
            self._runs[run_id].add_done_callback(forget_a_miss)
        return self._runs[run_id]

    def _refuse(self, exchange: Exchange, run_id: str, error: Exception | None) -> None:
        rules = self._config.rules(exchange.request)
        if not error and rules.skip:  # a framework's own uploads carry no run id
            answers.to_skipped(exchange, self._config)
            return
        self._on_refusal(run_id, error)
        if error:
            refusals.fault(exchange, error)
            return
        message = f"the store has no run {run_id!r}, or it has expired"
        if not run_id:
            message = f"the request has no run id, and the proxy looks for one in: {', '.join(self._run_by)}"
        refusals.refuse(exchange, "unknown_run", "Unknown run", f"Unknown run: {message}")
