"""A model's answer without what is new on every call, so that two answers can be compared."""

from typing import Any

from msgspec import Struct

from samerun_cassettes.conversation import replies
from samerun_cassettes.model import Call
from samerun_cassettes.model_calls import is_model_call
from samerun_cassettes.syntax import jsontext


class ToolCall(Struct, frozen=True):
    name: str
    arguments: Any  # parsed JSON with one spelling for each number, or the text if it does not parse


class Answer(Struct, frozen=True):
    """No ids, usage or thinking. The stop reason is the provider's word, or `error` for a stream that ended in one."""

    text: str
    tool_calls: tuple[ToolCall, ...]
    stop_reason: str


def answer_of(call: Call) -> Answer | None:
    """None unless this is a model call that succeeded, with an answer in a known dialect."""
    if call.response is None or call.response.status >= 300 or not is_model_call(call.request):
        return None
    reply = replies.reply_of(call.response)
    if reply is None:
        return None
    calls = []
    for part in reply.parts:
        if part.kind == "call":
            parsed = jsontext.parse(part.content.encode(), by_value=True)
            calls.append(ToolCall(part.name, part.arguments if parsed is None else parsed))
    broke = any(part.kind == "error" for part in reply.parts)
    text = "".join([part.text for part in reply.parts if part.kind == "text"])
    return Answer(text, tuple(calls), "error" if broke else reply.stop)
