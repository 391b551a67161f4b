import json
from pathlib import Path

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.conversation.overview import overview_of
from samerun_cassettes.conversation.parts import Usage
from samerun_cassettes.conversation.steps import steps_of
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Message, Request, Response
from samerun_cassettes.protocols import stdio

ROOT = Path(__file__).parents[3]


def post(url, request, answer, status=200):
    return Call(
        Request("POST", url, body=json.dumps(request).encode()), Response(status, body=json.dumps(answer).encode())
    )


def ask(turns, answer, system="Be brief."):
    """Turns alternate, from the user's."""
    messages = [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]
    content = [{"type": "text", "text": answer}] if isinstance(answer, str) else answer
    request = {"model": "m", "system": system, "messages": messages}
    return post("https://model.test/v1/messages", request, {"content": content, "stop_reason": "end_turn"})


def read(*calls):
    return steps_of(calls, Config())


def news(*calls):
    return [[line.part.content for line in step.asked] for step in read(*calls)]


def test_a_call_shows_only_its_new_turns():
    assert news(ask(["a"], "A"), ask(["a", "A", "b"], "B")) == [["Be brief.", "a"], ["b"]]


def test_interleaved_conversations_each_go_on_from_their_own_last_call():
    calls = [ask(["a"], "A"), ask(["x"], "X"), ask(["a", "A", "yes"], "B"), ask(["x", "X", "yes"], "Y")]
    assert news(*calls)[1:] == [["x"], ["yes"], ["yes"]]
    assert [(step.follows, step.remark) for step in read(*calls)[2:]] == [(1, ""), (2, "")]


def test_a_rewritten_system_prompt_does_not_make_the_history_new():
    assert news(ask(["a"], "A", "At 10:00."), ask(["a", "A", "b"], "B", "At 10:01."))[1] == ["At 10:01.", "b"]


def test_a_small_edit_of_a_long_system_prompt_is_shown_in_its_context():
    first, second = (f"{'Some rules. ' * 50}It is {time}.{' More rules.' * 50}" for time in ("10:00", "10:01"))
    step = read(ask(["a"], "A", first), ask(["a", "A", "b"], "B", second))[1]
    assert step.remark == "the system prompt has changed since step 1"
    assert "It is 10:01." in step.asked[0].part.text
    assert step.asked[0].part.text == (
        "…(575 characters)… Some rules. Some rules. It is 10:01. More rules. More rules. More rules. …(563 characters)…"
    )


def test_a_trimmed_history_is_remarked_on_and_a_repeated_turn_is_still_new():
    calls = [ask(["go", "A", "go"], "B"), ask(["go", "B", "go"], "C")]
    assert news(*calls)[1] == ["go"]
    assert "of step 1, and leaves out 2" in read(*calls)[1].remark


def test_a_retry_says_so_and_one_that_drops_the_answer_says_that():
    assert read(ask(["a"], "A"), ask(["a"], "A"))[1].remark == "the same turns as step 1"
    again = ask([[{"type": "text", "text": "a"}, {"type": "text", "text": "Try again."}]], "B")
    assert read(ask(["a"], "A"), again)[1].remark == "keeps 2 parts of step 1, and leaves out 1"


def test_a_question_asked_afresh_is_shown_again():
    assert news(ask(["a"], "A"), ask(["a", "A", "b"], "B"), ask(["a"], "A"))[2] == ["a"]


def use(id, city):
    return {"type": "tool_use", "id": id, "name": "weather", "input": {"city": city}}


def result(id, text, **more):
    return {"type": "tool_result", "tool_use_id": id, "content": text} | more


def test_results_stand_beside_their_calls_whatever_their_order_and_name_the_step_that_gave_them():
    uses = [use("1", "Oslo"), use("2", "Rome")]
    results = [result("2", "no such city", is_error=True), result("1", '{"b":2.0,"a":1}')]
    tool = post("https://tool.test/", {}, {"a": 1, "b": 2})
    first, _, last = read(ask(["a"], uses), tool, ask(["a", uses, results], "Cold."))
    assert [(line.result.id, line.result.failed, line.source) for line in first.answered] == [
        ("1", False, 2),
        ("2", True, None),
    ]
    assert last.asked == ()


@pytest.mark.parametrize(
    ("urls", "sources"),
    [
        (["?city=Rome", "?city=Oslo"], [3, 2]),
        (["?city=Oslo", "?city=Rome"], [2, 3]),
        (["?id=1", "?id=2"], [None, None]),
        (["?city=Rome"], [None, 2]),
    ],
)
def test_parallel_calls_with_equal_answers_name_the_right_step_or_none(urls, sources):
    uses, answer = [use("1", "Oslo"), use("2", "Rome")], {"weather": "light rain all day"}
    results = [result(id, json.dumps(answer)) for id in "12"]
    tools = [post(f"https://tool.test/{url}", {}, answer) for url in urls]
    first, *_ = read(ask(["a"], uses), *tools, ask(["a", uses, results], "Wet."))
    assert [line.source for line in first.answered] == sources


