import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.matching.allowances import is_allowed
from samerun_cassettes.privacy.credentials import Scrubber
from tests.harness.calls import request

KEY = "made-up-key-0123456789"


@pytest.mark.parametrize(
    ("replayed", "allowed"),
    [
        (f"use {KEY}-{KEY} now", True),
        (f"use samerun-redacted-{KEY} now", True),
        (f"use two words-{KEY} now", False),
        (f"use {KEY}-short now", False),
        (f"use {KEY}-{KEY} later", False),
    ],
)
def test_only_a_credential_may_stand_where_each_one_was_removed(replayed, allowed):
    change = Change("body", ("note",), "use samerun-redacted-samerun-redacted now", replayed)
    assert is_allowed(change, request(), Scrubber(Config())) is allowed
