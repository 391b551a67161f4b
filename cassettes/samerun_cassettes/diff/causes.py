"""Names what a real change is a change of: the model, the tools, the prompt or a tool's result."""

import re
from typing import Any, Literal

from samerun_cassettes.defaults import providers
from samerun_cassettes.diff.differences import Change

Cause = Literal[
    # What changed.
    "timestamp",
    "random-id",
    "model",
    "tools",
    "prompt",
    "tool-result",
    "content",
    # Why an unchanged agent sent something else.
    "timing",
    "order",
    "working-folder",
    "earlier-turns",
    # Why it did not make a call.
    "cached",
    "bypass",
    "certificate",
    "stand-in",
    "crash",
]


def in_prompt(change: Change) -> bool:
    return change.part == "body" and bool(change.location) and change.location[0] in providers.PROMPT_FIELDS


def _in_tool_result(change: Change, body: Any) -> bool:
    node = body
    for part in change.location:
        if part in providers.TOOL_RESULT_MARKS:
            return True
        try:
            node = node[part]
        except (LookupError, TypeError):
            return False
        if isinstance(node, dict) and any(node.get(key) in providers.TOOL_RESULT_MARKS for key in ("type", "role")):
            return True
    return False


def cause_of(change: Change, body: Any) -> Cause:
    """`body` is the recorded one."""
    top = change.location[0] if change.part == "body" and change.location else None
    if change.part == "path":
        models = [re.split(providers.MODEL_IN_PATH, path) for path in (change.recorded, change.replayed)]
        return "model" if len(models[0]) > 1 and models[0] == models[1] else "content"
    if top == "model":
        return "model"
    if top in providers.TOOL_FIELDS:
        return "tools"
    if in_prompt(change):
        return "tool-result" if _in_tool_result(change, body) else "prompt"
    return "content"
