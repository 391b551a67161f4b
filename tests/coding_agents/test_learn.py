"""A real coding agent, of which samerun is told to know nothing."""

import pytest

from tests.coding_agents.desk import INSTALLED, Desk
from tests.harness.seals import needs_seal

pytestmark = [
    pytest.mark.agents,
    needs_seal,
    pytest.mark.skipif(not (INSTALLED / "bin/node").exists(), reason="run scripts/setup-coding-agents"),
]


def test_one_learn_makes_codex_replay_a_slow_command_and_another_task_still_diverges(tmp_path):
    desk, config = Desk(tmp_path, "codex"), tmp_path / "samerun.yaml"
    assert desk.record("slow_command").returncode == 0
    config.write_text("coding_agents: false\n")
    learned = desk.samerun("learn", desk.cassette, "--config", config, "-o", config, "--", *desk.command())
    assert learned.returncode == 0, learned.stderr
    assert "bind_text" in config.read_text() and len(config.read_text().splitlines()) <= 21
    assert desk.replay("--config", config, command=desk.command("Fix the other check")).returncode == 99
