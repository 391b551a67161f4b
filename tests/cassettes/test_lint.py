import json

import pytest
import yaml

from samerun_cassettes import config as configuration
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.lint.review import review
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.noise.remedy import CACHE_NOTE
from samerun_cassettes.syntax import yamltext
from tests.harness.commands import python

MODEL, TOOL = "https://model.test/v1/messages", "https://tool.test/jobs"
NOW = "2026-03-04T05:06:07Z"
IDS = ("0b9c1f3e-52aa-4f0d-9c55-7d1e6a3b8c21", "f47ac10b-58cc-4372-a567-0e02b2c3d479")
OPAQUE = "Zq8" * 12


def call(url, sent=None, answer=None, **request):
    request |= {"method": "POST", "url": url} | ({} if sent is None else {"json": sent})
    return {"request": request, "response": answer if answer and "status" in answer else {"json": answer or {}}}


def prompt(*texts):
    return {"model": "model-2024-08-06", "messages": [{"role": "user", "content": text} for text in texts]}


def stream(*fragments):
    return {"status": 200, "body": "".join(f"data: {json.dumps({'delta': text})}\n\n" for text in fragments)}


def configured(text):
    return configuration.parse(yamltext.load(text.encode()))


@pytest.fixture
def save(tmp_path):
    def save(*calls, **run):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        path.write_text(yaml.dump({"samerun": 1, "time": NOW, "calls": list(calls)} | run))
        return path

    return save


def found(*paths, config=None):
    return [(one.kind, one.steps, one.place) for _, one in review(paths, config or Config()).findings]


def replays(recording, agent, config):
    matcher = Matcher(files.read(recording, config), config)
    return all(isinstance(matcher.ask(one.request), Hit) for one in files.read(agent, config).calls)


def test_a_timestamp_in_a_prompt_is_found_once_with_a_word_on_the_prompt_cache(save):
    path = save(call(MODEL, prompt(f"It is {NOW}.")), call(MODEL, prompt(f"It is {NOW}.", "Go on.")))
    assert list(review([path], Config()).lines()) == [
        f"{path}: step 1 (model.test): $.messages[0].content: a timestamp ({NOW}). {CACHE_NOTE}"
    ]


def test_outside_a_prompt_each_place_gets_its_narrowest_rule_which_then_covers_it(save):
    path = save(
        call(f"{TOOL}?t=1772600767", {"request_id": IDS[0], "sent": 1772600767.25}),
        call(f"{TOOL}/{IDS[0]}"),
    )
    result = review([path], Config())
    assert yaml.safe_load(result.rules) == {
        "hosts": {"tool.test": {"bind": ["$.request_id"], "ignore": ["$.sent"], "ignore_query": ["t"]}}
    }
    assert CACHE_NOTE not in "".join(result.lines())
    assert found(path, config=configured(result.rules)) == []


@pytest.mark.parametrize("text", ["Today is 2026-03-04", "Wed, 4 Mar 2026", "March 4, 2026", "at 05:06:07", IDS[0]])
def test_every_form_of_fresh_value_is_found_and_its_rule_covers_it(save, text):
    path = save(call(MODEL, prompt(f"Note: {text}.")))
    assert len(found(path)) == 1
    assert found(path, config=configured(review([path], Config()).rules)) == []


def test_what_a_replay_supplies_again_is_no_finding(save):
    path = save(
        call(TOOL, None, {"created": NOW, "id": f"doc-{IDS[0]}"}),
        call(MODEL, prompt(f"Made {NOW}: {IDS[0]}"), stream(IDS[1][:9], IDS[1][9:])),
        call(f"{TOOL}/{IDS[1]}", {"claim": "ab12" * 8}),
        labels={"claim": "ab12" * 8},
    )
    assert found(path) == []


def test_an_answer_that_echoes_an_id_does_not_excuse_it(save):
    assert found(save(call(TOOL, {"id": IDS[0]}, {"id": IDS[0]}))) == [("random-id", (1,), "$.id")]


