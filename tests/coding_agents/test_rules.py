"""The built-in rules and notices, on small requests of the agents' forms. No agent runs here."""

import json

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.conversation.effects import acting_tools
from samerun_cassettes.matching.matcher import Hit, Matcher, Skip
from samerun_cassettes.model import Call, Cassette, Message, Request, Response, Run
from samerun_cassettes.shape.runs import shaped
from tests.harness.commands import fetch

CLAUDE, CODEX, GEMINI = "claude-cli/2.1.358 (external, cli)", "codex_exec/0.177.3 (Debian)", "GeminiCLI/0.72.0/m"
FLAGS = "https://api.anthropic.com/api/eval/sdk-abc"


def request(agent, url, body):
    return Request("POST", url, (("User-Agent", agent),), json.dumps(body).encode())


def cassette(*requests, defaults=2):
    calls = [one if isinstance(one, Call) else Call(one, Response(200)) for one in requests]
    return Cassette(run=Run("abc", defaults=defaults), calls=tuple(calls))


def claude(value, said="Fix it"):
    text = f"{said}\n - Shell: sh{value}\n - OS Version: Linux {value}\nToday's date is 2026-01-0{value}.\n"
    return {"model": "m", "metadata": {"user_id": str(value)}, "messages": [{"role": "user", "content": text}]}


def codex(value, said="Fix it"):
    output = f"Chunk ID: abcde{value}\nWall time: 0.{value} seconds\nProcess exited with code 0\nOutput:\n{said}"
    return {"prompt_cache_key": str(value), "input": [{"id": f"fco_{value}", "output": output}]}


def gemini(value, said="Fix it"):
    answer = {"id": f"run_{value}_0", "response": {"output": f"{said}\nProcess Group PGID: {value}\n"}}
    return {"contents": [{"parts": [{"functionResponse": answer}]}]}


@pytest.mark.parametrize(
    ("agent", "url", "body"),
    [
        (CLAUDE, "https://gateway.test/anthropic/v1/messages", claude),
        (CODEX, "http://127.0.0.1:4000/v1/responses", codex),
        (GEMINI, "https://gateway.test/v1beta/models/m:streamGenerateContent", gemini),
    ],
)
def test_the_rules_hold_for_that_agent_alone_and_can_be_switched_off(agent, url, body):
    def matches(sender=agent, said="Fix it", defaults=2, **config):
        matcher = Matcher(cassette(request(sender, url, body(1)), defaults=defaults), Config(**config))
        return matcher.ask(request(sender, url, body(2, said))) == Hit(1)

    assert matches()
    assert not matches(said="Break it")
    assert not matches(sender="Anthropic/Python 1.0")
    assert not matches(defaults=1)
    assert not matches(coding_agents=False)


def test_gemini_may_list_its_skills_in_any_order_but_not_other_skills():
    def listing(*names, installed="/usr/lib"):
        skill = "  <skill>\n    <name>{0}</name>\n    <description>Does {0}</description>\n"
        skill += "    <location>{1}/builtin/{0}/SKILL.md</location>\n  </skill>\n"
        tool = {
            "name": "activate_skill",
            "description": f"Use one (Available: {', '.join(map(repr, names))}). Returns the skill's instructions",
            "parametersJsonSchema": {"properties": {"name": {"enum": names}}},
        }
        prompt = {"parts": [{"text": "".join(skill.format(name, installed) for name in names)}]}
        body = {"systemInstruction": prompt, "tools": [{"functionDeclarations": [tool]}]}
        return request(GEMINI, "https://gateway.test/v1beta/models/m:streamGenerateContent", body)

    recorded = cassette(listing("one", "two"))
    assert Matcher(recorded, Config()).ask(listing("two", "one", installed="/opt")) == Hit(1)
    assert Matcher(recorded, Config()).ask(listing("two", "three")).kind == "changed"


def test_a_shape_still_knows_the_agent():
    asked = request(CLAUDE, "https://gateway.test/v1/messages", claude(1))
    assert Matcher(shaped(cassette(asked), Config()), Config()).ask(asked) == Hit(1)


def test_feature_flags_are_served_if_recorded_and_either_run_may_be_alone_in_asking():
    recorded, replayed = (request(CLAUDE, FLAGS, {"attributes": {"id": one}}) for one in "ab")
    assert Matcher(cassette(recorded), Config()).ask(replayed) == Hit(1)
    assert Matcher(cassette(recorded), Config()).unused() is None
    assert isinstance(Matcher(cassette(), Config()).ask(replayed), Skip)
    assert Matcher(cassette(), Config()).ask(request("curl/8", FLAGS, {})).kind == "unknown-host"


@pytest.mark.parametrize(
    ("overlap", "model", "results", "is_timing"),
    [
        (True, "m", ["a done", "b done"], True),
        (True, "m", ["b done"], True),
        (True, "m", ["a failed"], False),
        (True, "other", ["b done"], False),
        (False, "m", ["b done"], False),
    ],
)
def test_results_in_another_batch_are_put_down_to_timing(overlap, model, results, is_timing):
    def ask(*texts, model="m"):
        body = {"model": model, "messages": [{"role": "user", "content": text} for text in texts]}
        return request("any", "https://model.test/v1/messages", body)

    asked = [ask("a"), ask("b"), ask("a done"), ask("a done", "fine", "b done")]
    starts = [0, 0.5 if overlap else 2, 4, 6]
    calls = [Call(one, Response(200), at=at, took=1) for one, at in zip(asked, starts, strict=True)]
    matcher = Matcher(cassette(*calls), Config())
    assert [matcher.ask(one) for one in asked[:2]] == [Hit(1), Hit(2)]
    found = matcher.ask(ask(*results, model=model))
    assert (found.cause == "timing", "--pace" in found.remedy) == (is_timing, is_timing)


def calling(name, *arguments):
    return {"content": [{"type": "tool_use", "id": "t", "name": name, "input": dict.fromkeys(arguments, "x")}]}


@pytest.mark.parametrize(
    ("tool", "acts"),
    [
        ("Bash command", True),
        ("exec_command cmd", True),
        ("runInTerminal text", True),
        ("execute command", True),
        ("Edit file_path old_string", True),
        ("replace file_path", True),
        ("apply_patch input", True),
        ("str_replace_editor command path", True),
        ("writeFile name", True),
        ("Read file_path", False),
        ("create_ticket title", False),
        ("run_query sql", False),
        ("send_command device", False),
    ],
)
def test_a_tool_that_acts_is_known_by_its_words(tool, acts):
    answer = Response(200, (), json.dumps(calling(*tool.split())).encode())
    assert acting_tools(Call(Request("POST", "https://model.test/"), answer)) == tool.split()[:acts]


def test_a_tool_call_is_seen_on_a_websocket():
    item = {"type": "function_call", "name": "exec_command", "arguments": '{"cmd": "ls"}'}
    event = json.dumps({"type": "response.output_item.done", "item": item}).encode()
    call = Call(
        Request("GET", "wss://model.test/"),
        Response(101),
        messages=(Message(sender="service", kind="text", at=0, data=event),),
    )
    assert acting_tools(call) == ["exec_command"]


def test_record_says_that_a_replay_will_run_the_commands_unless_it_has_a_workspace(samerun, services):
    services.routes["/v1/messages"] = lambda handler: handler.reply(calling("Bash", "command"))
    agent = ("-o", "run.cassette", "--", *fetch("http://model.test/v1/messages {}"))
    said = samerun("record", *agent).stderr
    assert "(with Bash)" in said and "for real" in said and "--workspace" in said
    assert "for real" not in samerun("record", "--workspace", ".", *agent).stderr