def test_the_responses_api_over_a_websocket_is_a_conversation_with_tokens():
    def round(asked, item, tokens):
        done = {"status": "completed", "output": [item], "usage": {"input_tokens": tokens, "output_tokens": 5}}
        yield "agent", {"type": "response.create", "model": "m", **asked}
        yield "service", {"type": "response.created", "response": {"status": "in_progress", "output": []}}
        yield "service", {"type": "response.output_item.done", "output_index": 0, "item": item}
        yield "service", {"type": "response.completed", "response": done}

    called = {"type": "function_call", "call_id": "1", "name": "weather", "arguments": '{"city":"Oslo"}'}
    told = {"previous_response_id": "r1", "input": [{"type": "function_call_output", "call_id": "1", "output": "3"}]}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Cold."}]}
    events = [*round({"input": "How is Oslo?"}, called, 10), *round(told, said, 30)]
    messages = tuple(Message(sender, "text", json.dumps(event).encode()) for sender, event in events)
    [step] = read(Call(Request("GET", "wss://model.test/v1/responses"), Response(101), messages=messages))
    assert (step.kind, step.model, step.usage, step.messages, step.failed) == ("model", "m", Usage(40, 10), (), False)
    assert [(line.part.content, line.result and line.result.text) for line in step.asked + step.answered] == [
        ("How is Oslo?", None),
        ('{"city":"Oslo"}', "3"),
        ("Cold.", None),
    ]


SSE, GRPC = (("content-type", "text/event-stream"),), (("content-type", "application/grpc"),)
GET, SOCKET = Request("GET", "https://tool.test/"), Request("GET", "wss://tool.test/")


@pytest.mark.parametrize(
    ("call", "failure"),
    [
        (Call(GET, None, "open"), "no answer"),
        (Call(GET, None, "dropped"), "dropped"),
        (Call(GET, Response(503)), "503"),
        (Call(GET, Response(200), "dropped"), "200, cut short"),
        (Call(GET, Response(200), "open"), "200, left open"),
        (Call(GET, Response(200, SSE), "open"), ""),
        (Call(SOCKET, Response(101), messages=(Message("service", "close", b"1011 broken"),)), "closed with 1011"),
        (Call(SOCKET, Response(101), messages=(Message("agent", "close", b"1000 "),)), ""),
        (
            Call(Request("POST", GET.url, GRPC), Response(200, GRPC, trailers=(("grpc-status", "14"),))),
            "gRPC status 14",
        ),
        (Call(stdio.run_request("git"), Response(200, SSE, stdio.framed(b'{"exit":128}'))), "exit 128"),
        (Call(stdio.run_request("git"), stdio.EMPTY_ANSWER), ""),
    ],
)
def test_a_call_fails_in_the_way_of_its_protocol(call, failure):
    assert read(call)[0].failure == failure


def test_a_result_finds_a_call_that_was_sent_back_under_another_id():
    first, last = read(ask(["a"], [use("1", "Oslo")]), ask(["a", [use("own", "Oslo")], [result("own", "3")]], "Cold."))
    assert (first.answered[0].result.text, last.asked) == ("3", ())


def test_results_without_ids_answer_calls_of_their_name_in_order():
    turn = {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"n": n}}} for n in (1, 2)]}
    results = {"parts": [{"functionResponse": {"name": "f", "response": {"was": n}}} for n in (1, 2)]}
    url, question = "https://model.test/v1/models/m:generateContent", {"parts": [{"text": "a"}]}
    first, _ = read(
        post(url, {"contents": [question]}, {"candidates": [{"content": turn}]}),
        post(url, {"contents": [question, turn, results]}, {}),
    )
    assert [line.result.text for line in first.answered] == ['{"was":1}', '{"was":2}']


def test_a_result_with_no_call_is_not_lost():
    assert news(ask([[result("9", "stray")]], "A")) == [["Be brief.", "stray"]]


def test_a_prompt_that_leaves_its_history_with_the_provider_has_left_nothing_out():
    url, request = "https://model.test/v1/responses", {"model": "m", "instructions": "Be brief."}
    answer = {"output": [{"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}]}
    output = [{"type": "function_call_output", "call_id": "1", "output": "3"}]
    first, last = read(post(url, request | {"input": "a"}, answer), post(url, request | {"input": output}, {}))
    assert (first.answered[0].result.text, last.remark) == ("3", "")


def test_an_mcp_call_is_a_tool_call_and_its_error_fails_the_step():
    request = {"jsonrpc": "2.0", "id": 4, "method": "tools/call", "params": {"name": "find", "arguments": {"q": 1}}}
    answer = {"jsonrpc": "2.0", "id": 4, "result": {"content": [{"type": "text", "text": "gone"}], "isError": True}}
    [step] = read(post("https://mcp.test/", request, answer))
    [line] = step.answered
    assert (step.kind, step.failed, line.part.name, line.part.content) == ("mcp", True, "find", '{"q":1}')
    assert line.result.text == "gone"


def test_the_overview_tells_the_example_incident():
    cassette = files.read(ROOT / "examples/claims/cassettes/CLM-10009.yaml", Config())
    overview = overview_of(cassette, steps_of(cassette.calls, Config()))
    assert (overview.ending, overview.question.part.text) == ("exited 1", "Triage claim CLM-10009.")
    assert [used.name for used in overview.tools] == ["fetch_claim", "ocr_document", "estimate_repair", "decide_claim"]
    assert overview.last.part.arguments["payout"] < 0


@pytest.mark.parametrize(
    "name",
    [
        "anthropic-sse-gzip-tools.yaml",
        "anthropic-sse-tools-8-calls.yaml",
        "bedrock-agent-loop-stream.yaml.gz",
        "bedrock-eventstream-tools.yaml",
        "gemini-sse-tools-sequential.yaml",
        "openai-chat-sse-tools.yaml",
        "openai-responses-sse-local-mcp.yaml",
    ],
)
def test_a_real_stream_is_put_together_as_its_sdk_did(corpus, name):
    [path] = [path for path in corpus if path.name == name]
    # The SDK sent each turn back. Had it read the stream in another way, that turn would be new here.
    steps = [step for step in read(*files.read(path, Config()).calls) if step.kind == "model"]
    assert {line.part.role for step in steps for line in step.asked} <= {"system", "user"}
    uses = [line for step in steps for line in step.answered if line.part.kind == "call"]
    assert uses
    assert all(line.result for line in uses)