def test_fixed_dates_and_what_never_counts_are_no_findings(save):
    body = prompt("Born 1990-04-02, phone 2025550143.") | {"tools": [{"description": "such as 2020-01-01T00:00:00Z"}]}
    path = save(
        call(f"{MODEL}?api-version=2026-03-01", body, headers={"anthropic-version": "2023-06-01", "x-id": IDS[0]}),
        call(TOOL, {"jsonrpc": "2.0", "id": IDS[0], "method": "ping"}),
        call(TOOL, base64="/wAB"),
        call("https://api.openai.com/v1/traces/ingest", {"at": NOW}),
    )
    assert found(path) == []


def test_the_agents_websocket_messages_are_linted_too(save):
    talk = [{"from": "service", "json": {"id": IDS[0]}}, {"from": "agent", "json": {"id": IDS[0], "mine": IDS[1]}}]
    path = save(call("wss://tool.test/live", None, {"status": 101}) | {"messages": talk})
    assert found(path) == [("random-id", (1,), "$.mine of a message")]


def test_a_credential_is_given_by_its_place_and_never_its_value(save):
    answer = {"status": 200, "headers": {"Set-Cookie": f"s={OPAQUE}2; Path=/"}, "json": {"access_token": OPAQUE + "3"}}
    path = save(call(f"{TOOL}?api_key={OPAQUE}1", {"password": "hunter2"}, answer, headers={"X-Api-Key": OPAQUE}))
    assert [place for _, _, place in found(path)] == [
        'the query field "api_key"',
        'the request\'s header "x-api-key"',
        "$.password in the request's body",
        'the answer\'s header "set-cookie"',
        "$.access_token in the answer's body",
    ]
    text = "".join(review([path], Config()).lines())
    assert "Zq8" not in text and "hunter2" not in text
    files.write(path.with_suffix(".cassette"), files.read(path, Config()), Config())
    assert found(path.with_suffix(".cassette")) == []


def test_placeholders_and_ordinary_values_are_no_credentials(save):
    headers = {"authorization": "Bearer **REDACTED**", "x-api-key": "X-API-KEY-XXX", "cookie": "lang=en; a="}
    body = {"max_tokens": 5, "next_page_token": OPAQUE, "text": "a task-force-with-a-very-long-name-1", "token": "x"}
    assert found(save(call(TOOL, body, headers=headers))) == []


LOOKALIKES = [
    "sk-ant-" + OPAQUE,
    "AKIA" + "ZQ84" * 4,
    "AIza" + OPAQUE[:35],
    "ghp_" + OPAQUE,
    f"eyJ{OPAQUE}.eyJ{OPAQUE}.{OPAQUE}",
    f"postgres://app:{OPAQUE}@db.test/claims",
    f"-----BEGIN PRIVATE KEY-----\n{OPAQUE}\n-----END PRIVATE KEY-----",
]


@pytest.mark.parametrize(
    "one",
    [
        *[call(MODEL, prompt(f"Use this:\n{secret} to log in.")) for secret in LOOKALIKES],
        call(MODEL, None, stream("It is sk-ant-" + OPAQUE[:9], OPAQUE[9:]))
        | {"request": call(MODEL, {"sk-ant-" + OPAQUE: 1})["request"]},
        call(TOOL, {"db": {"admin_secret": OPAQUE}}),
        call(TOOL, {"password": [OPAQUE]}),
        call(TOOL, headers={"x-tenant-token": OPAQUE}),
    ],
)
def test_a_credential_in_an_old_file_is_found_and_converting_it_removes_it(save, one):
    path = save(one)
    lines = list(review([path], Config()).lines())
    assert lines and "zq8" not in "".join(lines).lower()
    assert "A converted copy lacks it" in "".join(lines)
    files.write(path, files.read(path, Config()), Config())
    assert "zq8" not in path.read_text().lower()
    assert found(path) == []


def test_each_key_in_one_field_is_named(save):
    [line] = review([save(call(MODEL, prompt(" ".join(LOOKALIKES[:3]))))], Config()).lines()
    assert "a provider's API key, an AWS access key id, a Google API key" in line


