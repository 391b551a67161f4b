"""A request that was not the recorded one, and that the user had asked to let through."""

from typing import Literal

from msgspec import Struct

from samerun_cassettes import words
from samerun_cassettes.diff import differences
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.matching.divergence import Divergence


class Departure(Struct, frozen=True):
    how: Literal["live", "stub"]
    step: int
    host: str
    method: str
    url: str
    differences: tuple[Difference, ...]
    body: str = ""  # the start of what a stub was asked, with no credential

    @classmethod
    def of(cls, how: Literal["live", "stub"], found: Divergence, body: bytes = b"") -> "Departure":
        asked = words.clip(body[:8000].decode(errors="replace"), 2000)
        return cls(how, found.step, found.host, found.method, found.url, found.differences, asked)

    def asked(self) -> str:
        """What is new in it. It holds no recorded value."""
        new = [f"{one.path} = {words.clip(differences.spell(one.replayed), 80)}" for one in self.differences[:3]]
        return f"{self.method} {self.host} with {', '.join(new)}" if new else f"a new {self.method} to {self.host}"
