"""Lints files, and words the result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from samerun_cassettes.config import Config
from samerun_cassettes.lint import exposed, fresh, pairs
from samerun_cassettes.lint.finding import LintFinding, merged
from samerun_cassettes.model import Cassette
from samerun_cassettes.noise.rules import Rule, spell_rules
from samerun_cassettes.privacy.credentials import exportable
from samerun_cassettes.store import sources
from samerun_cassettes.words import counted, first_few

_MOST_STEPS = 5


class LintReport(Struct, frozen=True):
    findings: list[tuple[Path, LintFinding]]
    notes: list[str]

    @property
    def rules(self) -> str:
        """The rules for every finding that has one, as samerun.yaml spells them; empty if there are none."""
        by_host: defaultdict[str, list[Rule]] = defaultdict(list)
        for _, finding in self.findings:
            if finding.rules:
                by_host[finding.host] += finding.rules
        return exposed.hidden(spell_rules(dict(by_host))) if by_host else ""

    @property
    def to_convert(self) -> list[Path]:
        """The files that hold a credential which samerun removes."""
        return list(dict.fromkeys(path for path, one in self.findings if exposed.CONVERTING_REMOVES in one.problem))

    def lines(self) -> Iterator[str]:
        for path, finding in self.findings:
            place = finding.host
            if finding.steps:
                noun = "steps" if len(finding.steps) > 1 else "step"
                place = f"{noun} {first_few(finding.steps, _MOST_STEPS)} ({finding.host})"
            yield f"{path}: " + exposed.hidden(f"{place}: {finding.place}: {finding.problem}")

    @property
    def verdict(self) -> str:
        return counted(len(self.findings), "finding") if self.findings else "no findings"


def _fresh(cassette: Cassette, config: Config) -> list[LintFinding]:
    # A shape's dates and ids are stand-ins, and its requests are compared by structure.
    return list(fresh.find(cassette, config.for_run(cassette.run))) if cassette.run.tier == "full" else []


def review(paths: Sequence[Path], config: Config, identity: Path | None = None) -> LintReport:
    """Exactly two files that made the same calls are taken for two recordings of one input."""
    findings: list[tuple[Path, LintFinding]] = []
    notes: list[str] = []
    two: list[Cassette] = []
    for path in paths:
        saved = sources.read(str(path), config, identity, as_saved=True)
        clean = exportable(saved, config)
        notes += [f"{path}: {caveat}" for caveat in clean.caveats]
        found = list(exposed.find(saved, clean))
        if len(paths) == 2:
            two.append(clean)
        else:
            found += _fresh(clean, config)
        findings += [(path, finding) for finding in merged(found)]
    if two:
        are_comparable = all(one.run.tier == "full" for one in two) and paths[0].resolve() != paths[1].resolve()
        compared = pairs.compare(two[0], two[1], config.for_run(two[0].run)) if are_comparable else None
        if compared is None:
            notes.append("these are not two full recordings with the same calls and labels, so each was linted alone")
            for path, cassette in zip(paths, two, strict=True):
                findings += [(path, finding) for finding in merged(_fresh(cassette, config))]
        else:
            notes.append("these made the same calls, so they were compared as two recordings of one input")
            findings += [(paths[0], finding) for finding in merged(compared)]
    return LintReport(findings, notes)
