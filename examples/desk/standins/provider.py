"""A scripted model behind the streaming Messages API. Each turn follows from the conversation that it is sent."""

import json
import re
import secrets

TOOLS_BY_WORD = {"refund": "refund_order", "account": "verify_buyer", "parcel": "track_parcel"}


def stream_message(request):
    """The server-sent events that answer `request`."""
    text, tool, arguments = _next_turn(request["messages"])
    message = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "model": request["model"]}
    usage = {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": 1}
    yield _event("message_start", message={**message, "content": [], "stop_reason": None, "usage": usage})
    pieces = re.findall(r"(?:\S+\s*){1,4}", text)
    yield from _block(0, {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces])
    if tool:
        call = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": tool, "input": {}}
        yield from _block(1, call, [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}])
    stop = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    yield _event("message_delta", delta=stop, usage={"output_tokens": len(text) // 4})
    yield _event("message_stop")


def _next_turn(messages):
    """What to say, and the tool to call, if any, with its arguments."""
    question = next(one["content"] for one in reversed(messages) if one["role"] == "user" and _is_prose(one))
    tool = next(tool for word, tool in TOOLS_BY_WORD.items() if word in question)
    order = {"order": re.match(r"Order (\S+):", question)[1]}
    if len(messages) == 1:
        return "Let me open a case. ", "open_case", {}
    if _is_prose(messages[-1]):
        return "One moment. ", tool, order
    result = json.loads(messages[-1]["content"][0]["content"])
    if "case" in result:
        return f"Your case is {result['case']}. ", tool, order
    if "verified" in result:
        return "Thank you. I have confirmed who you are.", None, None
    return f"{result['carrier']} has {result['order']}, and should deliver it in {result['days']} days.", None, None


def _is_prose(message):
    return isinstance(message["content"], str)


def _block(index, start, deltas):
    yield _event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
