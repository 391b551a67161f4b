"""The report that `test`, `compare` and `drift` share: an entry for each cassette, and like failures grouped."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.divergence import Divergence


class FindingKey(NamedTuple):
    """What like failures have in common. It holds no recorded value."""

    kind: str
    host: str = ""
    cause: str = ""


class CassetteReport(Struct, frozen=True):
    """`note` holds no recorded value either, so it may go to a CI log. `values` may not, unless asked."""

    path: str
    verdict: str
    ok: bool
    note: str = ""
    values: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    divergence: Divergence | None = None
    where: FindingKey | None = None  # if not that of the divergence
    drift: tuple[tuple[int, str, Difference], ...] = ()
    changes: tuple[Difference, ...] = ()  # what an update changed
    is_notable: bool = False  # it is named, however many are like it
    played: frozenset[int] | None = None
    seconds: float = 0.0
    fields: dict[str, Any] = {}  # more for the JSON report

    def record(self) -> dict[str, Any]:
        common = {"path": self.path, "verdict": self.verdict, "ok": self.ok, "note": self.note}
        return common | {"warnings": self.warnings, "divergence": self.divergence} | self.fields


class Finding(Struct, frozen=True):
    count: int
    kind: str
    host: str
    cause: str
    path: str  # the place in a body at which most of them differ
    cassettes: list[str]


def position_of(divergence: Divergence) -> str:
    """Where a divergence is, without its values."""
    path = f" at {divergence.differences[0].path}" if divergence.kind == "changed" else ""
    return f"step {divergence.step} ({divergence.host} #{divergence.index}): {divergence.kind}{path}"


def _where(entry: CassetteReport) -> FindingKey:
    found = entry.divergence
    return entry.where or (FindingKey(found.kind, found.host, found.cause) if found else FindingKey(entry.verdict))


def _path(entry: CassetteReport) -> str:
    if entry.changes:
        return entry.changes[0].path
    if entry.drift:
        return entry.drift[0][2].path
    return entry.divergence.differences[0].path if entry.divergence and entry.divergence.kind == "changed" else ""


def findings_of(entries: Sequence[CassetteReport]) -> list[Finding]:
    groups: defaultdict[FindingKey, list[CassetteReport]] = defaultdict(list)
    for entry in entries:
        if not entry.ok or entry.where:
            groups[_where(entry)].append(entry)
    return [
        Finding(len(group), *where, Counter(map(_path, group)).most_common(1)[0][0], [entry.path for entry in group])
        for where, group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
