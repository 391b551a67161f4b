"""A run as the writer's thread knows it."""

from dataclasses import dataclass, field

from samerun.spool.journal import Journal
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
    tier: StoreTier = "full"
    outcome: Outcome = field(default_factory=Outcome)
    surroundings: Surroundings = field(default_factory=Surroundings)
    revision: str = ""  # the token under which it was last kept
    lacked: int = 0  # how many turns and shared calls were missing then
