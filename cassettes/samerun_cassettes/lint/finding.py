"""One thing that lint has to say about a cassette."""

from typing import Literal

from msgspec import Struct

from samerun_cassettes.noise.rules import Rule


class LintFinding(Struct, frozen=True):
    """`steps` is empty for the run's own labels and ingress. No field holds a credential or a random id."""

    kind: Literal["timestamp", "random-id", "difference", "credential"]
    steps: tuple[int, ...]
    host: str
    place: str
    problem: str
    rules: tuple[Rule, ...] = ()


def merged(findings: list[LintFinding]) -> list[LintFinding]:
    """Findings that differ only in their steps, as one."""
    steps: dict[tuple[str, ...], dict[int, None]] = {}
    rules: dict[tuple[str, ...], dict[Rule, None]] = {}
    first: dict[tuple[str, ...], LintFinding] = {}
    for finding in findings:
        key = (finding.kind, finding.host, finding.place, "" if finding.rules else finding.problem)
        first.setdefault(key, finding)
        steps.setdefault(key, {}).update(dict.fromkeys(finding.steps))
        rules.setdefault(key, {}).update(dict.fromkeys(finding.rules))
    return [
        LintFinding(one.kind, tuple(sorted(steps[key])), one.host, one.place, one.problem, tuple(rules[key]))
        for key, one in first.items()
    ]
