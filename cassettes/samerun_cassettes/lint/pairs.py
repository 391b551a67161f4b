"""Two recordings of one input: the rules under which the agent of one would replay against the other.

Every rule is tried before it is offered, and what it does not cover is reported as it is.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.canonical.hidden import Binary
from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import ABSENT, Change
from samerun_cassettes.lint import fresh
from samerun_cassettes.lint.finding import LintFinding
from samerun_cassettes.lint.transcript import SentRequest, Transcript, words_in
from samerun_cassettes.matching.bindings import Bindings
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Cassette
from samerun_cassettes.noise import finder, kinds, side_traffic
from samerun_cassettes.noise.echoes import Echoes, leaves
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import Rule, with_rules
from samerun_cassettes.noise.side_traffic import Route

_SHORTEST_ID = 4
_MOST_RULES = 50  # for one request. Each is a pass over its text, and a text that needs more simply differs
_WINDOW = 50
_ROUNDS = 3  # one text may need a rule for its timestamps, and then one for what is left


def _routes(transcript: Transcript, config: Config) -> dict[tuple[Any, ...], list[SentRequest]]:
    routes = defaultdict(list)
    for turn in transcript.turns:
        request = transcript.request(turn)
        rules = config.rules(request)
        if not rules.optional:
            routes[side_traffic.route_of(request, config), turn.message < 0].append(turn)
    return routes


@lru_cache(maxsize=4096)  # a conversation repeats its history in every request
def _steady(text: str) -> int:
    return hash(kinds.volatile_values(text)[1])


def _outlines(
    transcript: Transcript, turns: list[SentRequest], config: Config
) -> Iterator[tuple[SentRequest, set[int]]]:
    """Each request as the set of its values at their places, whatever its timestamps and ids."""
    for turn in turns:
        request = transcript.request(turn)
        form = form_of(request, replace(config.rules(request), mask=()), config.defaults)
        values = leaves([form.path, form.query, form.headers, form.body.value])
        yield turn, {hash((at, value if isinstance(value, Binary) else _steady(str(value)))) for at, value in values}


def _paired(old: Transcript, new: Transcript, config: Config) -> list[tuple[SentRequest, SentRequest]] | None:
    before, after = _routes(old, config), _routes(new, config)
    if not before or {key: len(turns) for key, turns in before.items()} != {key: len(after[key]) for key in after}:
        return None
    pairs = []
    for route, turns in before.items():
        if len(turns) == 1:
            pairs.append((turns[0], after[route][0]))
            continue
        # Parallel calls start in any order, so each goes with the most alike of the next few.
        coming = _outlines(new, after[route], config)
        waiting = dict(islice(coming, _WINDOW))
        for turn, outline in _outlines(old, turns, config):
            _, nearest = min((len(outline ^ theirs), other) for other, theirs in waiting.items())
            pairs.append((turn, nearest))
            del waiting[nearest]
            waiting.update(islice(coming, 1))
    return sorted(pairs)


def _reordered(first: Cassette, turns: list[tuple[SentRequest, SentRequest]], config: Config) -> Iterator[LintFinding]:
    """The calls that the second run made too late: after one that the first had waited with until they were over."""
    spans = timeline(first.calls, config)
    latest: dict[str, float] = {}
    for turn, _ in sorted(turns, key=lambda pair: pair[1]):
        span = spans[turn.step - 1]
        if span.ordered and turn.message < 0:
            if span.finish is not None and span.end < latest.get(span.host, 0):
                rule = Rule("order", "any", "content")
                yield LintFinding(
                    "difference", (span.step,), span.host, "order", "it came later in the other run.", (rule,)
                )
            latest[span.host] = max(span.start, latest.get(span.host, 0))


def _words(value: Any) -> set[str]:
    return words_in([] if value is ABSENT else [str(leaf) for _, leaf in leaves(value) if not isinstance(leaf, Binary)])


class _Pair:
    """One turn in both runs."""

    def __init__(self, old: Transcript, old_turn: SentRequest, new: Transcript, new_turn: SentRequest) -> None:
        self._sides = ((old, old_turn), (new, new_turn))

    def _given(self, side: int, text: str) -> bool:
        transcript, turn = self._sides[side]
        return transcript.was_given(text, turn)

    def follows_the_answers(self, change: Change) -> bool:
        """Whether each run only repeats what it was told, which is no miss: a replay is told the same again."""
        old, new = _words(change.recorded), _words(change.replayed)
        only = (old - new, new - old)

        def told(*sides: tuple[Transcript, SentRequest]) -> bool:
            return all(run.were_given(words, turn) for words, (run, turn) in zip(only, sides, strict=True))

        return told(*self._sides) and not told(*reversed(self._sides))

    def _is_noise(self, one: Variation) -> bool:
        """The input was the same, so a value that differs is noise. A word may be the model's own choice."""
        old, new = one.swap.old, one.swap.new
        if one.kind == kinds.REWRITTEN or (self._given(0, old) and self._given(1, new) and len(old) >= _SHORTEST_ID):
            return False
        if one.is_known or one.kind == kinds.BYTES:
            return True
        if one.field and one.place == "content":
            return one.change.part != "header"  # which counts because it says what is asked for
        return min(len(old), len(new)) >= _SHORTEST_ID and bool(re.search(r"\d", old + new))

    def cures(self, changes: list[Change], body: Any, echoes: Echoes) -> dict[Rule, list[Variation]]:
        transcript, turn = self._sides[0]
        found = finder.variations(changes, body, lambda value: echoes.has(value, turn.step))
        rules = finder.rules_for(filter(self._is_noise, found), transcript.request(turn).path)
        return rules if len(rules) <= _MOST_RULES else {}


