"""Which recorded call a request is, and what a miss says."""

import json

import pytest
import yaml

from samerun_cassettes.matching.matcher import Hit, Skip
from samerun_cassettes.model import Call, Message, Piece, Response
from tests.harness.calls import call, matcher, request

MODEL = "https://model.test/v1/messages"
TOKENIZER = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
IDS = ("0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7")


def prompt(content, **fields):
    return request(MODEL, {"model": "m", "messages": [{"role": "user", "content": content}]} | fields)


def test_identical_requests_get_their_answers_in_turn_and_then_are_extra():
    replay = matcher(*["https://tool.test/job"] * 3)
    *hits, fourth = [replay.ask(request("https://tool.test/job")) for _ in range(4)]
    assert hits == [Hit(1), Hit(2), Hit(3)]
    assert (fourth.kind, fourth.step, fourth.index) == ("extra", 4, 4)
    assert "has 3 calls to this host, and GET /job is call 4" in fourth.message


def test_a_change_gives_its_step_index_path_and_both_values():
    replay = matcher("https://claims.test/", request("https://ocr.test/", {"page": 2}))
    replay.ask(request("https://claims.test/"))
    found = replay.ask(request("https://ocr.test/", {"page": 3}))
    assert found.message == "Replay diverged at step 2 (ocr.test #1): $.page was 2, is now 3"
    assert (found.recorded_hash, found.cause) == (replay.keys[1].hash, "content")


def test_among_overlapping_calls_a_miss_is_compared_with_the_nearest():
    replay = matcher(*[call(request(body={"doc": n, "n": n, "page": 1}), at=0, took=1) for n in range(5)])
    assert replay.ask(request(body={"doc": 3, "n": 3, "page": 2})).step == 4


def test_a_call_that_is_never_made_is_unused():
    replay = matcher("https://tool.test/a", "https://tool.test/b")
    replay.ask(request("https://tool.test/a"))
    assert (replay.unused().kind, replay.unused().step) == ("unused", 2)
    replay.ask(request("https://tool.test/b"))
    assert replay.unused() is None


@pytest.mark.parametrize(
    ("recorded", "replayed", "cause"),
    [
        (prompt("a"), prompt("b"), "prompt"),
        (prompt("a"), prompt("b", model="n"), "model"),
        (request("https://g.test/v1/models/a:go"), request("https://g.test/v1/models/b:go"), "model"),
        (prompt("a", tools=[1]), prompt("a", tools=[1, 2]), "tools"),
        (*(prompt([{"type": "tool_result", "content": text}]) for text in "ab"), "tool-result"),
        (*(request(MODEL, {"messages": [{"role": "tool", "content": text}]}) for text in "ab"), "tool-result"),
        (prompt("a on 2026-01-01"), prompt("b on 2026-01-02"), "prompt"),
        (prompt("a", temperature=0), prompt("a", temperature=1), "content"),
    ],
)
def test_a_miss_names_its_cause_and_offers_no_rule_for_a_real_change(recorded, replayed, cause):
    found = matcher(recorded).ask(replayed)
    assert (found.cause, "hosts:" in found.remedy) == (cause, False)


@pytest.mark.parametrize(
    ("make", "values", "cause"),
    [
        (lambda at: prompt(f"It is {at}. Go."), ("2026-01-02T03:04:05.678Z", "2026-02-03T04:05:06Z"), "timestamp"),
        (lambda at: prompt(f"Now: {at}"), ("2026-01-02 03:04:05", "2026-01-02 03:04:06"), "timestamp"),
        (lambda at: prompt(f"Today is {at}"), ("Friday, January 2, 2026", "Monday, March 2, 2026"), "timestamp"),
        (lambda at: prompt(json.dumps({"at": at})), (1767322000.25, 1767322999.5), "timestamp"),
        (lambda at: request(body={"sent at": at}), (1767322000, 1767322999), "timestamp"),
        (lambda at: request(f"https://tool.test/?t={at}"), (1767322000123, 1767322999123), "timestamp"),
        (lambda id: request(body={"request_id": id}), IDS, "random-id"),
        (lambda id: request(f"https://tool.test/jobs/{id}"), IDS, "random-id"),
        (lambda id: prompt(f"trace {id.replace('-', '')}"), IDS, "random-id"),
    ],
)
def test_the_rule_that_a_miss_prints_makes_it_match_when_pasted(make, values, cause):
    recorded, replayed = map(make, values)
    found = matcher(recorded).ask(replayed)
    assert (found.cause, "prompt cache" in found.remedy) == (cause, recorded.url == MODEL)
    rules = yaml.safe_load(found.remedy[found.remedy.index("hosts:") :])["hosts"]
    assert matcher(recorded, rules=rules).ask(replayed) == Hit(1)


def test_a_long_string_is_shown_as_its_changed_words_in_context():
    old, new = (
        prompt("filler " * 1_000_000 + f"refer a {word} claim" + " more" * 1000) for word in ("large", "larger")
    )
    (difference,) = matcher(old).ask(new).differences
    assert difference.replayed.startswith("…(6,999,971 characters)… filler")
    assert difference.recorded == (
        f"…(6,999,971 characters)…{' filler' * 4} refer a large claim{' more' * 6} …(4,969 characters)…"
    )


def test_json_inside_a_string_is_compared_as_json():
    found = matcher(prompt('{"area": 205}')).ask(prompt('{"area": 2050}'))
    assert found.summary == "$.messages[0].content.area was 205, is now 2050"


def test_one_inserted_item_is_one_difference():
    assert len(matcher(request(body=[1, 2, 3, 4])).ask(request(body=[1, 9, 2, 3, 4])).differences) == 1


