"""The example's incident, with the real agent and SDK. The manual's sessions run the rest of the story."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "claims"
AGENT = shlex.join([sys.executable, "agent.py", "{claim}"])
FIXED = f"{AGENT} --min-confidence 0.55"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict"),
    [(AGENT, f"{AGENT} --min-confidence 0.1", "still-failing"), (FIXED, FIXED, "not-reproduced")],
    ids=["a patch that does nothing", "a baseline that has the fix"],
)
def test_compare_does_not_take_these_for_a_fix(samerun, baseline, candidate, verdict):
    shutil.copy(EXAMPLE / "agent.py", samerun.folder)
    arms = ["--baseline", baseline, "--candidate", candidate, "--expect=referred", "--repeat=1", "--preload=anthropic"]
    keys = {"ANTHROPIC_BASE_URL": "https://provider.test", "ANTHROPIC_API_KEY": "any"}
    done = samerun("compare", EXAMPLE / "incident.cassette", *arms, "--report=report.json", env=keys)
    assert (done.returncode, samerun.json("report.json")["cassettes"][0]["verdict"]) == (99, verdict)
