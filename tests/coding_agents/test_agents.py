"""Claude Code, Codex and Gemini CLI, recorded and replayed. trials.py makes these checks many times, and more."""

import pytest

from tests.coding_agents import checks
from tests.coding_agents.desk import INSTALLED, MODELS
from tests.harness.seals import needs_seal

pytestmark = [
    pytest.mark.agents,
    needs_seal,
    pytest.mark.skipif(not (INSTALLED / "bin/node").exists(), reason="run scripts/setup-coding-agents"),
]


@pytest.fixture(scope="module", params=MODELS)
def desk(request, tmp_path_factory):
    return checks.recorded(tmp_path_factory.mktemp(request.param), request.param, "plain")


@pytest.mark.parametrize("place", ["the edited checkout", "another day"])
def test_it_replays_with_no_configuration_and_changes_nothing(desk, place):
    checks.replays(desk, place)


@pytest.mark.parametrize("change", ["word", "model"])
def test_a_change_diverges(desk, change):
    checks.diverges(desk, change)


@pytest.mark.parametrize(("agent", "scenario"), [("claude", "long_output"), ("codex", "slow_command")])
def test_the_model_can_use_a_name_that_the_agent_made_up(tmp_path, agent, scenario):
    checks.replays(checks.recorded(tmp_path, agent, scenario), "a fresh clone and home")


def test_parallel_subagents_replay_or_are_put_down_to_timing(tmp_path):
    checks.subagents_match(checks.recorded(tmp_path, "claude", "subagents"))


def test_one_learn_does_for_the_built_in_rules_and_hides_no_change(tmp_path):
    desk = checks.recorded(tmp_path, "codex", "slow_command")
    config = checks.learns(desk)
    assert "bind_text" in config.read_text()
    for change in ("word", "tool result", "tool list"):
        checks.diverges(desk, change, "--config", config)