def _side_traffic(first: Cassette, second: Cassette, config: Config) -> Iterator[LintFinding]:
    """Reports that differ at all, and other side traffic that one run made more often."""
    sent: defaultdict[Route, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    steps: defaultdict[Route, list[int]] = defaultdict(list)
    working = set()
    for side, cassette in enumerate((first, second)):
        for step, call in enumerate(cassette.calls, 1):
            route, rules = side_traffic.route_of(call.request, config), config.rules(call.request)
            if not route.is_named_as_side or side_traffic.is_work(call.request):
                working.add(route.host)
            elif not (rules.skip or rules.optional):
                sent[route][side].append(form_of(call.request, rules, config.defaults).digest())
                steps[route] += [] if side else [step]
    for route, (old, new) in sent.items():
        if route.is_named_as_report and old != new:
            rule = Rule("skip", "true", "content", route.path if route.host in working else "")
        elif len(old) != len(new):
            rule = Rule("optional" if len(old) > len(new) else "skip", "true", "content", route.path)
        else:
            continue
        yield LintFinding("difference", tuple(steps[route]), route.host, route.path, "it is side traffic.", (rule,))


def compare(first: Cassette, second: Cassette, config: Config) -> list[LintFinding] | None:
    """The findings, at the first run's steps. None if the runs made different calls, or had different labels."""
    if any(second.run.labels.get(name, value) != value for name, value in first.run.labels.items()):
        return None
    findings = list(_side_traffic(first, second, config))
    by_host: defaultdict[str, list[Rule]] = defaultdict(list)
    for finding in findings:
        by_host[finding.host] += finding.rules
    tried = with_rules(config, by_host)
    old, new = Transcript(first, tried), Transcript(second, tried)
    turns = _paired(old, new, tried)
    if turns is None:
        return None
    bindings, echoes = Bindings(), Echoes(first)
    for old_turn, new_turn in turns:
        pair = _Pair(old, old_turn, new, new_turn)
        requests = (old.request(old_turn), bindings.as_recorded(new.request(new_turn)))
        host = config.rules(requests[0]).alias or requests[0].host
        for rounds_left in reversed(range(_ROUNDS + 1)):
            recorded, replayed = (form_of(request, tried.rules(request), config.defaults) for request in requests)
            changes = [one for one in differences.between(recorded, replayed) if not pair.follows_the_answers(one)]
            cures = pair.cures(changes, recorded.body.value, echoes)
            cures = {rule: found for rule, found in cures.items() if rule not in by_host[host]}
            if not (cures and rounds_left):
                break
            for rule, found in cures.items():
                findings.append(fresh.finding(old_turn, host, found[0].change, (rule,), are_lists_whole=True))
            by_host[host] += cures
            tried = with_rules(config, by_host)
        findings += [fresh.finding(old_turn, host, change, ()) for change in changes]
        bindings.learn(host, old_turn.step, recorded.body, replayed.body)
    # Two runs of one day agree on the date, and tomorrow's replay will not.
    return [*findings, *_reordered(first, turns, tried), *fresh.find(first, tried, dates_only=True)]
