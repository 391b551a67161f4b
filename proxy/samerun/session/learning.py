"""The replays of `samerun learn`.

A round replays each cassette leniently, weighs what differed, and checks the rules by a strict replay. Noise can agree
with the recording by chance, so a failed check starts another round, under the rules so far. The replays run one at a
time: an agent may keep a lock or a port.
"""

import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from samerun.agent.launch import Agent, RunError
from samerun.reports import terminal
from samerun.session import service_answers
from samerun.session.output import quoted_end
from samerun.session.session import Program, Session
from samerun.session.settings import Settings
from samerun.session.suite import SuiteRunner
from samerun.session.verdict import Verdict
from samerun_addons.replaying.learner import Learner
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes.config import Config
from samerun_cassettes.learning import choice, evidence
from samerun_cassettes.learning.choice import HostRule
from samerun_cassettes.learning.evidence import Judgement
from samerun_cassettes.learning.lenient import Observation, Place, Sent
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette
from samerun_cassettes.noise import finder
from samerun_cassettes.noise.rules import with_rules

_ROUNDS = 3
_FEWEST_REPLAYS = 2
_MOST_REPLAYS = 4  # before a difference is called real: noise with few values may repeat


class Learned(NamedTuple):
    rules: list[HostRule]
    real: list[str]  # a sentence for each real change
    failed: Verdict | None  # the last strict replay, if it did not match
    replays: int


def _observed(verdict: Verdict, config: Config) -> Observation:
    """What the addon saw, and how the service's answers differed."""
    assert isinstance(verdict.replay, Learner)
    seen, cassette = verdict.replay.seen, verdict.cassette
    turns = zip(cassette.outcome.turns if cassette.outcome else (), verdict.turns, strict=False)
    for step, (recorded, replayed) in enumerate(turns, len(cassette.calls) + 1):
        if service_answers.is_comparable(recorded):
            unbound = verdict.replay.matcher.bindings.answer_as_recorded(replayed)
            old, _, changes = service_answers.compared(cassette, recorded, unbound, config)
            seen.reached[Place(step)] = None
            seen.variations += [(Place(step), one) for one in finder.variations(changes, old.value, lambda _: False)]
    return seen


def _stop(verdict: Verdict) -> Divergence | None:
    """What ended a lenient replay early."""
    found = verdict.result.divergence
    return found if found and found.kind not in ("unused", "blocked", "out-of-order") else None


class Learning:
    def __init__(
        self, runner: SuiteRunner, cassettes: Mapping[str, Cassette], program: Program, settings: Settings
    ) -> None:
        self._runner, self._cassettes, self._program, self._settings = runner, cassettes, program, settings
        self._runs: list[tuple[Cassette, list[Sent]]] = []
        self._replays = 0
        self._lost_order = False

    async def learn(self) -> Learned:
        rules: list[HostRule] = []
        real: list[str] = []
        failed = None
        turns = [turn for one in self._cassettes.values() if one.outcome for turn in one.outcome.turns]
        for _ in range(_ROUNDS):
            self._lost_order = False
            judgements = {name: await self._judge(name, self._config(rules)) for name in self._cassettes}
            new = [rule for rule in choice.rules_for(list(judgements.values())) if rule not in rules]
            real = self._sentences(judgements)
            rules += new
            if real and not (new and self._lost_order):  # answers that came in any order may have been the cause
                return Learned(rules, real, None, self._replays)
            if real:
                continue
            served = [self._config(rules).rules(turn.request).alias or turn.request.host for turn in turns]
            rules = choice.without_needless(rules, self._runner.config, self._runs, served)
            failed = await self._check(self._config(rules))
            if not failed:
                break
        return Learned(rules, real, failed, self._replays)

    def _config(self, rules: list[HostRule]) -> Config:
        return with_rules(self._runner.config, choice.by_host(rules))

    def _sentences(self, judgements: Mapping[str, Judgement]) -> list[str]:
        """Each change once, though every later request of a conversation repeats it."""
        sentences: dict[str, str] = {}
        for name, judgement in judgements.items():
            for _, one, text in judgement.real:
                key = f"{one.swap.old}\0{one.change.path}" if one else text
                sentences.setdefault(key, f"{name}: {text}" if len(judgements) > 1 else text)
        return list(dict.fromkeys(sentences.values()))

    async def _judge(self, name: str, config: Config) -> Judgement:
        cassette, clocks = self._cassettes[name], [time.time()]
        with suppress(ValueError):
            clocks.append(datetime.fromisoformat(cassette.run.time).timestamp())
        replays: list[Observation] = []
        stops: list[Divergence] = []
        while True:
            verdict = await self._replay(name, config, Learner, self._settings._replace(compare_answers=False))
            replays.append(seen := _observed(verdict, config))
            self._runs.append((cassette, seen.sent))
            self._lost_order |= bool(seen.overtaken)
            stops += filter(None, [_stop(verdict)])
            if len(replays) < _FEWEST_REPLAYS:
                continue
            owed = [span.step for span in verdict.replay.matcher.spans if not (span.skipped or span.optional)]
            were_whole = not (stops or self._settings.allow_unused)
            judgement = evidence.judge(cassette, config, replays, owed=owed, were_whole=were_whole, clocks=clocks)
            if len(stops) == len(replays):
                judgement.real.append((stops[0].host, None, stops[0].message))
            if not judgement.real or len(replays) == _MOST_REPLAYS or verdict.timed_out:
                return judgement

    async def _check(self, config: Config) -> Verdict | None:
        for name in self._cassettes:
            verdict = await self._replay(name, config, Replay, self._settings)
            if verdict.result.verdict != "matched" or verdict.timed_out:
                return verdict
            if not verdict.ended_as_recorded:
                terminal.warn([f"{name}: {verdict.result.ending()}"])
        return None

    async def _replay(self, name: str, config: Config, addon: type[Replay], settings: Settings) -> Verdict:
        self._replays += 1
        terminal.say(
            f"replay {self._replays}: {name}, {'past each difference' if addon is Learner else 'strictly'}", "dim"
        )
        agents: list[Agent] = []

        def end_agent(divergence: Divergence) -> None:
            if divergence.kind != "unused":  # some agents retry a 599 for minutes
                agents[0].signal(signal.SIGKILL)

        cassette = self._cassettes[name]
        make = partial(addon, cassette, config, grace=settings.grace, pace=settings.pace, on_divergence=end_agent)
        verdict = await self._runner.play(Session(cassette, self._program, config, settings, addon=make), agents.append)
        if verdict.result.error:
            raise RunError("\n    ".join([f"the replay stopped: {verdict.result.error}", *quoted_end(verdict.output)]))
        if isinstance(verdict.replay, Learner) and cassette.calls and not verdict.replay.seen.sent:
            text = f"the agent made no call, and exited {verdict.result.exit_code}"
            terminal.warn(["\n    ".join([text, *quoted_end(verdict.output)])])
        return verdict