def test_trace_uploads_may_be_in_either_run_unless_a_rule_says_otherwise():
    upload = request("https://api.openai.com/v1/traces/ingest", {"id": 1})
    assert isinstance(matcher().ask(upload), Skip)
    assert matcher(upload).unused() is None
    assert matcher(upload, rules={"*": {"skip": False}}).ask(upload) == Hit(1)


def test_a_rule_for_a_providers_prompts_does_not_bring_its_trace_uploads_back():
    upload = request("https://api.openai.com/v1/traces/ingest", {"id": 1})
    assert isinstance(matcher(rules={"api.openai.com": {"mask": ["x"]}}).ask(upload), Skip)


def test_a_cached_download_need_not_be_asked_for_and_a_new_one_names_its_library():
    assert (matcher(TOKENIZER).unused(), matcher(TOKENIZER).recorded) == (None, 0)
    assert matcher(TOKENIZER).ask(request(TOKENIZER)) == Hit(1)
    assert "TIKTOKEN_CACHE_DIR" in matcher().ask(request(TOKENIZER)).remedy


@pytest.mark.parametrize("expiry", [{"expires_in": 3600}, {"expires_at": "2020-01-01T00:00:00Z"}])
def test_a_miss_on_a_token_refresh_names_the_expiry(expiry):
    login = request("https://login.test/token", "grant_type=client_credentials")
    replay = matcher(call(login, {"access_token": "samerun-redacted", **expiry}))
    replay.ask(login)
    assert f"expired token: an earlier answer from login.test has `{next(iter(expiry))}`" in replay.ask(login).remedy


def rpc(id, **fields):
    return {"jsonrpc": "2.0", "id": id, **fields}


def test_a_batch_is_answered_with_the_ids_that_the_replay_sent():
    replay = matcher(
        call(request(body=[rpc(1, method="a"), rpc(2, method="b")]), [rpc(2, result="B"), rpc(1, result=1)])
    )
    replay.ask(request(body=[rpc(2, method="a"), rpc("z9", method="b")]))
    assert json.loads(replay.answer(1).response.body) == [rpc("z9", result="B"), rpc(2, result=1)]


def test_an_id_is_changed_across_the_pieces_of_a_stream_and_the_servers_own_is_not():
    body = (
        b'data: {"jsonrpc":"2.0","id":"k3-1","method":"ask"}\n\ndata: {"jsonrpc":"2.0","id":"k3-1","result":1.50}\n\n'
    )
    stream = Response(200, body=body, pieces=(Piece(0, 82), Piece(1, len(body) - 82)))
    replay = matcher(Call(request(body=rpc("k3-1", method="a")), stream))
    replay.ask(request(body=rpc("longer-id", method="a")))
    answer = replay.answer(1).response
    assert answer.body == body.replace(b'"k3-1","result"', b'"longer-id","result"')
    assert sum(piece.size for piece in answer.pieces) == len(answer.body)


def test_a_short_bound_value_is_changed_only_in_its_own_field():
    replay = matcher(call(request(body={"n": 7}), '{"n": 7, "m": 7, "x": {"n": 77}}'), rules={"*": {"bind": ["$.n"]}})
    replay.ask(request(body={"n": 8}))
    assert json.loads(replay.answer(1).response.body) == {"n": 8, "m": 7, "x": {"n": 77}}


def test_a_bound_id_that_the_recording_used_twice_cannot_become_two_ids():
    first, second = (request(f"https://tool.test/{path}", {"id": IDS[0]}) for path in "ab")
    rules = {"*": {"bind": ["$.id"]}}
    for later, is_match in ((IDS[1], True), (IDS[1][::-1], False)):
        replay = matcher(first, second, rules=rules)
        replay.ask(request(first.url, {"id": IDS[1]}))
        assert (replay.ask(request(second.url, {"id": later})) == Hit(2)) == is_match


def test_the_agents_messages_are_matched_like_requests():
    said = [
        Message("agent", "text", b'{"n": 1}'),
        Message("service", "text", b"ok"),
        Message("agent", "text", b'{"n": 2}'),
    ]
    replay = matcher(Call(request(), Response(101), messages=tuple(said)))
    replay.ask(request())
    assert replay.hear(1, Message("agent", "text", b'{"n":1.0}')) == 1
    assert replay.unused().kind == "unused"
    assert replay.hear(1, Message("agent", "text", b'{"n":3}')).summary.endswith("message 2, $.n was 2, is now 3")
    assert (replay.hear(1, said[2]), replay.unused(), replay.hear(1, said[2]).kind) == (2, None, "changed")


def test_the_events_of_an_mcp_subscription_name_the_id_that_the_replay_sent():
    def listen(number):
        return request("https://mcp.test/", {"jsonrpc": "2.0", "id": number, "method": "subscriptions/listen"})

    def stream(number):
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": number}}
        messages = [{"method": "notifications/tools/list_changed", "params": meta}, {"id": number, "result": meta}]
        return "".join(f"data: {json.dumps({'jsonrpc': '2.0'} | one, separators=(',', ':'))}\n\n" for one in messages)

    replay = matcher(call(listen(3), stream(3)))
    assert replay.ask(listen(4)) == Hit(1)
    assert replay.answer(1).response.body.decode() == stream(4)


def test_the_request_that_diverged_is_kept_whole_with_no_credential():
    found = matcher(request(body=b"a")).ask(request(body=b"\xff\x00", authorization="Bearer k-123456789", x_own="1"))
    assert (found.sent.body, found.sent.encoding, ("x-own", "1") in found.sent.headers) == ("/wA=", "base64", True)
    assert "k-123456789" not in repr(found)


def test_differences_that_are_not_listed_are_counted():
    found = matcher(request(body=[0] * 30)).ask(request(body=[1] * 30))
    assert (len(found.differences), found.more_differences) == (20, 10)
