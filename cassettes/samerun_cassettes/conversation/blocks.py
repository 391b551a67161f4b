"""Turns messages and their content blocks into parts.

Gateways mix the dialects, so a block is known by its own shape and not by the host that it went to.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from samerun_cassettes.conversation.loose import items, spelled, text, value
from samerun_cassettes.conversation.parts import Part, Role
from samerun_cassettes.syntax import jsontext

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "model",
    "model": "model",
    "chatbot": "model",
    "tool": "tool",
    "function": "tool",
}
_CALL_FIELDS = ("toolUse", "functionCall", "function_call", "function")
_RESULT_FIELDS = ("toolResult", "functionResponse", "function_response")
_IDS = ("tool_use_id", "tool_call_id", "call_id", "toolUseId", "id")
_THOUGHTS = ("thinking", "reasoningContent.reasoningText.text", "reasoningContent.text", "summary")
_MEDIA_TYPES = ("source.media_type", "inlineData.mimeType", "inline_data.mime_type", "fileData.mimeType", "mimeType")
_BOOKKEEPING = {"cachePoint", "thoughtSignature", "thought_signature", "thought", "text", "type"}


def tool_call(name: str, arguments: Any, id: str = "") -> Part:
    if isinstance(arguments, str) and (parsed := jsontext.parse(arguments.encode())) is not None:
        arguments = parsed
    return Part("model", "call", name=name, id=id, arguments={} if arguments in (None, "") else arguments)


def flat(content: Any) -> str:
    """Content as one text: a list of blocks gives their texts, and any other value its JSON."""
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        return spelled(content)
    texts = []
    for block in content:
        inner = value(block, "text", "json", "resource.text", "document.data")
        if inner is None and text(block, "type") in ("image", "audio", "input_image", "image_url"):
            inner = f"[{_attachment(block)}]"
        texts.append(spelled(block if inner is None else inner))
    return "\n".join(texts)


def _attachment(block: dict[str, Any]) -> str:
    kind = text(block, "type") or next((key for key in block if key not in _BOOKKEEPING), "")
    detail = text(block, *_MEDIA_TYPES, "filename", "file.filename", "source.url", "image_url.url", "image_url")
    return f"{kind}: {detail.partition(';base64')[0][:200]}" if detail else kind


def _result(block: Any) -> Part:
    failed = value(block, "is_error", "isError") is True or text(block, "status") == "error"
    failed = failed or bool(value(block, "response.error"))  # Gemini
    content = flat(value(block, "content", "output", "response", "outputs"))
    return Part("tool", "result", content, text(block, "name", "tool_name"), text(block, *_IDS), failed=failed)


def _block(block: Any, role: Role) -> Iterator[Part]:
    if not isinstance(block, dict):
        yield Part(role, "text", spelled(block))
        return
    kind = text(block, "type")
    if inner := value(block, *_RESULT_FIELDS, of=dict):
        yield _result(inner)
    elif kind.endswith(("tool_result", "_call_output")):
        yield _result(block)
    elif (inner := value(block, *_CALL_FIELDS, "custom", of=dict)) or kind.endswith(("tool_use", "_call")):
        call, id = inner or block, text(block, *_IDS) or text(inner, *_IDS)
        name = text(call, "name") or kind.removesuffix("_call")
        yield tool_call(name, value(call, "input", "arguments", "args", "action", "code", "queries"), id)
        if value(block, "output", "error") is not None:  # a tool that the provider ran itself
            failed = value(block, "error") is not None
            yield Part("tool", "result", flat(value(block, "error", "output")), name, id, failed=failed)
    elif "thinking" in kind or kind == "reasoning" or "reasoningContent" in block or block.get("thought") is True:
        yield Part("model", "thinking", flat(value(block, *_THOUGHTS, "text")))
    elif words := text(block, "text", "refusal"):
        yield Part(role, "text", words)
    elif block.keys() - _BOOKKEEPING and not kind.endswith("text"):
        yield Part(role, "attachment", _attachment(block))


def joined(parts: Iterable[Part]) -> list[Part]:
    """With neighbouring texts made one, as an SDK does before it sends a streamed turn back, and empty ones gone."""
    runs: list[tuple[Part, list[str]]] = []
    for part in parts:
        if part.kind not in ("text", "thinking"):
            runs.append((part, []))
        elif runs and (runs[-1][0].kind, runs[-1][0].role) == (part.kind, part.role):
            runs[-1][1].append(part.text)
        elif part.text:
            runs.append((part, [part.text]))
    return [replace(part, text="".join(texts)) if len(texts) > 1 else part for part, texts in runs]


def of_content(content: Any, role: Role) -> list[Part]:
    blocks = content if isinstance(content, list) else [content]
    parts = [part for block in blocks for part in _block(block, role)]
    # A model's text is split at each citation, but a person's blocks are paragraphs.
    return joined(parts) if role == "model" else [part for part in parts if part.text or part.kind != "text"]


def of_message(message: Any, role: Role = "user") -> list[Part]:
    """The parts of one message, or of one item of OpenAI's Responses API. `role` is for a message that names none."""
    if not isinstance(message, dict) or text(message, "type") not in ("", "message"):
        return of_content(message, role)
    if named := text(message, "role"):
        role = _ROLES.get(named.lower(), "user")
    if role == "tool" and "parts" not in message:
        return [_result(message)]
    parts = []
    if thought := text(message, "reasoning_content", "reasoning", "thinking", "tool_plan"):
        parts.append(Part("model", "thinking", thought))
    parts += of_content(value(message, "content", "parts", "message", "text", "refusal"), role)
    for call in items(message, "tool_calls"):
        named_call = value(call, "function", "custom", of=dict) or call
        arguments = value(named_call, "arguments", "parameters", "input")
        parts.append(tool_call(text(named_call, "name"), arguments, text(call, "id")))
    if call := value(message, "function_call", of=dict):
        parts.append(tool_call(text(call, "name"), call.get("arguments")))
    return parts
