"""Two recordings of one input: the rules under which the agent of one would replay against the other.

Every rule is tried before it is offered, and what it does not cover is reported as it is.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice, starmap, zip_longest
from operator import ne
from typing import Any

from msgspec.structs import replace

from samerun_cassettes import config as configuration
from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.canonical.hidden import Binary
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.defaults import providers
from samerun_cassettes.diff import causes, differences
from samerun_cassettes.diff.causes import Rule
from samerun_cassettes.diff.differences import ABSENT, Change
from samerun_cassettes.lint import fresh
from samerun_cassettes.lint.finding import LintFinding
from samerun_cassettes.lint.transcript import WORD, SentRequest, Transcript, leaves, words_in
from samerun_cassettes.matching.bindings import Bindings
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Cassette
from samerun_cassettes.syntax import yamltext

_ID_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)[^/]{8,}")
_LABEL = re.compile(r"(?<![\w>\ufdd0])[A-Za-z_]{2,20}[^\w<>\ufdd0]{1,4}$")
_SHORTEST_ID = 6
_MOST_LABELS = 50  # each is a rule and a pass over the text, and a text with more simply differs
_WINDOW = 50
_ROUNDS = 3  # one text may need a rule for its timestamps, and then one for what is left


def _routes(transcript: Transcript, config: Config) -> dict[tuple[Any, ...], list[SentRequest]]:
    routes = defaultdict(list)
    for turn in transcript.turns:
        request = transcript.request(turn)
        rules = config.rules(request)
        if not rules.optional:
            route = (rules.alias or request.host, request.method, _ID_SEGMENT.sub("*", request.path), turn.message < 0)
            routes[route].append(turn)
    return routes


@lru_cache(maxsize=4096)  # a conversation repeats its history in every request
def _steady(text: str) -> int:
    return hash(causes.volatile_values(text)[1])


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


def _with_rules(config: Config, by_host: dict[str, set[Rule]]) -> Config:
    """The configuration as it would be with the printed rules pasted in."""
    pasted = configuration.parse(yamltext.load(causes.spell_rules(dict(by_host)).encode()))
    hosts = {host: config.hosts.get(host, Rules()).then(rules) for host, rules in pasted.hosts.items()}
    return replace(config, hosts=config.hosts | hosts)


def _words(value: Any) -> set[str]:
    return words_in([] if value is ABSENT else [str(leaf) for _, leaf in leaves(value) if not isinstance(leaf, Binary)])


def _is_id(one: str, other: str) -> bool:
    return min(len(one), len(other)) >= _SHORTEST_ID and bool(re.search(r"\d", one + other))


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

    def cures(self, change: Change) -> list[Rule]:
        if rules := causes.volatile_rules(change):
            return rules
        transcript, turn = self._sides[0]
        if turn.message < 0 and (rules := causes.binary_rules(change, transcript.request(turn).path)):
            return rules
        old, new = change.recorded, change.replayed
        if not (isinstance(old, str | int | Decimal) and isinstance(new, str | int | Decimal)):
            return []
        if change.part == "query":
            return [Rule("ignore_query", str(change.location[0]), "content")]
        if change.part == "header":
            return []  # it counts because it says what is asked for
        steers = ("model", *providers.PROMPT_FIELDS, *providers.TOOL_FIELDS)
        if change.part == "body" and change.location and change.location[0] not in steers and not change.inner:
            if WORD.fullmatch(str(old)) and isinstance(old, str) and isinstance(new, str) and _is_id(old, new):
                return [Rule("bind", change.path, "random-id")]
            if " " not in f"{old}{new}":
                return [Rule("ignore", change.path, "content")]
        if not (isinstance(old, str) and isinstance(new, str)) or change.location[:1] == ("model",):
            return []
        return self._volatile_masks(old, new) or self._word_masks(old, new)

    def _volatile_masks(self, old: str, new: str) -> list[Rule]:
        sides = [causes.volatile_values(text)[0] for text in (old, new)]
        masks = []
        for pattern, cause in causes.VOLATILE.items():
            made = [
                (value for value in values.get(pattern, ()) if not self._given(side, value))
                for side, values in enumerate(sides)
            ]
            if any(starmap(ne, zip_longest(*made))):
                masks.append(Rule("mask", pattern, cause))
        return masks

    def _word_masks(self, old: str, new: str) -> list[Rule]:
        """An id of no known form is told by the word before it, so that the mask hides nothing else."""
        labels: dict[str, None] = {}
        for was, now in zip_longest(old.split("\n"), new.split("\n")):
            if was == now:
                continue
            if was is None or now is None or WORD.sub("", was) != WORD.sub("", now):
                return []
            for one, other in zip(WORD.finditer(was), WORD.finditer(now), strict=False):
                if one[0] != other[0] and _is_id(one[0], other[0]) and not self._given(0, one[0]):
                    label = _LABEL.search(was, max(one.start() - 25, 0), one.start())
                    if label and label[0].isprintable():
                        labels[label[0]] = None
                    if len(labels) > _MOST_LABELS:
                        return []
        literals = [re.escape(label).replace("\\ ", " ") for label in labels]
        return [Rule("mask", rf"\b{one}\w[\w.:+-]{{{_SHORTEST_ID - 2},}}\w", "random-id") for one in literals]


def compare(first: Cassette, second: Cassette, config: Config) -> list[LintFinding] | None:
    """The findings, at the first run's steps. None if the runs made different calls, or had different labels."""
    if any(second.run.labels.get(name, value) != value for name, value in first.run.labels.items()):
        return None
    old, new = Transcript(first, config), Transcript(second, config)
    turns = _paired(old, new, config)
    if turns is None:
        return None
    findings: list[LintFinding] = []
    by_host: dict[str, set[Rule]] = {}
    bindings, tried = Bindings(), config
    for old_turn, new_turn in turns:
        pair = _Pair(old, old_turn, new, new_turn)
        requests = (old.request(old_turn), bindings.as_recorded(new.request(new_turn)))
        host = config.rules(requests[0]).alias or requests[0].host
        for rounds_left in reversed(range(_ROUNDS + 1)):
            recorded, replayed = (form_of(request, tried.rules(request), config.defaults) for request in requests)
            changes = [one for one in differences.between(recorded, replayed) if not pair.follows_the_answers(one)]
            have = by_host.get(host, set())
            cures = [(one, tuple(rule for rule in pair.cures(one) if rule not in have)) for one in changes]
            cures = [(change, rules) for change, rules in cures if rules]
            if not (cures and rounds_left):
                break
            findings += [fresh.finding(old_turn, host, change, rules) for change, rules in cures]
            by_host[host] = have.union(*[rules for _, rules in cures])
            tried = _with_rules(config, by_host)
        findings += [fresh.finding(old_turn, host, change, ()) for change in changes]
        bindings.learn(host, old_turn.step, recorded.body, replayed.body)
    # Two runs of one day agree on the date, and tomorrow's replay will not.
    return [*findings, *_reordered(first, turns, config), *fresh.find(first, tried, dates_only=True)]
