"""A run as the writer's thread knows it."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from samerun.spool.journal import Journal
from samerun.spool.receipts import Stored
from samerun_addons.fleet.archive import Surroundings
from samerun_cassettes.config import StoreTier
from samerun_cassettes.model import Outcome, Run
from samerun_cassettes.privacy.credentials import Scrubber


@dataclass(eq=False, slots=True)
class SpooledRun:
    run: Run
    token: str
    journal: Journal
    scrubber: Scrubber | None  # while it is in flight
    secrets: tuple[bytes, ...] = ()  # what that knew at the end; they never leave memory
    known_at_first: int | None = None  # how many it knew after the first call
    records: int = 0
    lost: int = 0
    has_ingress: bool = False
    answer_failed: bool = False  # by the ingress's `fail_if`
    tier: StoreTier = "full"
    outcome: Outcome = field(default_factory=Outcome)
    surroundings: Surroundings = field(default_factory=Surroundings)
    revision: str = ""  # the token under which it was last kept
    stored: Future[Stored] | None = None  # what became of the last try to keep it
    lacked: int = 0  # how many turns and shared calls were missing then

    @property
    def is_kept(self) -> bool:
        """Whether it is stored, or on its way."""
        return self.stored is not None and (not self.stored.done() or self.stored.result().is_safe)
