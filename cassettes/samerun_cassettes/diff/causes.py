"""Names the likely cause of a difference, and the rule or the step that deals with it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from samerun_cassettes.canonical.hidden import Binary
from samerun_cassettes.defaults import providers
from samerun_cassettes.diff.differences import Change
from samerun_cassettes.syntax import patterns

Cause = Literal["timestamp", "random-id", "model", "tools", "prompt", "tool-result", "timing", "content"]

# What is new on every run. Each pattern is also the `mask` rule that a report prints, so the widest comes first.
VOLATILE: dict[str, Cause] = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?": "timestamp",
    r"(?i)\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b": "random-id",
    r"\b20\d{6}T\d{6}Z?": "timestamp",
    r"\b\d{4}-\d\d-\d\d\b": "timestamp",
    r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? (?:\d\d? [A-Z][a-z]{2,8}|[A-Z][a-z]{2,8} +\d\d?,?)(?: \d{4})?": (
        "timestamp"
    ),
    r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6} \d\d?, \d{4}\b": "timestamp",
    r"\b\d\d?:\d\d:\d\d(?:\.\d+)?\b": "timestamp",
    r"\b(?:1[5-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b": "timestamp",
    r"(?<![0-9A-Za-z])(?=\d{0,63}[a-f])[0-9a-f]{16,64}(?![0-9A-Za-z])": "random-id",
    r"\b0[0-7][0-9A-HJKMNP-TV-Z]{24}\b": "random-id",
}

CACHE_NOTE = "The same value also defeats the provider's prompt cache."
_GO_ON = "If the change is meant, record again, or go on from here with `samerun replay --live {host}`."


class Rule(NamedTuple):
    """One item of a list in an entry of `hosts`, or its `order`."""

    name: Literal["ignore", "mask", "ignore_query", "ignore_headers", "bind", "order"]
    value: str
    cause: Cause
    path: str = ""  # a glob, for a rule that is too wide to give to all of a host


def volatile_spans(text: str) -> Iterator[tuple[str, str, list[tuple[int, int]]]]:
    """Each pattern that matches, the text with a NUL for each match of those before it, and its matches in that."""
    for pattern in VOLATILE:
        if spans := list(patterns.compiled(pattern).spans(text)):
            yield pattern, text, spans
            text = patterns.replaced(text, spans, "\0")


@lru_cache(2)  # the two sides of a change are asked about more than once
def volatile_values(text: str) -> tuple[dict[str, list[str]], str]:
    """What each pattern matches, and the text with a NUL for each match."""
    values, rest = {}, text
    for pattern, searched, spans in volatile_spans(text):
        values[pattern] = [searched[start:end] for start, end in spans]
        rest = patterns.replaced(searched, spans, "\0")
    return values, rest


def volatile_rules(change: Change) -> list[Rule]:
    """The rules that cover a change, if it is only a timestamp or a random id; else none."""
    values = (change.recorded, change.replayed)
    if change.is_bound or not all(isinstance(value, str | int | Decimal) for value in values):
        return []
    (was, old), (now, new) = (volatile_values(str(value)) for value in values)
    masks = [
        Rule("mask", pattern, cause) for pattern, cause in VOLATILE.items() if was.get(pattern) != now.get(pattern)
    ]
    if old != new or not masks:
        return []
    cause, is_whole = masks[0].cause, old == "\0" and not change.inner
    if is_whole and change.part == "query":
        return [Rule("ignore_query", str(change.location[0]), cause)]
    if is_whole and change.part == "header":
        return [Rule("ignore_headers", str(change.location[0]), cause)]
    if is_whole and change.part == "body" and change.location:
        if not isinstance(change.recorded, str) and cause == "timestamp":
            return [Rule("ignore", change.path, cause)]
        if not in_prompt(change):
            return [Rule("ignore" if cause == "timestamp" else "bind", change.path, cause)]
    return masks


def binary_rules(change: Change, path: str) -> list[Rule]:
    """The rule that covers a change in a body or a part that is not text, for requests to this path alone."""
    if change.part != "body" or change.is_bound:
        return []
    if not (isinstance(change.recorded, Binary) and isinstance(change.replayed, Binary)):
        return []
    literal = re.sub(r"[*?\[]", r"[\g<0>]", volatile_values(path)[1])
    return [Rule("ignore", change.path, "content", re.sub(r"[\0\s]", "*", literal))]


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


def _cause(change: Change, body: Any) -> Cause:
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


def spell_rules(by_host: dict[str, Iterable[Rule]]) -> str:
    """The rules as samerun.yaml spells them."""
    lines = ["hosts:"]
    by_glob: dict[str, list[Rule]] = {}
    for host, given in by_host.items():
        for rule in given:
            by_glob.setdefault(host + rule.path, []).append(rule)
    for glob, rules in by_glob.items():
        lines.append(f"  {json.dumps(glob)}:")
        values: dict[str, list[str]] = {}
        order = list(VOLATILE)
        for rule in sorted(set(rules), key=lambda rule: (order.index(rule.value) if rule.value in order else -1, rule)):
            values.setdefault(rule.name, []).append("'" + rule.value.replace("'", "''") + "'")
        lines += [f"    order: {choice}" for choice in values.pop("order", ())]
        lines += [f"    {name}: [{', '.join(items)}]" for name, items in values.items()]
    return "\n".join(lines)


def explain(host: str, changes: Sequence[Change], body: Any, path: str) -> tuple[Cause, str, list[Change]]:
    """The cause, the remedy, and the changes with those that no rule should hide first. `body` is the recorded one."""
    rules = [volatile_rules(change) for change in changes]
    real = [change for change, found in zip(changes, rules, strict=True) if not found]
    if real or not changes:
        causes = [_cause(change, body) for change in real] or ["content"]
        cause = next((cause for cause in causes if cause in ("model", "tools")), causes[0])
        remedy = _GO_ON.format(host=host)
        binary = [binary_rules(change, path) for change in real]
        if binary and all(binary):
            rule = spell_rules({host: [rule for found in rules + binary for rule in found]})
            remedy += f" If these bytes are new on every run and do not matter, add this to samerun.yaml:\n{rule}"
        return cause, remedy, real + [one for one, found in zip(changes, rules, strict=True) if found]
    cause = rules[0][0].cause
    note = f"{CACHE_NOTE} " if any(in_prompt(change) for change in changes) else ""
    what = "a timestamp" if cause == "timestamp" else "a random id"
    rule = spell_rules({host: [rule for found in rules for rule in found]})
    return cause, f"Only {what} differs. {note}If it does not matter, add this to samerun.yaml:\n{rule}", list(changes)
