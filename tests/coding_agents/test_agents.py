"""Claude Code, Codex and Gemini CLI, recorded and replayed with no configuration."""

import json

import pytest

from tests.coding_agents.desk import INSTALLED, MODELS, Desk, contents
from tests.harness.seals import needs_seal

pytestmark = [
    pytest.mark.agents,
    needs_seal,
    pytest.mark.skipif(not (INSTALLED / "bin/node").exists(), reason="run scripts/setup-coding-agents"),
]


@pytest.fixture(scope="module", params=MODELS)
def desk(request, tmp_path_factory):
    # Claude Code sends more to the host that it takes for Anthropic's. The scripted provider answers for any name.
    place = {"url": "https://api.anthropic.com"} if request.param == "claude" else {}
    desk = Desk(tmp_path_factory.mktemp(request.param), request.param, **place)
    (desk.home / ".gitconfig").write_text("[user]\nname = Test\n")
    done = desk.record("plain")
    assert done.returncode == 0, done.stderr
    assert "check failed" in done.tool_results[1] and "check passed" in done.tool_results[3]
    assert not (desk.checkout / "notes.txt").exists()
    return desk


def assert_matched(done):
    assert done.returncode == 0 and "samerun: matched" in done.stderr, done.stderr
    assert "All done." in done.stdout


def test_it_replays_in_the_edited_checkout_and_changes_nothing(desk):
    before = contents(desk.checkout, desk.home)
    done = desk.replay()
    assert_matched(done)
    assert "match_headers" not in done.stderr  # no header is warned of
    assert contents(desk.checkout, desk.home) == before


def test_it_replays_on_another_day_in_a_fresh_clone_with_a_fresh_home(desk):
    clone, home, cassette = desk.clone("elsewhere"), desk.new_home("colleague"), desk.recorded_earlier(days=40)
    before = contents(clone, home, desk.checkout, desk.home)
    assert_matched(desk.replay(cassette=cassette, folder=clone, home=home, env={"TZ": "Asia/Tokyo"}))
    assert contents(clone, home, desk.checkout, desk.home) == before


def test_another_task_diverges(desk):
    done = desk.replay(command=desk.command(task="Fix the passing check"))
    assert done.returncode == 99
    assert "[-failing-]{+passing+}" in done.stderr
    assert desk.agent != "gemini" or "kept retrying" in done.stderr


def test_another_model_diverges(desk):
    done = desk.replay(command=desk.command(model=MODELS[desk.agent][1]))
    assert done.returncode == 99
    assert "Replay diverged" in done.stderr


@pytest.mark.parametrize(
    ("agent", "scenario", "last_result"), [("claude", "long_output", "20000"), ("codex", "slow_command", "finished")]
)
def test_the_model_can_use_a_name_that_the_agent_made_up(tmp_path, agent, scenario, last_result):
    desk = Desk(tmp_path, agent)
    results = desk.record(scenario).tool_results
    assert len(results) == 2 and last_result in results[1]
    assert_matched(desk.replay(home=desk.new_home("colleague")))


def test_parallel_subagents_replay_or_are_put_down_to_timing(tmp_path):
    desk = Desk(tmp_path, "claude")
    assert len(desk.record("subagents").tool_results) == 3
    done = desk.replay("--report", tmp_path / "report.json")
    found = json.loads((tmp_path / "report.json").read_text()).get("divergence")
    assert done.returncode == 0 or (found["cause"] == "timing" and "--pace" in found["remedy"]), done.stderr
