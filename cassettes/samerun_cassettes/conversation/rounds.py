"""A model call as rounds of a prompt and its reply. HTTP has one; the Responses API over a WebSocket has many."""

from typing import Any, NamedTuple

from samerun_cassettes.conversation import prompts, replies
from samerun_cassettes.conversation.loose import text
from samerun_cassettes.conversation.parts import Prompt, Reply
from samerun_cassettes.model import Call, Request
from samerun_cassettes.syntax import jsontext


class Round(NamedTuple):
    prompt: Prompt
    reply: Reply


def _of_websocket(call: Call) -> list[Round]:
    """Each `response.create` is the body of a POST. The events that follow answer the latest one of their stream."""
    asked: list[tuple[Prompt, list[dict[str, Any]]]] = []
    streams: dict[str, list[dict[str, Any]]] = {}
    for message in call.messages:
        event = jsontext.parse(message.data) if message.kind == "text" else None
        if not isinstance(event, dict):
            continue
        stream = text(event, "stream_id")
        if message.sender == "service":
            streams.get(stream, []).append(event)
        elif event.get("type") == "response.create" and (
            prompt := prompts.prompt_of(Request("POST", call.request.url, body=message.data))
        ):
            streams[stream] = []
            asked.append((prompt, streams[stream]))
    return [Round(prompt, replies.reply_in(events) or Reply()) for prompt, events in asked]


def rounds_of(call: Call) -> list[Round]:
    """None of them, if it is no model call."""
    if call.protocol == "websocket":
        return _of_websocket(call)
    prompt = prompts.prompt_of(call.request)
    if prompt is None:
        return []
    return [Round(prompt, (replies.reply_of(call.response) if call.response else None) or Reply())]
