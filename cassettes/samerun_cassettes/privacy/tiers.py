"""Decides a run's privacy tier, and what each tier allows. Nothing here reads a clock or does I/O.

From the laxest to the strictest, the tiers are `full` (the run is stored as it is, with a shape twin), `shape` (only
its structure is) and `none` (nothing is).

The rule: whatever may quote an answer is as private as that answer, since an agent puts what it reads in its prompts.
- A run has the strictest of the store's tier and the tiers of the hosts that it has asked, even if a call was skipped
  or lost. Its tier never gets laxer.
- A session's later turns repeat the earlier ones, and the pieces of a run that paused are one run, so they inherit it.
- An overlap call, whose run is not known, has the strictest tier of the runs that may have made it.
- A call that a process caches, such as a token, quotes no run, and has only its host's tier.
- A run carries no call that is more private than itself.

A recording to a file has no store, so only a host of tier `none` bears on it.
"""

from samerun_cassettes.config import Config, Rules, StoreTier
from samerun_cassettes.model import Request, Tier

_LAXEST_FIRST: tuple[StoreTier, ...] = ("full", "shape", "none")
_FILES: dict[StoreTier, tuple[Tier, ...]] = {"full": ("shape", "full"), "shape": ("shape",), "none": ()}


def strictest(*tiers: StoreTier) -> StoreTier:
    return max(tiers, key=_LAXEST_FIRST.index, default="full")


def of_host(rules: Rules) -> StoreTier:
    return rules.tier or "full"


def is_restricted(tier: StoreTier) -> bool:
    """Whether it makes any difference to a run to take on this tier."""
    return tier != "full"


def may_store(tier: StoreTier) -> bool:
    return tier != "none"


def may_carry(run: StoreTier, call: StoreTier) -> bool:
    """Whether a run's cassette may hold a call that the run did not make itself."""
    return strictest(run, call) == run


def may_share_overlap(*tiers: StoreTier) -> bool:
    """Overlap calls go as they are into packs that many runs refer to, so every tier concerned has to be `full`."""
    return not is_restricted(strictest(*tiers))


def may_wait_on_disk(config: Config) -> bool:
    """Whether every payload could be stored as it is, whatever the run goes on to call."""
    worst = strictest(config.store.tier, *map(of_host, config.hosts.values()))
    return not is_restricted(worst) and not config.store.recipients


def files_for(tier: StoreTier) -> tuple[Tier, ...]:
    """The cassettes that a kept run becomes, in the order in which they are written."""
    return _FILES[tier]


class RunTier:
    """The tier of one run that is bound for a store. It is to be told of each request."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tier = config.store.tier

    @property
    def current(self) -> StoreTier:
        return self._tier

    def asked(self, request: Request) -> None:
        self.restrict(of_host(self._config.rules(request)))

    def restrict(self, tier: StoreTier) -> None:
        self._tier = strictest(self._tier, tier)
