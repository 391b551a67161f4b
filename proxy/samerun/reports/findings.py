"""Like failures of many cassettes, grouped: one edit is one finding."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from samerun.reports.report import CassetteReport, FindingKey
from samerun_cassettes.matching.divergence import Divergence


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
    if drifted := [probe for probe in entry.probes or () if probe.differences]:
        return drifted[0].differences[0].path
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
