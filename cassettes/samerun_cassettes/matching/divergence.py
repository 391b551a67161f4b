"""A divergence: where a replay left its recording, as the 599 and every report tell it."""

from typing import Literal

from msgspec import Struct

from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.diff.differences import Difference

Kind = Literal["changed", "out-of-order", "extra", "unknown-host", "unused", "blocked", "stand-in"]


class Divergence(Struct, frozen=True, kw_only=True):
    kind: Kind
    step: int
    host: str
    index: int
    method: str
    url: str
    hash: str | None
    recorded_hash: str | None
    differences: tuple[Difference, ...] = ()
    cause: Cause = "content"
    remedy: str
    summary: str

    @property
    def headline(self) -> str:
        return f"Replay diverged at step {self.step}"

    @property
    def message(self) -> str:
        return f"{self.headline} ({self.host} #{self.index}): {self.summary}"
