"""Watches over one agent while it lives, and decides when its run has ended.

A program's run ends when it exits. A service's run ends with its last answer, as it did in the recording: the verdict
is taken then, and what the service asks while it is being stopped is no part of it.
"""

import asyncio
import signal
import time
from collections.abc import Callable

from msgspec.structs import replace

from samerun.agent.launch import Agent
from samerun.intercept.attempts import Attempts
from samerun.intercept.policy import Policy
from samerun.intercept.watch import Watch
from samerun.reports import command_lines
from samerun.reports.result import Result
from samerun.session import causes, clock, leftovers, playback, seal_findings
from samerun.session.activity import Activity
from samerun.session.advice import Advice
from samerun.session.agent_proxy import AgentExit
from samerun.session.ports import relaying
from samerun.session.settings import Settings, Trigger
from samerun.session.verdict import Verdict
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.matching.divergence import Divergence

STOPPING = 5.0  # seconds between SIGTERM and SIGKILL

_NOTHING_CAME = "no request reached the proxy"
_KEPT_RETRYING = "the agent kept retrying the request that diverged, so samerun stopped it"


class Supervisor:
    def __init__(
        self,
        replay: Replay,
        agent: Agent,
        config: Config,
        settings: Settings,
        advice: Advice,
        *,
        port_was_taken: bool,
        timeout: float | None,
        is_fork: bool,
    ) -> None:
        self.replay = replay
        self._agent, self._config, self._settings = agent, config, settings
        self._advice = advice
        self._port_was_taken, self._timeout = port_was_taken, timeout
        self._is_fork = is_fork  # which is a new run, and need not do as the recording did
        self._timed_out = self._kept_retrying = False
        self._refused_ports: set[int] = set()
        self._at_last_answer: Verdict | None = None
        replay.matcher.is_starting = settings.trigger is not None
        replay.on_retrying = self._stop_retrying
        replay.order.is_agent_busy = Activity(agent.pid).is_busy

    def policy(self) -> Policy:
        matcher, settings = self.replay.matcher, self._settings
        goes_live = self._is_fork or bool(settings.live or settings.stubs)
        first_calls = {key.host: key.step for key in reversed(matcher.keys)}
        return Policy(
            matcher.config,
            matcher.cassette,
            hosts=[matcher.cassette.calls[step - 1].request.url for step in first_calls.values()],
            allowed_ports=(*settings.allowed_ports, settings.trigger.port)
            if settings.trigger
            else settings.allowed_ports,
            goes_live=goes_live,
        )

    async def watch(self, ended: "asyncio.Future[int]", network: Watch) -> None:
        timer = asyncio.get_running_loop().call_later(self._timeout, self._time_out) if self._timeout else None
        try:
            async with relaying(self._agent.seal.allowed if self._agent.seal else (), self._refused_ports):
                if trigger := self._settings.trigger:
                    self._at_last_answer = await self._ask(trigger, ended, network)
                    if timer:
                        timer.cancel()
                    await self._stop(trigger, ended)
                await asyncio.wait([ended])
        finally:
            if timer:
                timer.cancel()

    def verdict(self, exited: AgentExit) -> Verdict:
        verdict = self._at_last_answer
        notes = list(exited.notes)
        if verdict is None:
            if not notes and not exited.attempts.blocked and self._heard_nothing():
                notes.append(_NOTHING_CAME)
            verdict = self._verdict(replace(self._conclude(), exit_code=exited.exit_code), exited.attempts)
        if self._kept_retrying:
            notes.append(_KEPT_RETRYING)
        leftovers.end(exited.left_running)
        notes += exited.left_running_note("which samerun then ended; any later call is no part of the replay")
        if clock.held_start(self.replay.matcher.cassette, self._settings) is not None:
            notes += [clock.refused_note(*one) for one in list(self.replay.unauthorized.items())[:3]]
        for port in sorted(self._refused_ports):
            notes.append(f"the agent tried the allowed port {port}, but nothing listens there on this machine")
        result = causes.with_cause(verdict.result, self.replay.matcher, exited.attempts.uncaptured, exited.untrusted)
        found = result.divergence
        needs_doctor = (exited.untrusted or _NOTHING_CAME in notes) and not (found and causes.DOCTOR in found.commands)
        # A warning holds no recorded value, so a command that takes labels has its doctor only in a remedy.
        if needs_doctor and list(self._advice.command) == list(self._advice.filled):
            notes.append(command_lines.to_ask_doctor(self._advice.command))
        found = found and self._advice.completed(found)
        warnings = tuple(command_lines.with_config_file(note) for note in (*result.warnings, *notes))
        return verdict._replace(result=replace(result, divergence=found, warnings=warnings))

    def tell_at_once(self, tell: Callable[[Divergence], None]) -> None:
        """Of a request that is refused. The agent may go on for long after it."""

        def diverged(found: Divergence) -> None:
            if found.kind != "unused":  # whose cause is known only with the verdict
                tell(self._advice.completed(found))

        self.replay.on_divergence = diverged

    def _heard_nothing(self) -> bool:
        replay = self.replay
        has_heard = replay.matcher.played or replay.divergence or replay.live_calls or replay.failure
        return replay.matcher.recorded > 0 and not has_heard

    def _time_out(self) -> None:
        self._timed_out = True
        self._agent.signal(signal.SIGKILL)

    def _stop_retrying(self) -> None:
        """Some agents retry a 599 for many minutes, and the answer will never change."""
        self._kept_retrying = True
        self._agent.signal(signal.SIGTERM)
        asyncio.get_running_loop().call_later(STOPPING, self._agent.signal, signal.SIGKILL)

    def _conclude(self, *, was_cut_short: bool = False) -> Result:
        allow_unused = self._settings.allow_unused or self._timed_out or was_cut_short
        result = playback.conclude(self.replay, allow_unused=allow_unused)
        return replace(result, allowed_ports=self._settings.allowed_ports)

    def _verdict(self, result: Result, attempts: Attempts) -> Verdict:
        matcher, trigger = self.replay.matcher, self._settings.trigger
        has_refused = self.replay.divergence and self.replay.divergence.kind != "unused"  # the agent has had that 599
        stops = matcher.config.defaults.blocked_diverges and not (has_refused or self._is_fork or self.replay.failure)
        own_port = trigger.port if trigger else None
        recorded = matcher.cassette.outcome.uncaptured if matcher.cassette.outcome else ()
        result = seal_findings.with_blocked(result, attempts, matcher.config, recorded, own_port=own_port, stops=stops)
        if self._agent.seal:
            result = seal_findings.with_side_effects(result, self._agent.seal)
        elif self._agent.is_sealed_by_library:
            result = replace(result, seal="library")
        is_kept = self._settings.keep_played and result.verdict == "matched"
        as_played = matcher.as_played() if is_kept else None
        verdict = Verdict(
            result,
            self.replay,
            frozenset(matcher.played),
            as_played,
            timed_out=self._timed_out,
            uncaptured=attempts.uncaptured,
        )
        return verdict._replace(made=self.replay.transcript.calls()) if self.replay.transcript else verdict

    async def _ask(self, trigger: Trigger, ended: "asyncio.Future[int]", network: Watch) -> Verdict:
        from samerun.session.trigger import TriggerClient

        client = TriggerClient(trigger, self._agent, self.replay, ended, self._config, self._settings)
        asked = await client.ask_all(port_was_taken=self._port_was_taken)
        result = self._conclude(was_cut_short=asked.was_cut_short)
        result = replace(result, answer=asked.answer, warnings=(*result.warnings, *asked.notes))
        if result.verdict != "diverged" and not self._timed_out:  # what happened first is the cause of the rest
            if asked.error:
                result = replace(result, verdict="diverged", error=asked.error)
            elif asked.divergence:
                result = replace(result, verdict="diverged", divergence=asked.divergence)
        network.catch_up()
        return self._verdict(result, network.attempts)._replace(turns=asked.turns)

    async def _stop(self, trigger: Trigger, ended: "asyncio.Future[int]") -> None:
        """Stops the whole process group: a server's workers may outlive the process that was started."""
        self._agent.signal(signal.SIGTERM)
        await asyncio.wait([ended], timeout=STOPPING)
        self._agent.signal(signal.SIGKILL)
        if not (self._agent.sealed or self._port_was_taken):  # the next replay needs this port
            deadline = time.monotonic() + STOPPING
            while trigger.is_taken() and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