def test_what_may_be_a_credential_is_found_and_the_printed_rule_removes_it(save):
    path = save(call(TOOL, {"upload_token": OPAQUE}))
    [line] = review([path], Config()).lines()
    config = configured(line.partition("To remove it: ")[2])
    files.write(path, files.read(path, config), config)
    assert "zq8" not in path.read_text().lower()
    assert found(path, config=config) == []


def a_run(number, question="Is it covered?"):
    stamp, nonce = f"2026-03-04T05:06:0{number}Z", ["k3x9ab", "p0q7zzw"][number]
    first = f"It is {stamp}, session {nonce}. {question}"
    searches = [call(f"{TOOL}/search", {"q": word, "took": 0.5 + number}) for word in ("hail", "flood")]
    return [
        call(f"{TOOL}?nonce={nonce}", {"request_id": IDS[number]}, {"id": IDS[number]}),
        call(f"{TOOL}/{IDS[number]}"),
        *(searches[::-1] if number else searches),
        call(MODEL, prompt(first)),
    ]


def test_two_recordings_of_one_input_give_rules_that_make_them_match_and_hide_nothing_else(save):
    first, second = save(*a_run(0)), save(*a_run(1))
    result = review([first, second], Config())
    config = configured(result.rules)
    assert yaml.safe_load(result.rules)["hosts"]["tool.test"] == {
        "bind": ["$.request_id"],
        "ignore": ["$.took"],
        "ignore_query": ["nonce"],
        "order": "any",
    }
    assert not replays(first, second, Config())
    assert replays(first, second, config) and replays(second, first, config)
    assert not replays(first, save(*a_run(1, "Is it paid?")), config)
    assert found(first, second, config=config) == []


def test_calls_that_overlapped_may_start_in_any_order(save):
    def run(*words):
        return save(*[call(TOOL, {"q": word}) | {"at": 0.001 * n, "took": 1} for n, word in enumerate(words)])

    assert found(run("hail", "flood"), run("flood", "hail")) == []


def test_a_difference_that_no_narrow_rule_covers_is_reported_as_that(save):
    result = review([save(call(MODEL, prompt("Pay it."))), save(call(MODEL, prompt("Deny it.")))], Config())
    assert (result.rules, [one.kind for _, one in result.findings]) == ("", ["difference"])


def test_what_follows_from_different_answers_needs_no_rule(save):
    def run(said):
        return save(call(MODEL, prompt("Hi"), {"text": said}), call(MODEL, prompt("Hi", said)))

    assert found(run(f"Look at {IDS[0]}"), run(f"See {IDS[1]} first")) == []


def test_a_value_that_both_recordings_share_is_fixed_unless_it_is_the_days_date(save):
    calls = [call(MODEL, prompt(f"Tenant {IDS[0]}", "Today is 2026-03-04"))]
    assert found(save(*calls), save(*calls)) == [("timestamp", (1,), "$.messages[1].content")]


def test_recordings_of_different_inputs_are_linted_alone(save):
    one = call(TOOL, {"id": IDS[0]})
    alone = [("random-id", (1,), "$.id")] * 2
    assert found(save(one), save(one, call(MODEL))) == alone
    assert found(save(one, labels={"claim": "1"}), save(one, labels={"claim": "2"})) == alone


def test_the_command_exits_99_and_prints_rules_under_which_a_real_replay_matches(save, samerun):
    first, second = (save(call(f"{TOOL}?id={one}")) for one in IDS)
    linted = samerun("lint", first, second)
    assert (linted.returncode, linted.stderr.splitlines()[-1]) == (99, "samerun: 1 finding")
    (samerun.folder / "samerun.yaml").write_text(linted.stdout.partition("\n\n")[2])
    assert samerun("lint", first, second).returncode == 0
    agent = python(f"import urllib.request as r; r.urlopen(r.Request('{TOOL}?id={IDS[1]}', method='POST'))")
    assert samerun("replay", first, "--", *agent).returncode == 0
