"""Reads what a model answered: its parts, why it stopped, and the tokens that it counted."""

from typing import Any

from samerun_cassettes.conversation.loose import count, items, spelled, text, value
from samerun_cassettes.conversation.parts import Part, Reply, Usage
from samerun_cassettes.conversation.streams import Assembly
from samerun_cassettes.model import Response
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events

_STOPS = (
    "stop_reason",
    "stopReason",
    "finish_reason",
    "finishReason",
    "done_reason",
    "completionReason",
    "delta.stop_reason",
    "delta.finish_reason",
    "promptFeedback.blockReason",
    "incomplete_details.reason",
)
_USAGES = (
    "usage.tokens",
    "usage",
    "message.usage",
    "delta.usage.tokens",
    "meta.tokens",
    "x_groq.usage",
    "usageMetadata",
    "amazon-bedrock-invocationMetrics",
)
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokenCount", "inputTokenCount", "prompt_eval_count")
_OUTPUT = ("output_tokens", "completion_tokens", "outputTokens", "candidatesTokenCount", "outputTokenCount")
_CACHED = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cachedContentTokenCount")


def objects_of(response: Response) -> list[dict[str, Any]]:
    """The JSON objects of a body: one for each event of a stream or item of an array, or else the body itself."""
    trees = [jsontext.parse(payload) for payload in events.payloads(response)]
    return [one for tree in trees for one in (tree if isinstance(tree, list) else [tree]) if isinstance(one, dict)]


def _usage(event: Any) -> Usage:
    counts = value(event, *_USAGES, of=dict) or event
    # Anthropic and Bedrock count the cache's tokens beside the input, and the others count them within it.
    read = count(counts, "cache_read_input_tokens", "cacheReadInputTokens")
    written = count(counts, "cache_creation_input_tokens", "cacheWriteInputTokens")
    output = count(counts, *_OUTPUT, "eval_count") + count(counts, "thoughtsTokenCount")
    return Usage(count(counts, *_INPUT) + read + written, output, read or count(counts, *_CACHED))


def _stop(event: Any) -> str:
    stops = [text(one, *_STOPS) for one in [event, *items(event, "choices", "candidates", "results", "outputs")]]
    status = text(event, "status") if "output" in event else ""
    return next(filter(None, stops), "" if status in ("in_progress", "queued") else status)


def error_of(event: Any) -> str:
    fallback = event if text(event, "type") == "error" else None
    return text(event, "error.message") or spelled(value(event, "error") or fallback)


def reply_of(response: Response) -> Reply | None:
    """None if the body is in no known dialect. A stream that broke off gives what came, and no stop reason."""
    return reply_in(objects_of(response), is_refusal=response.status >= 300)


def reply_in(objects: list[dict[str, Any]], *, is_refusal: bool = False) -> Reply | None:
    assembly, stop, usage, error = Assembly(), "", Usage(), ""
    for event in objects:
        inner = value(event, "response", of=dict) or event
        if not is_refusal:
            assembly.take(event)
            stop = _stop(inner) or _stop(event) or stop
        else:
            error = text(event, "message", "Message", "detail")
        error = error_of(inner) or error
        # A stream repeats its counts as they grow.
        now = _usage(inner)
        usage = Usage(max(usage.input, now.input), max(usage.output, now.output), max(usage.cached, now.cached))
    parts = assembly.parts()
    if error:
        parts.append(Part("model", "error", error, failed=True))
    return Reply(tuple(parts), stop, None if usage == Usage() else usage) if parts or stop else None
