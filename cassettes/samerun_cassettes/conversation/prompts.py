"""Reads what a model call asks."""

import re
from typing import Any
from urllib.parse import unquote

from samerun_cassettes import model_calls
from samerun_cassettes.conversation import blocks
from samerun_cassettes.conversation.loose import items, text, value
from samerun_cassettes.conversation.parts import Part, Prompt
from samerun_cassettes.model import Request

_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+(?::\d+(?=/))?)")


def _model(request: Request, body: Any) -> str:
    found = _MODEL_IN_PATH.search(request.path)
    return text(body, "model") or (unquote(found[1]) if found else "")


def _tools(body: Any) -> list[str]:
    names = []
    for tool in items(body, "tools", "toolConfig.tools", "functions"):
        for one in items(tool, "functionDeclarations", "function_declarations") or [tool]:
            names.append(text(one, "name", "function.name", "toolSpec.name", "server_label", "type"))
    return [name for name in names if name]


def prompt_of(request: Request) -> Prompt | None:
    body = model_calls.json_of(request)
    if body is None:
        return None
    system = value(body, "system", "instructions", "preamble", "systemInstruction.parts", "system_instruction.parts")
    parts: list[Part] = blocks.of_content(system, "system")
    for field in ("chat_history", "messages", "contents", "input", "prompt", "inputText", "message"):
        turns = body.get(field)
        for message in turns if isinstance(turns, list) else [turns]:
            parts += blocks.of_message(message)
    for result in items(body, "tool_results"):
        parts.append(Part("tool", "result", blocks.flat(value(result, "outputs")), text(result, "call.name")))
    return Prompt(_model(request, body), tuple(_tools(body)), tuple(parts), bool(body.get("previous_response_id")))
