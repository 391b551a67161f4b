"""A scripted model, in Anthropic's and OpenAI's formats. It calls the `weather` tool, then quotes the result."""

import json

ARGUMENTS = ['{"city": ', '"Tromsø"}']


def _tool_result(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    blocks = last["content"] if isinstance(last["content"], list) else []
    return next((block["content"] for block in blocks if block["type"] == "tool_result"), None)


def _stream(handler, events):
    handler.start()
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        handler.piece(f"{name}data: {json.dumps(event)}\n\n".encode())


def messages(handler):
    request = json.loads(handler.body)
    if (result := _tool_result(request)) is None:
        block = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": json.loads("".join(ARGUMENTS))}
        reason, empty = "tool_use", block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in ARGUMENTS]
    else:
        block = {"type": "text", "text": f"It is {result}"}
        reason, empty = "end_turn", block | {"text": ""}
        deltas = [{"type": "text_delta", "text": part} for part in ("It is ", result)]
    usage = {"input_tokens": 9, "output_tokens": 4}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    if not request.get("stream"):
        handler.reply(message | {"content": [block], "stop_reason": reason})
        return
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *[{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas],
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    _stream(handler, events)
    handler.end()


def chat(handler):
    request = json.loads(handler.body)
    if (result := _tool_result(request)) is None:
        call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "".join(ARGUMENTS)}}
        reason, message = "tool_calls", {"role": "assistant", "tool_calls": [call]}
        opening = call | {"index": 0, "function": {"name": "weather", "arguments": ""}}
        deltas = [{"role": "assistant", "tool_calls": [opening]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": part}}]} for part in ARGUMENTS]
    else:
        reason, message = "stop", {"role": "assistant", "content": f"It is {result}"}
        deltas = [{"role": "assistant", "content": "It is "}, {"content": result}]
    answer = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": request["model"]}
    if not request.get("stream"):
        handler.reply(answer | {"choices": [{"index": 0, "message": message, "finish_reason": reason}]})
        return
    choices = [*[{"delta": delta} for delta in deltas], {"delta": {}, "finish_reason": reason}]
    _stream(handler, [answer | {"object": "chat.completion.chunk", "choices": [{"index": 0, **c}]} for c in choices])
    handler.piece(b"data: [DONE]\n\n")
    handler.end()


ROUTES = {"/v1/messages": messages, "/v1/chat/completions": chat, "/weather": lambda handler: handler.reply(b"sleet")}
