import json

import pytest

from samerun_cassettes import config
from samerun_cassettes.config import Config
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Cassette, Request, Response, Run
from samerun_cassettes.shape import shaped


def post(body, path="/items"):
    return Request("POST", f"https://tool.test{path}", (), json.dumps(body).encode())


def matcher_of(*calls, **settings):
    return Matcher(shaped(Cassette(Run(), calls), config.parse(settings)), config.parse(settings))


def ask(recorded, replayed, **settings):
    return matcher_of(Call(recorded, Response(200)), **settings).ask(replayed)


def conversation(name="find", answered=("a", "b"), role="user"):
    uses = [{"type": "tool_use", "id": one, "name": name, "input": {}} for one in ("a", "b")]
    results = [{"type": "tool_result", "tool_use_id": one, "content": "done"} for one in answered]
    messages = [{"role": "assistant", "content": uses}, {"role": role, "content": results}]
    return post({"model": "m", "messages": messages}, "/v1/messages")


@pytest.mark.parametrize(
    ("recorded", "replayed"),
    [
        (post({"a": "short", "b": 2, "c": True}), post({"c": False, "b": -0.5, "a": "much longer"})),
        (post({"a": '{"b": 1}'}), post({"a": '{ "b":22 }'})),
        (post({"D-1": 1, "D-2": "a"}), post({"x y": "b", "7": 2})),
        (post({}, "/items/1?page=2"), post({}, "/items/other?page=last")),
    ],
    ids=["values", "json in a string", "keys that are ids", "the url"],
)
def test_content_does_not_count(recorded, replayed):
    assert ask(recorded, replayed) == Hit(1)


@pytest.mark.parametrize(
    ("recorded", "replayed", "path"),
    [
        (post({"a": 1}), post({"a": "1"}), "$.a"),
        (post({"a": 1}), post({"a": None}), "$.a"),
        (post({"a": 1}), post({"a": 1, "b": 1}), "$.b"),
        (post({"a": [1]}), post({"a": [1, 1]}), "$.a[0]"),
        (post({"a": '{"b": 1}'}), post({"a": "{}"}), "$.a.b"),
        (post({"D-1": 1}), post({"D-1": 1, "D-2": 1}), '$["<other keys>"][0]'),
        (post({}), post({}, "/orders"), "path"),
        (post({}), post({}, "/items/1"), "path"),
        (post({}), post({}, "/items?page=2"), "query.page"),
        (conversation(), conversation(role="assistant"), "$.messages[1].role"),
        (conversation(), conversation(name="drop"), "$.messages[0].content[0].name"),
        (conversation(), conversation(answered=("a", "a")), "$.messages[1].content[1].tool_use_id"),
    ],
)
def test_structure_counts(recorded, replayed, path):
    assert ask(recorded, replayed).differences[0].path == path


def test_a_kept_value_counts():
    divergence = ask(post({"status": "open"}), post({"status": "shut"}), shape={"keep": ["$.status"]})
    assert divergence.summary == '$.status was "open", is now "shut"'


def test_an_ignored_field_does_not_count_even_if_its_name_is_not_plain():
    hosts = {"tool.test": {"ignore": ["$['trace-id']"]}}
    assert ask(post({"a": 1, "trace-id": "x"}), post({"a": 1}), hosts=hosts) == Hit(1)


def test_an_answer_carries_the_bound_value_and_the_rpc_id_of_the_replay():
    def call(number, nonce):
        return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": "find", "nonce": nonce}}

    answer = {"jsonrpc": "2.0", "id": 52, "result": {"nonce": "recorded-nonce"}}
    recorded = Call(post(call(52, "recorded-nonce")), Response(200, body=json.dumps(answer).encode()))
    matcher = matcher_of(recorded, hosts={"tool.test": {"bind": ["$.params.nonce"]}})
    assert matcher.ask(post(call(3, "replayed-nonce"))) == Hit(1)
    assert json.loads(matcher.answer(1).response.body) == answer | {"id": 3, "result": {"nonce": "replayed-nonce"}}


@pytest.mark.parametrize(("second_starts", "first_played"), [(0.1, 2), (5.0, 1)], ids=["overlapping", "in turn"])
def test_only_overlapping_calls_of_one_structure_are_told_apart_by_their_stand_ins(second_starts, first_played):
    calls = [
        Call(post({"document": document}), Response(200), at=at, took=1.0)
        for document, at in (("DOC-1", 0.0), ("DOC-2", second_starts))
    ]
    shape = shaped(Cassette(Run(), calls), Config())
    assert Matcher(shape, Config()).ask(shape.calls[1].request) == Hit(first_played)
