"""One answer, as each provider sends it whole and streamed."""

import base64
import json
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samerun_cassettes.config import Config
from samerun_cassettes.conversation import Answer, ToolCall, answer_of
from samerun_cassettes.conversation.overview import overview_of
from samerun_cassettes.conversation.parts import Usage
from samerun_cassettes.conversation.steps import steps_of
from samerun_cassettes.model import Call, Cassette, Request, Response, Run

ARGUMENTS = {"city": "Oslo"}
HALVES = ('{"city": ', '"Oslo"}')
TURNS = {"model": "m", "messages": [{"role": "user", "content": "Weather?"}]}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Weather?"}]}]}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Weather?"}]}]}
INPUT = {"model": "m", "input": "Weather?"}


def whole(tree):
    return json.dumps(tree).encode()


def sse(*events):
    return b"".join(b"data: " + whole(event) + b"\n\n" for event in events)


def frames(*events):
    body = b""
    for payload in map(whole, events):
        lengths = struct.pack(">II", len(payload) + 16, 0)
        frame = lengths + zlib.crc32(lengths).to_bytes(4) + payload
        body += frame + zlib.crc32(frame).to_bytes(4)
    return body


def call(path, request, body, status=200):
    return Call(Request("POST", f"https://gateway.test{path}", body=whole(request)), Response(status, body=body))


def chunk(delta, stop=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}


