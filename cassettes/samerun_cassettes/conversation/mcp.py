"""Reads a JSON-RPC call, such as MCP's, as a tool call and its result."""

from typing import Any

from samerun_cassettes.conversation import blocks, replies
from samerun_cassettes.conversation.loose import items, spelled, text, value
from samerun_cassettes.conversation.parts import Part
from samerun_cassettes.model import Call
from samerun_cassettes.syntax import jsontext


def _result(answer: Any) -> Part:
    if error := replies.error_of(answer):
        return Part("tool", "result", error, failed=True)
    if tools := items(answer, "result.tools"):
        return Part("tool", "result", ", ".join([text(tool, "name") for tool in tools]))
    content = value(answer, "result.content", "result.structuredContent", "result.serverInfo", "result")
    return Part("tool", "result", blocks.flat(content), failed=value(answer, "result.isError") is True)


def exchanges_of(call: Call) -> list[tuple[Part, Part | None]]:
    """Each method that the request calls, with its result if this call's answer holds it."""
    body: Any = jsontext.parse(call.request.body) if b'"jsonrpc"' in call.request.body else None
    asked = [
        one for one in (body if isinstance(body, list) else [body]) if text(one, "jsonrpc") and text(one, "method")
    ]
    if not asked:
        return []
    answers = replies.objects_of(call.response) if call.response else []
    by_id = {spelled(answer.get("id")): answer for answer in answers if "result" in answer or "error" in answer}
    exchanges = []
    for one in asked:
        if one["method"] == "tools/call":
            part = blocks.tool_call(text(one, "params.name"), value(one, "params.arguments"))
        else:
            part = blocks.tool_call(one["method"], None if one["method"] == "initialize" else one.get("params"))
        answer = by_id.get(spelled(one.get("id")))
        exchanges.append((part, _result(answer) if answer else None))
    return exchanges
