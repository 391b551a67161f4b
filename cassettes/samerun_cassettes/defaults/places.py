"""Where the known protocols hold their own values, which a shape keeps. Data only.

Places are a tree that follows a body's keys and passes through its arrays. A key also stands for its spellings in other
cases (`stop_reason`, `stopReason`), `*` stands for any key, and HERE says what a value at that very place is.

A released shape is compared by these values, so they never change: a test holds their digest. A new or changed protocol
gets a tree of its own, which only the newest defaults name.
"""

from typing import Any

Places = dict[str, Any]

HERE = ""
KEEP: Places = {HERE: "keep"}  # one of the protocol's words, numbers or switches
FIELD: Places = {HERE: "field"}  # the name of a field, which is kept if that key would be
LINK: Places = {HERE: "link"}  # the id that ties a tool's result to its call
FRAGMENT: Places = {HERE: "fragment"}  # in a stream, a part of a longer string

# Fragments at one place belong together if the objects around them agree on these.
CHANNEL_FIELDS = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex", "thought")


def _keep(names: str) -> Places:
    return dict.fromkeys(names.split(), KEEP)


_TYPED = _keep("type")
_NAMED = _keep("type name")
_ERROR = {"error": _keep("type code status")}

_SCHEMA = _keep("type format nullable") | {"required": FIELD, "$ref": FIELD}
_SCHEMA |= dict.fromkeys(("items", "prefix_items", "any_of", "one_of", "all_of", "additional_properties"), _SCHEMA)
_SCHEMA |= {name: {"*": _SCHEMA} for name in ("properties", "$defs", "definitions")}

_BLOCK = _keep("type name is_error") | {
    "id": LINK,
    "tool_use_id": LINK,
    "source": _keep("type media_type"),
    "cache_control": _keep("type ttl"),
    "citations": _TYPED,
    "caller": _TYPED,
    "content": _keep("type error_code tool_name") | {"source": _keep("type media_type"), "content": _TYPED},
}
_MESSAGE = _keep("type role model stop_reason") | {"content": _BLOCK, "usage": _keep("service_tier")}
ANTHROPIC = {
    **_MESSAGE,
    **_ERROR,
    **_keep("stream index anthropic_version"),
    "system": _BLOCK,
    "messages": _MESSAGE,
    "tools": _NAMED | {"input_schema": _SCHEMA},
    "tool_choice": _NAMED,
    "thinking": _TYPED,
    "output_config": {"format": _TYPED | {"schema": _SCHEMA}},
    "message": _MESSAGE,
    "content_block": _BLOCK,
    "delta": _keep("type stop_reason")
    | {"text": FRAGMENT, "thinking": FRAGMENT, "partial_json": FRAGMENT, "citation": _TYPED},
}

_FUNCTION = _keep("type name strict") | {"parameters": _SCHEMA}
_FORMAT = _keep("type name strict") | {"schema": _SCHEMA}
_CALLED = _keep("name") | {"arguments": FRAGMENT}
_TURN = {
    "role": KEEP,
    "content": FRAGMENT | _TYPED,
    **dict.fromkeys(("refusal", "reasoning", "reasoning_content"), FRAGMENT),
    "tool_call_id": LINK,
    "tool_calls": _keep("type index") | {"id": LINK, "function": _CALLED, "custom": _keep("name")},
    "function_call": _CALLED,
    "annotations": _TYPED,
    "reasoning_details": _TYPED,
}
CHAT = {
    **_ERROR,
    **_keep("model stream object service_tier reasoning_effort"),
    "messages": _TURN,
    "tools": _TYPED | {"function": _FUNCTION, "custom": _keep("name")},
    "functions": _FUNCTION,
    "tool_choice": KEEP | _TYPED | {"function": _keep("name")},
    "response_format": _TYPED | {"json_schema": _FORMAT},
    "choices": _keep("index finish_reason") | {"message": _TURN, "delta": _TURN},
}

