"""Chooses the rules for all that the replays of several cassettes showed: none too wide, and none needless."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from samerun_cassettes.config import Config
from samerun_cassettes.learning.evidence import Judgement
from samerun_cassettes.learning.lenient import Sent
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Cassette, Request
from samerun_cassettes.noise import finder, kinds
from samerun_cassettes.noise.finder import Variation
from samerun_cassettes.noise.rules import CHOICES, Rule, with_rules

HostRule = tuple[str, Rule]


def by_host(rules: Iterable[HostRule]) -> dict[str, list[Rule]]:
    result = defaultdict(list)
    for host, rule in rules:
        result[host].append(rule)
    return result


def rules_for(judgements: Sequence[Judgement]) -> list[HostRule]:
    """A rule that would also hide a real change is left out."""
    noise: defaultdict[tuple[str, str], list[Variation]] = defaultdict(list)
    for judgement in judgements:
        for host, path, one in judgement.noise:
            noise[host, path if one.kind == kinds.BYTES else ""].append(one)
    rules = [rule for judgement in judgements for rule in judgement.rules]
    for (host, path), found in noise.items():
        real = [one for judgement in judgements for at, one, _ in judgement.real if one and at == host]
        hidden = {id(one) for one in real}
        for rule, group in finder.rules_for(found + real, path).items():
            if not any(id(one) in hidden for one in group):
                rules.append((host, rule))
    return list(dict.fromkeys(rules))


def _warnings(config: Config, runs: Sequence[tuple[Cassette, Sequence[Sent]]]) -> list[str] | None:
    """What strict replays of these requests would warn of; None if one would diverge."""
    notes = []
    for cassette, sent in runs:
        matcher = Matcher(cassette, config)
        for what, step in sent:
            if isinstance(matcher.ask(what) if isinstance(what, Request) else matcher.hear(step, what), Divergence):
                return None
        notes += matcher.notes
    return notes


def without_needless(
    rules: Sequence[HostRule],
    config: Config,
    runs: Sequence[tuple[Cassette, Sequence[Sent]]],
    untouched: Iterable[str] = (),
) -> list[HostRule]:
    """Drops each rule that the others make up for, as a binding does for later uses of its value.

    `runs` has what the agent sent in each replay. It shows nothing of the `untouched` hosts, or of a wrong answer.
    """
    kept, hosts = list(rules), set(untouched)
    tried = [
        (host, rule)
        for host, rule in rules
        if not (rule.name in CHOICES or rule.is_echoed or rule.is_precaution or host in hosts)
    ]
    if len(rules) < 2 or not tried or (expected := _warnings(with_rules(config, by_host(kept)), runs)) is None:
        return kept
    for rule in sorted(tried, key=lambda one: one[1].name.startswith("bind")):
        others = [one for one in kept if one != rule]
        if _warnings(with_rules(config, by_host(others)), runs) == expected:
            kept = others
    return kept
