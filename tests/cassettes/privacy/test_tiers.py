from itertools import product

from samerun_cassettes import config
from samerun_cassettes.model import Request
from samerun_cassettes.privacy import tiers

HOSTS = {"bank.test": {"tier": "shape", "skip": True}, "vault.test": {"tier": "none"}, "open.test": {"tier": "full"}}


def test_a_run_has_the_strictest_tier_that_it_has_met():
    tier, seen = tiers.RunTier(config.parse({"hosts": HOSTS})), []
    for host in ("other.test", "bank.test", "open.test", "vault.test", "bank.test"):
        tier.asked(Request("GET", f"https://{host}/"))
        seen.append(tier.current)
    assert seen == ["full", "shape", "shape", "none", "none"]


def test_a_run_carries_no_call_that_is_more_private_than_itself():
    refused = [pair for pair in product(("full", "shape", "none"), repeat=2) if not tiers.may_carry(*pair)]
    assert refused == [("full", "shape"), ("full", "none"), ("shape", "none")]
