"""What a command has to say about one run."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.model import Cassette


class Section(Struct, frozen=True):
    name: str
    verdict: str = ""
    ok: bool | None = None
    notes: Sequence[str] = ()
    cassette: Cassette | None = None
    divergence: Divergence | None = None
    played: Collection[int] | None = None  # the steps that a replay played; None where there was no replay
    differences: Sequence[tuple[int, str, Difference]] = ()  # the step, its host, and how the live answer differs
    changes: Sequence[Difference] = ()  # what an update changed
