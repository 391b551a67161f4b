"""The example agent on the shapes of its cassettes: as it is, and with one bug at a time seeded into a copy."""

import json
import os
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import pytest

from examples.claims import agent, generate
from examples.claims.standins.gateway import Gateway
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Request
from samerun_cassettes.shape import shaped

INVOLVED, CAPPED = "CLM-10005", "CLM-10006"
RESULTS = 'messages.append({"role": "user", "content": results})'
RETRY = 'messages.append({"role": "user", "content": RETRY})'


class Player(Gateway):
    """Answers from a matcher. The agent runs in this process, which spares importing its SDK for each run."""

    def answer(self, method, url, body):
        headers = (("anthropic-version", agent.API_VERSION),) if "provider" in url else ()
        outcome = self.divergence or self.matcher.ask(Request(method, url, headers, body))
        if isinstance(outcome, Hit):
            response = self.matcher.answer(outcome.step).response
            return response.status, json.loads(response.body)
        self.divergence = outcome
        return 400, {"error": "diverged"}


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    with Player(tmp_path_factory.mktemp("player")) as player:
        yield player


def copy_of_agent(old="", new=""):
    source = Path(agent.__file__).read_text()
    assert not old or source.count(old) == 1
    module = ModuleType("copy")
    exec(source.replace(old, new), module.__dict__)
    return module


def replay(player, module, claim, *, real_input=False):
    """Whether the agent ended as it did in the recording, or what it raised; and the divergence."""
    shape = shaped(files.read(generate.FOLDER / f"{claim}.yaml", Config()), Config())
    assert shape.run.labels["claim"] != claim
    player.matcher, player.divergence = Matcher(shape, Config()), None
    with mock.patch.dict(os.environ, player.environment):
        triage = module.Agent()
    try:
        with triage.client:
            passed, _ = module.run(triage, claim if real_input else shape.run.labels["claim"])
    except ValueError as error:
        return error, player.divergence
    return passed == (shape.exit_code == 0), player.divergence or player.matcher.unused()


@pytest.mark.parametrize("real_input", [False, True], ids=["the shaped label", "the real claim"])
def test_an_unseeded_copy_ends_as_recorded_on_every_kind_of_claim(player, real_input):
    module = copy_of_agent()
    for claim in {kind: claim for claim, kind in reversed(generate.GENERATED.items())}.values():
        assert replay(player, module, claim, real_input=real_input) == (True, None), claim


def test_a_tool_result_sent_as_a_separate_message_is_caught(player):
    module = copy_of_agent(RESULTS, 'messages += [{"role": "user", "content": [one]} for one in results]')
    _, divergence = replay(player, module, INVOLVED)
    assert (divergence.kind, divergence.step) == ("changed", 6)


def test_a_retry_without_the_assistant_turn_is_caught(player):
    _, divergence = replay(player, copy_of_agent(RETRY, f"messages.pop(); {RETRY}"), INVOLVED)
    assert (divergence.kind, divergence.step) == ("changed", 12)


@pytest.mark.parametrize(("turns", "kind"), [("MAX_TURNS - 1", "unused"), ("MAX_TURNS + 1", "extra")])
def test_a_step_cap_off_by_one_is_caught(player, turns, kind):
    _, divergence = replay(player, copy_of_agent("range(MAX_TURNS)", f"range({turns})"), CAPPED)
    assert divergence.kind == kind


def test_a_parser_that_fails_on_a_decimal_is_caught(player):
    error, _ = replay(player, copy_of_agent("Decimal(str(", "int(str("), INVOLVED)
    assert "invalid literal for int()" in str(error)


def test_the_commands_shape_a_run_and_replay_it(samerun, tmp_path):
    shape = tmp_path / "shape.cassette"
    assert samerun("shape", generate.FOLDER / f"{INVOLVED}.yaml", shape).returncode == 0
    environment = {"ANTHROPIC_BASE_URL": "https://provider.test", "ANTHROPIC_API_KEY": "fake"}
    with mock.patch.dict(os.environ, environment):
        result = samerun("replay", shape, "--", sys.executable, agent.__file__, "{claim}")
    assert result.returncode == 0, result.stderr
    assert "pay 0.90" in result.stdout
    assert "the tier is shape" in result.stderr


def test_a_shape_never_replaces_its_original(samerun, tmp_path):
    original = tmp_path / "run.yaml"
    original.write_bytes(text := (generate.FOLDER / f"{INVOLVED}.yaml").read_bytes())
    result = samerun("shape", original, original)
    assert (result.returncode, original.read_bytes()) == (2, text)
    assert "same file" in result.stderr
