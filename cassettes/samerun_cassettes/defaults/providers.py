"""Facts about providers that only reports and framing use. They decide no match, and so have no version."""

# The starts of the names of headers that a client checks the body against.
BODY_CHECKSUMS = ("content-md5", "content-digest", "repr-digest", "x-amz-crc32", "x-amz-checksum-", "x-goog-hash")
# Past this many seconds in `retry-after`, OpenAI's SDK gives up rather than waits.
LONGEST_RETRY_AFTER = 120

# Fields of a token answer that say when it runs out.
EXPIRY_FIELDS = ("expires_in", "expires_at", "expires_on", "expiration", "expiry", "expiretime", "expires")

# Where a model call holds its prompt and its tools, across Anthropic, OpenAI, Gemini, Bedrock, Cohere and Ollama.
PROMPT_FIELDS = (
    "messages",
    "system",
    "input",
    "instructions",
    "prompt",
    "contents",
    "systemInstruction",
    "system_instruction",
    "inputText",
)
TOOL_FIELDS = ("tools", "tool_choice", "toolConfig", "tool_config", "functions")
# A field, a `type` or a `role` with one of these names holds the result of a tool.
TOOL_RESULT_MARKS = (
    "tool_result",
    "tool",
    "function_call_output",
    "functionResponse",
    "function_response",
    "toolResult",
)
MODEL_IN_PATH = r"/(?:models?|deployments)/[^/:]+"
# What is new in every answer of a model, or of JSON-RPC, and so is no drift.
FRESH_ANSWER_FIELDS = frozenset({"id", "request_id", "created", "created_at", "system_fingerprint", "usage"})
# The end of a path that takes a prompt, and only measures it.
ONLY_COUNTS = r"(?i)(?:count[-_]?tokens|input_tokens|tokenize)/?$"
