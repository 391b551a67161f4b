"""`--trigger`: plays a service's client. It sends the session's earlier turns in order, and then the run's own.

A turn is sent once the one before it has been answered. The first divergence, of a call or of an answer, ends the run.
Answers are not compared once a call has gone live or been stubbed, since they are then expected to differ.
"""

import asyncio
import socket
import time
from typing import NamedTuple

from samerun.agent.launch import Agent, RunError
from samerun.reports.result import ServiceAnswer
from samerun.session import sending, service_answers
from samerun.session.settings import Settings, Trigger
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.errors import reason
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Call

STARTING = 60.0  # seconds for the service to open its port


class TriggerResult(NamedTuple):
    turns: tuple[Call, ...] = ()  # those that were sent, with their new answers
    answer: ServiceAnswer | None = None  # to the last of them
    divergence: Divergence | None = None  # of that answer
    error: str = ""  # why the service could not be asked
    notes: tuple[str, ...] = ()
    was_cut_short: bool = True  # whether the run's own request was never sent


class TriggerClient:
    def __init__(
        self,
        trigger: Trigger,
        agent: Agent,
        replay: Replay,
        ended: "asyncio.Future[int]",
        config: Config,
        settings: Settings,
    ) -> None:
        self._trigger, self._agent, self._replay, self._ended = trigger, agent, replay, ended
        self._config, self._settings = config, settings

    async def ask_all(self, *, port_was_taken: bool) -> TriggerResult:
        port = self._trigger.port
        if port_was_taken and not self._agent.sealed:
            return TriggerResult(error=f"port {port} is in use already, so the request would reach another process")
        try:
            return await self._ask_in_order()
        except RunError as error:
            return TriggerResult(error=str(error))

    @property
    def _has_stopped(self) -> bool:
        return bool(self._replay.divergence or self._replay.failure)

    async def _ask_in_order(self) -> TriggerResult:
        cassette = self._replay.matcher.cassette
        assert cassette.outcome
        asked, turns = TriggerResult(), cassette.outcome.turns
        for number, recorded in enumerate(turns, 1):
            is_own = number == len(turns)
            call = await self._send(number, recorded)
            if call is None:
                break
            if is_own:
                await self._await_stragglers()
            found, as_recorded = None, None
            if (
                self._settings.compare_answers
                and not self._replay.departures
                and service_answers.is_comparable(recorded)
            ):
                found = service_answers.difference(cassette, 0 if is_own else number, recorded, call, self._config)
                if found and (unbound := self._replay.matcher.bindings.answer_as_recorded(call)) != call:
                    found = service_answers.difference(
                        cassette, 0 if is_own else number, recorded, unbound, self._config
                    )
                as_recorded = found is None
            answer = ServiceAnswer(
                turn=number,
                turns=len(turns),
                status=call.response.status if call.response else None,
                failed=bool(call.error) or self._fails(call),
                fault=call.error,
                as_recorded=as_recorded,
            )
            notes = asked.notes
            if self._settings.compare_answers and not service_answers.is_comparable(recorded):
                notes += (f"in the recording the client left turn {number} first, so there is nothing to compare",)
            elif answer.failed and not (is_own or found or self._fails(recorded)):
                notes += (f"turn {number} of {len(turns)} failed, and had passed in the recording",)
            asked = TriggerResult((*asked.turns, call), answer, found, notes=notes, was_cut_short=not is_own)
            if found:
                break
        return asked

    def _fails(self, call: Call) -> bool:
        return self._config.ingress.fails(call.response, call.end == "dropped")

    async def _await_stragglers(self) -> None:
        """A call that the service did not wait for may be on its way."""
        deadline = time.monotonic() + self._settings.grace
        while self._replay.matcher.unused() and time.monotonic() < deadline:
            if self._has_stopped or self._ended.done():
                return
            await asyncio.sleep(0.01)

    async def _send(self, number: int, recorded: Call) -> Call | None:
        """None if the replay has diverged, so that there is no point in asking."""
        deadline = time.monotonic() + STARTING
        while not self._has_stopped:
            if sock := self._connect():
                with sock:
                    self._replay.matcher.is_starting = False
                    return await sending.send(sock, self._trigger, recorded)
            is_late = time.monotonic() > deadline
            if number > 1 and (is_late or self._ended.done()):
                return Call(recorded.request, None, "dropped", "no longer listened")
            if self._ended.done():
                code = self._ended.result()
                raise RunError(f"the command exited {code} before it listened on port {self._trigger.port}")
            if is_late:
                raise RunError(f"nothing listened on port {self._trigger.port} within {STARTING:.0f} seconds")
            await asyncio.sleep(0.02)
        return None

    def _connect(self) -> socket.socket | None:
        trigger = self._trigger
        family = socket.AF_INET6 if ":" in trigger.host else socket.AF_INET
        try:
            sock = self._agent.seal.inside.new_socket(family) if self._agent.seal else trigger.new_socket()
        except OSError as error:
            raise RunError(f"cannot reach the service on port {trigger.port}: {reason(error)}") from error
        sock.settimeout(None)
        if sock.connect_ex((trigger.host, trigger.port)) != 0:
            sock.close()
            return None
        if sock.getsockname() == sock.getpeername():
            sock.close()
            raise RunError(f"port {trigger.port} is one that the system gives out; use one below 32768")
        return sock