_PART = _TYPED | {"annotations": _TYPED}
_ITEM = _keep("type role name status phase") | {
    "call_id": LINK,
    "content": _PART,
    "summary": _TYPED,
    "action": _TYPED,
    "output": _TYPED,
}
_RESPONSE = {
    **_ERROR,
    **_keep("model stream object status service_tier truncation include prompt_cache_retention"),
    "input": _ITEM,
    "output": _ITEM,
    "tools": _FUNCTION,
    "tool_choice": KEEP | _NAMED,
    "text": _keep("verbosity") | {"format": _FORMAT},
    "reasoning": _keep("effort summary context mode"),
    "incomplete_details": _keep("reason"),
}
RESPONSES = {
    **_RESPONSE,
    **_keep("type name sequence_number output_index content_index summary_index annotation_index"),
    "response": _RESPONSE,
    "item": _ITEM,
    "part": _PART,
    "annotation": _TYPED,
    "delta": FRAGMENT,
}

_CONTENT = {
    "role": KEEP,
    "parts": {
        "text": FRAGMENT,
        "thought": KEEP,
        **{name: {"name": KEEP, "id": LINK} for name in ("function_call", "function_response")},
        **{name: _keep("mime_type") for name in ("inline_data", "file_data")},
        "executable_code": _keep("language"),
        "code_execution_result": _keep("outcome"),
    },
}
_MODALITIES = ("prompt_tokens_details", "candidates_tokens_details", "cache_tokens_details")
GEMINI = {
    **_ERROR,
    "model_version": KEEP,
    "contents": _CONTENT,
    "system_instruction": _CONTENT,
    "tools": {"function_declarations": _FUNCTION | {"parameters_json_schema": _SCHEMA}},
    "tool_config": {"function_calling_config": _keep("mode allowed_function_names")},
    "generation_config": _keep("response_mime_type response_modalities")
    | {"response_schema": _SCHEMA, "response_json_schema": _SCHEMA},
    "candidates": _keep("index finish_reason") | {"content": _CONTENT, "safety_ratings": _keep("category")},
    "prompt_feedback": _keep("block_reason"),
    "usage_metadata": _keep("service_tier traffic_type") | {name: _keep("modality") for name in _MODALITIES},
}

_TOOL_USE = _NAMED | {"tool_use_id": LINK}
_CONVERSE_TURN = {
    "role": KEEP,
    "content": {
        "tool_use": _TOOL_USE,
        "tool_result": _keep("status") | {"tool_use_id": LINK},
        "cache_point": _TYPED,
        **{name: _keep("format") for name in ("image", "document", "video")},
    },
}
CONVERSE = {
    **_keep("role stop_reason content_block_index"),
    "messages": _CONVERSE_TURN,
    "output": {"message": _CONVERSE_TURN},
    "tool_config": {
        "tools": {"tool_spec": _keep("name") | {"input_schema": {"json": _SCHEMA}}},
        "tool_choice": {"tool": _keep("name")},
    },
    "start": {"tool_use": _TOOL_USE},
    "delta": {"text": FRAGMENT, "tool_use": {"input": FRAGMENT}, "reasoning_content": {"text": FRAGMENT}},
}
# InvokeModel carries each model's own format.
INVOKE = {
    **CHAT,
    **CONVERSE,
    **ANTHROPIC,
    **_keep("completion_reason"),
    **dict.fromkeys(("output_text", "generation"), FRAGMENT),
    "results": _keep("completion_reason"),
    "content_block_start": CONVERSE,
    "content_block_delta": CONVERSE,
    "content_block_stop": CONVERSE,
    "message_start": CONVERSE,
    "message_stop": CONVERSE,
}


