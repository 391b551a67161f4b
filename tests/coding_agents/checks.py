"""What has to hold of a real coding agent. The tests make a few of these checks once, and trials.py makes them all."""

import json
import secrets

from tests.coding_agents.desk import MODELS, Desk, contents

PLACES = ("the edited checkout", "a fresh clone and home", "another day")
CHANGES = ("word", "model", "tool result", "tool list")
MOST_LINES = 20

_OTHER_TASK = "Fix the passing check"
_NO_RULES = "coding_agents: false\n"
# What the tools have to have said, in the recording of each scenario.
_RESULTS = {
    "plain": ("a - b", "check failed", "", "check passed"),
    "long_output": ("saved to", "20000"),
    "slow_command": ("session ID", "finished"),
    "noisy_results": ("out.txt", "server started", "Ran 1 test in"),
    "subagents": ("", "", ""),
    "slow_subagents": ("", "", ""),
}


def recorded(folder, agent, scenario):
    desk = Desk(folder, agent)
    done = desk.record(scenario)
    assert done.returncode == 0, done.stderr
    for expected, result in zip(_RESULTS[scenario], done.tool_results, strict=True):
        assert expected in result, result
    assert (desk.checkout / "notes.txt").exists() == (scenario != "plain")
    return desk


def replays(desk, place, *options):
    """It matches, warns of no header, and changes no checkout and no home."""
    where = {}
    if place != "the edited checkout":
        name = secrets.token_hex(4)
        where = {"folder": desk.clone(f"clone-{name}"), "home": desk.new_home(f"home-{name}")}
    folders = (desk.checkout, desk.home, *where.values())
    if place == "another day":
        where |= {"cassette": desk.recorded_earlier(days=40), "env": {"TZ": "Asia/Tokyo"}}
    before = contents(*folders)
    done = desk.replay(*options, **where)
    assert contents(*folders) == before, "the replay changed a file"
    assert done.returncode == 0 and "samerun: matched" in done.stderr, done.stderr
    assert "All done." in done.stdout, done.stdout
    assert "match_headers" not in done.stderr, done.stderr


def diverges(desk, change, *options):
    """It diverges, and for that change."""
    if change == "word":
        how, sign = {"command": desk.command(task=_OTHER_TASK)}, "passing"
    elif change == "model":
        how, sign = {"command": desk.command(model=MODELS[desk.agent][1])}, MODELS[desk.agent][1]
    elif change == "tool result":
        how, sign = {"env": {"COUNT": "7"}}, '"cause": "tool-result"'
    else:
        how, sign = desk.with_a_tool_less(), "$.tools["
    done = desk.replay(*options, **how)
    assert done.returncode == 99 and sign in json.dumps(done.divergence), done.stderr


def learns(desk):
    """With the built-in rules off, one `learn` gives a few rules. Returns their file."""
    config = desk.folder / "learned.yaml"
    config.write_text(_NO_RULES)
    done = desk.learn(config)
    assert done.returncode == 0, done.stderr + config.read_text()
    assert 0 < lines_of_rules(config) <= MOST_LINES, config.read_text()
    return config


def lines_of_rules(config):
    return len(config.read_text().removeprefix(_NO_RULES).splitlines())


def learns_nothing_of_an_edited_prompt(desk):
    """`learn` names the edit, and its rules for the noise do not hide it."""
    config = desk.folder / "edited.yaml"
    config.write_text(_NO_RULES)
    done = desk.learn(config, desk.command(task=_OTHER_TASK))
    assert done.returncode == 99 and "passing" in done.stderr, done.stderr
    diverges(desk, "word", "--config", config)


def subagents_match(desk, *options):
    """Whether they did. If not, the report has to put it down to timing, and offer `--pace`."""
    done = desk.replay(*options)
    if done.returncode != 0:
        found = done.divergence
        assert found and found["cause"] == "timing" and "--pace" in found["remedy"], done.stderr
    return done.returncode == 0
