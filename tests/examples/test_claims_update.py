"""A prompt edit, and the one command that renews the claims. SAMERUN_TEST_CLAIMS=40 runs them all."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from examples.claims import agent
from examples.claims.standins import provider
from examples.claims.standins.gateway import Gateway

CASSETTES = sorted(Path(agent.__file__).with_name("cassettes").iterdir())[: int(os.getenv("SAMERUN_TEST_CLAIMS", "3"))]


@pytest.mark.slow
def test_a_prompt_edit_is_renewed_with_only_the_model_live(samerun, tmp_path, monkeypatch):
    def stricter(messages):
        plan = usual(messages)
        is_decision = not isinstance(plan, str) and plan[0][0] == "decide_claim"
        if is_decision and "CLM-10002" in messages[0]["content"]:
            return [("decide_claim", {"payout": 0, "reason": "doubtful"})]
        return plan

    usual = provider._next_turn
    monkeypatch.setattr(provider, "_next_turn", stricter)
    (tmp_path / "suite").mkdir()
    paths = [Path(shutil.copy(path, tmp_path / "suite")) for path in CASSETTES]
    update = ["test", "suite", "--update", "--live=provider.test", "--preload=anthropic", "--report=report.json"]
    update += ["--", sys.executable, agent.__file__, "{claim}"]
    with Gateway(tmp_path / "standins") as gateway:
        env = gateway.environment | {"CLAIMS_PROMPT": "Doubt every claim."}
        done = samerun(*update, env=env)
        assert done.returncode == 0, done.stderr
        assert {entry["verdict"] for entry in samerun.json("report.json")["cassettes"]} == {"updated"}
        assert "CLM-10002.yaml: it gave another answer" in done.stderr
        assert done.stderr.count(": it ") == 1
        sent, written = gateway.log.read_text(), [path.stat().st_mtime_ns for path in paths]
        assert {line.split("/")[2] for line in sent.splitlines()} == {"provider.test"}
        assert "- request: {method: GET, url: 'https://claims.test/claims/CLM-10001'}\n" in paths[0].read_text()

        assert samerun(*update, env=env).returncode == 0
        assert {entry["verdict"] for entry in samerun.json("report.json")["cassettes"]} == {"passed"}
        assert (gateway.log.read_text(), [path.stat().st_mtime_ns for path in paths]) == (sent, written)