# MCP has no path of its own: each message is told by its `jsonrpc` field and its method.
JSON_RPC = _keep("jsonrpc") | {"error": _keep("code")}
MCP_METHOD = (
    r"initialize|ping|(?:server|tools|prompts|resources|notifications|logging|completion|sampling|roots|elicitation"
    r"|tasks|subscriptions)(?:/[a-zA-Z_]{1,24}){1,2}"
)
_MCP_CONTENT = _keep("type mime_type") | {"resource": _keep("mime_type"), "annotations": _keep("audience")}
_MCP_TURN = _keep("role") | {"content": _MCP_CONTENT}
MCP = {
    **JSON_RPC,
    "method": KEEP,
    "params": _keep("name protocol_version level mode") | {"messages": _MCP_TURN, "requested_schema": _SCHEMA},
    "result": {
        **_MCP_TURN,
        **_keep("protocol_version is_error stop_reason action result_type"),
        "tools": _keep("name")
        | {"input_schema": _SCHEMA, "output_schema": _SCHEMA, "execution": _keep("task_support")},
        "prompts": _keep("name") | {"arguments": {"name": FIELD, "required": KEEP}},
        "contents": _keep("mime_type"),
        "messages": _MCP_TURN,
    },
}

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "TRACE", "CONNECT")
EVENT_NAMES = ("message", "error", "ping", "endpoint", "done")  # of server-sent events in any stream
AMAZON_EVENT_HEADERS = (b":event-type", b":content-type", b":message-type", b":exception-type", b":error-code")
# Keys that count as plain identifiers, though they are spelled otherwise.
STANDARD_KEYS = ("$ref", "$defs", "$schema", "$id", "@type", "@id", "@context", "amazon-bedrock-invocationMetrics")
# Parts of keys that are words, though they are as short or as hard to say as the scraps of a random id.
SHORT_WORDS = (
    "ai|as|at|by|db|do|ec|go|id|if|in|ip|is|kb|mb|gb|ms|my|no|of|ok|on|or|os|to|ts|up|us"
    "|cpc|cdn|css|csv|dns|gps|html|http|https|jwt|kms|llm|pdf|rds|sdk|sms|smtp|sns|sql|sqs|src|ssl|tcp|tls|ttl|vpc|xml"
)
CONNECTION_ERRORS = ("refused", "timed out", "timeout", "reset", "certificate", "closed", "disconnected")

_MEDIA_TYPE = (
    r"application/(?:(?:x-nd)?json|jsonl|x-amz-json-1\.[01]|vnd\.amazon\.eventstream|xml|pdf"
    r"|zip|octet-stream|x-www-form-urlencoded|(?:x-)?protobuf|grpc(?:-web)?(?:\+proto|\+json)?)"
    r"|text/(?:plain|html|csv|xml|markdown|event-stream)|image/(?:png|jpeg|gif|webp)|audio/(?:mpeg|wav)|video/mp4"
    r"|multipart/(?:form-data|mixed|related|alternative|byteranges)|\*/\*"
)
# The items of a header's value that are kept. The value of any other header is filler.
HEADER_VALUES = {
    "content-type": _MEDIA_TYPE,
    "accept": _MEDIA_TYPE,
    "connection": r"keep-alive|close|upgrade",
    "upgrade": r"websocket",
    "transfer-encoding": r"chunked",
    "te": r"trailers",
    "sec-websocket-version": r"13",
    "sec-websocket-protocol": r"mcp|realtime|json|graphql-ws|graphql-transport-ws",
    "grpc-status": r"\d\d?",
    "x-should-retry": r"true|false",
    "anthropic-version": r"\d{4}-\d\d-\d\d",
    "anthropic-beta": r"[a-z][a-z0-9-]{0,48}-\d{4}-?\d\d-?\d\d",
    "mcp-protocol-version": r"\d{4}-\d\d-\d\d",
    "x-amz-target": r"[A-Z]\w{1,48}\.[A-Z][A-Za-z0-9]{1,48}",
    "x-amzn-errortype": r"[A-Z][A-Za-z]{1,48}(?:Exception|Error)(?=:|$)",
}
# Headers that hold a quantity, on which a client may wait.
NUMBER_HEADERS = ("retry-after", "retry-after-ms")
# Headers that describe the original bytes: a client would check them against the filler.
DROPPED_HEADERS = (
    r":.*|content-(?:encoding|md5|digest)|(?:repr-)?digest|x-amz-(?:crc32|checksum-.*)|x-goog-hash|grpc-encoding"
    r"|sec-websocket-extensions|.*-bin"
)