def block(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


def cohere(kind, **message):
    return {"type": kind, "index": 0, "delta": {"message": message}}


TOOL_USE = {"type": "tool_use", "id": "t1", "name": "weather"}
FUNCTION = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": "".join(HALVES)}}
OPENING = {"id": "t1", "type": "function", "function": {"name": "weather", "arguments": ""}}
ITEM = {"type": "function_call", "call_id": "t1", "name": "weather"}
COUNTS = {"input_tokens": 7, "output_tokens": 3}
CHAT_COUNTS = {"prompt_tokens": 7, "completion_tokens": 3}
BEDROCK_COUNTS = {"inputTokens": 7, "outputTokens": 3}
ANTHROPIC = [
    {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": COUNTS | {"output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    block(0, thinking="Hm."),
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    block(1, text="One "),
    block(1, text="moment."),
    {"type": "content_block_start", "index": 2, "content_block": TOOL_USE | {"input": {}}},
    *[block(2, partial_json=half) for half in HALVES],
    {"type": "message_delta", "delta": {"stop_reason": "done"}, "usage": {"output_tokens": 3}},
]
GEMINI = [
    {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": "One "}]}}]},
    {
        "candidates": [
            {
                "content": {"parts": [{"text": "moment."}, {"functionCall": {"name": "weather", "args": ARGUMENTS}}]},
                "finishReason": "done",
            }
        ],
        "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2, "thoughtsTokenCount": 1},
    },
]
WHOLE = {
    "anthropic": {
        "content": [{"type": "text", "text": "One moment."}, TOOL_USE | {"input": ARGUMENTS}],
        "stop_reason": "done",
        "usage": COUNTS,
    },
    "chat": {
        "choices": [{"message": {"content": "One moment.", "tool_calls": [FUNCTION]}, "finish_reason": "done"}],
        "usage": CHAT_COUNTS,
    },
    "responses": {
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
            ITEM | {"arguments": "".join(HALVES)},
        ],
        "status": "done",
        "usage": COUNTS,
    },
    "converse": {
        "output": {
            "message": {
                "content": [{"text": "One moment."}, {"toolUse": {"name": "weather", "input": ARGUMENTS}}],
            }
        },
        "stopReason": "done",
        "usage": BEDROCK_COUNTS,
    },
    "cohere": {
        "message": {"content": [{"type": "text", "text": "One moment."}], "tool_calls": [FUNCTION]},
        "finish_reason": "done",
        "usage": {"tokens": COUNTS},
    },
    "cohere-1": {
        "text": "One moment.",
        "tool_calls": [{"name": "weather", "parameters": ARGUMENTS}],
        "finish_reason": "done",
        "meta": {"tokens": COUNTS},
    },
}
CHAT_STREAM = sse(
    chunk({"role": "assistant", "content": "One "}),
    chunk({"content": "moment.", "tool_calls": [OPENING | {"index": 0}]}),
    *[chunk({"tool_calls": [{"index": 0, "function": {"arguments": half}}]}) for half in HALVES],
    chunk({}, "done"),
    {"choices": [], "usage": CHAT_COUNTS},
)
RESPONSES_EVENTS = [
    {"type": "response.created", "response": {"output": [], "status": "in_progress"}},
    *[{"type": "response.output_text.delta", "output_index": 0, "delta": text} for text in ("One ", "moment.")],
    {"type": "response.output_item.added", "output_index": 1, "item": ITEM | {"arguments": ""}},
    *[{"type": "response.function_call_arguments.delta", "output_index": 1, "delta": half} for half in HALVES],
    {"type": "response.completed", "response": WHOLE["responses"]},
]
CONVERSE_STREAM = frames(
    *[{"contentBlockIndex": 0, "delta": {"text": text}} for text in ("One ", "moment.")],
    {"contentBlockIndex": 1, "start": {"toolUse": {"name": "weather", "toolUseId": "t1"}}},
    *[{"contentBlockIndex": 1, "delta": {"toolUse": {"input": half}}} for half in HALVES],
    {"stopReason": "done"},
    {"usage": BEDROCK_COUNTS},
)
COHERE_STREAM = sse(
    cohere("message-start", role="assistant", content=[], tool_calls=[]),
    *[cohere("content-delta", content={"text": text}) for text in ("One ", "moment.")],
    cohere("tool-call-start", tool_calls=OPENING),
    *[cohere("tool-call-delta", tool_calls={"function": {"arguments": half}}) for half in HALVES],
    {"type": "message-end", "delta": {"finish_reason": "done", "usage": {"tokens": COUNTS}}},
)
COHERE_1_EVENTS = [
    {"event_type": "text-generation", "text": "One moment."},
    {"event_type": "stream-end", "finish_reason": "done", "response": WHOLE["cohere-1"]},
]
OLLAMA_EVENTS = [
    {"message": {"role": "assistant", "content": "One "}},
    {"message": {"content": "moment.", "tool_calls": [{"function": {"name": "weather", "arguments": ARGUMENTS}}]}},
    {"message": {"content": ""}, "done_reason": "done", "prompt_eval_count": 7, "eval_count": 3},
]
WRAPPED = frames(*[{"bytes": base64.b64encode(whole(event)).decode()} for event in ANTHROPIC])
CALLS = {
    "anthropic": call("/v1/messages", TURNS, whole(WHOLE["anthropic"])),
    "anthropic-stream": call("/v1/messages", TURNS, sse(*ANTHROPIC)),
    "chat": call("/v1/chat/completions", TURNS, whole(WHOLE["chat"])),
    "chat-stream": call("/v1/chat/completions", TURNS, CHAT_STREAM + b"data: [DONE]\n\n"),
    "responses": call("/v1/responses", INPUT, whole(WHOLE["responses"])),
    "responses-stream": call("/v1/responses", INPUT, sse(*RESPONSES_EVENTS)),
    "gemini-array": call("/v1/models/m:streamGenerateContent", CONTENTS, whole(GEMINI)),
    "gemini-stream": call("/v1/models/m:streamGenerateContent?alt=sse", CONTENTS, sse(*GEMINI)),
    "converse": call("/model/m/converse", CONVERSE, whole(WHOLE["converse"])),
    "converse-stream": call("/model/m/converse-stream", CONVERSE, CONVERSE_STREAM),
    "invoke-stream": call("/model/m/invoke-with-response-stream", CONVERSE, WRAPPED),
    "cohere": call("/v2/chat", TURNS, whole(WHOLE["cohere"])),
    "cohere-stream": call("/v2/chat", TURNS, COHERE_STREAM),
    "cohere-1": call("/v1/chat", {"model": "m", "message": "Weather?"}, whole(WHOLE["cohere-1"])),
    "cohere-1-stream": call("/v1/chat", {"model": "m", "message": "Weather?"}, b"\n".join(map(whole, COHERE_1_EVENTS))),
    "ollama-stream": call("/api/chat", TURNS, b"\n".join(map(whole, OLLAMA_EVENTS))),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_dialect_gives_the_same_reading(name):
    assert answer_of(CALLS[name]) == Answer("One moment.", (ToolCall("weather", ARGUMENTS),), "done")
    [step] = steps_of([CALLS[name]], Config())
    assert (step.model, step.usage) == ("m", Usage(7, 3))
    assert [(line.part.role, line.part.text) for line in step.asked] == [("user", "Weather?")]


def test_a_stream_that_broke_off_gives_what_came_and_no_stop_reason():
    for path, request, events in [("/v1/messages", TURNS, ANTHROPIC), ("/v1/responses", INPUT, RESPONSES_EVENTS)]:
        answer = answer_of(call(path, request, sse(*events[:-2])))
        assert answer == Answer("One moment.", (ToolCall("weather", HALVES[0]),), "")


def test_an_error_inside_a_stream_fails_the_step():
    broken = call("/v1/messages", TURNS, sse(*ANTHROPIC[:5], {"type": "error", "error": {"message": "Overloaded"}}))
    [step] = steps_of([broken], Config())
    assert (step.failed, step.answered[-1].part.text) == (True, "Overloaded")
    assert answer_of(broken) == Answer("One ", (), "error")


def test_streamed_calls_that_share_an_index_are_told_apart_by_id():
    body = sse(*[chunk({"tool_calls": [FUNCTION | {"index": 0, "id": id}]}) for id in "ab"])
    assert answer_of(call("/v1/chat/completions", TURNS, body)).tool_calls == (ToolCall("weather", ARGUMENTS),) * 2


def test_answers_are_equal_whatever_their_ids_usage_and_spelling_of_numbers():
    def answer(id, number, tokens):
        use = TOOL_USE | {"id": id, "input": {"days": number}}
        return answer_of(call("/v1/messages", TURNS, whole({"content": [use], "usage": {"input_tokens": tokens}})))

    assert answer("a", 40, 1) == answer("b", 40.0, 2) != answer("a", 41, 1)


def test_cached_tokens_are_part_of_the_input_for_every_provider():
    beside = {"input_tokens": 2, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 8}
    within = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 90}}
    for usage in (beside, within):
        [step] = steps_of([call("/v1/messages", TURNS, whole({"stop_reason": "x", "usage": usage}))], Config())
        assert step.usage == Usage(100, 0, 90)


@pytest.mark.parametrize(
    "other",
    [
        call("/v1/embeddings", INPUT, whole({"data": [{"embedding": [1]}]})),
        call("/v1/messages/count_tokens", TURNS, whole({"input_tokens": 7})),
        call("/send", {"messages": [{"to": "a", "text": "hi"}]}, whole({"text": "sent"})),
        call("/v1/messages", TURNS, whole({"error": {"message": "Slow down"}}), 429),
        call("/v1/messages", TURNS, whole({"a dialect": "of its own"})),
    ],
)
def test_only_a_model_that_answered_has_an_answer(other):
    assert answer_of(other) is None


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        yield from places(tree[key])


ODD = [None, True, -1, 1.5, 10**30, "", "x", "error", [], [None], [[1]], [{}], {}, {"type": []}, {"text": {}}]
SAMPLES = [[tree] for tree in WHOLE.values()] + [ANTHROPIC, GEMINI, RESPONSES_EVENTS, OLLAMA_EVENTS, COHERE_1_EVENTS]
SAMPLES += [[json.loads(line[6:]) for line in body.splitlines() if line] for body in (CHAT_STREAM, COHERE_STREAM)]
SAMPLES += [[{"jsonrpc": "2.0", "id": 1, "result": {"content": [{"text": "x"}], "tools": [{"name": "t"}]}}]]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SAMPLES), st.booleans(), st.randoms(use_true_random=False))
def test_a_value_of_the_wrong_type_anywhere_still_gives_a_step(events, is_rpc, random):
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [{"text": "x"}]}]}
    request = {"model": "m", "tools": [FUNCTION], "messages": [WHOLE["cohere"]["message"], result]}
    if is_rpc:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t", "arguments": {}}}
    request, events = json.loads(whole([request, events]))
    for tree in (request, events, events):
        holder, key = random.choice(list(places(tree)))
        holder[key] = json.loads(whole(random.choice(ODD)))
    odd = call("/v1/chat", request, sse(*events))
    steps = steps_of([odd, odd], Config())
    assert overview_of(Cassette(Run(), [odd, odd]), steps).measures[0] == "2 calls"
    assert answer_of(odd) is None or steps[0].kind == "model"
