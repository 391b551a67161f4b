"""What samerun knows of providers, protocols and frameworks without being told. Data only; names are lower case."""

# Headers that change what a request means.
KEY_HEADERS = ("range", "anthropic-version", "anthropic-beta", "x-amz-target")
# Of those, the ones that an SDK adds to every request, and that a hand-written call may leave out.
IMPLIED_HEADERS = ("anthropic-version",)

# A query with one of these fields is presigned. Its signature and dates then do not count; the first is a secret.
PRESIGNED = {
    "x-amz-signature": ("x-amz-date", "x-amz-expires", "x-amz-credential", "x-amz-security-token"),
    "x-goog-signature": ("x-goog-date", "x-goog-expires", "x-goog-credential"),
    "signature": ("expires", "awsaccesskeyid", "googleaccessid", "key-pair-id", "x-amz-security-token"),
    "sig": ("st", "se", "skt", "ske"),
}
# `signature` and `sig` are ordinary words, so they mark a presigned URL only beside one of these.
PRESIGNED_ONLY_WITH = {"signature": ("awsaccesskeyid", "googleaccessid", "key-pair-id"), "sig": ("sv",)}

AWS_HEADERS = frozenset({"x-amz-target", "x-amz-date", "amz-sdk-invocation-id"})
AWS_IDEMPOTENCY_TOKENS = frozenset({"clienttoken", "clientrequesttoken", "idempotencytoken", "idempotencykey"})

# The trace context in MCP's `_meta`, which is new on every run.
MCP_META = ("traceparent", "tracestate", "baggage")
# In the `_meta` of a subscription's events: the id of the request that opened it.
MCP_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

# The starts of the names of headers that a client checks the body against.
BODY_CHECKSUMS = ("content-md5", "content-digest", "repr-digest", "x-amz-crc32", "x-amz-checksum-", "x-goog-hash")
# Past this many seconds in `retry-after`, OpenAI's SDK gives up rather than waits.
LONGEST_RETRY_AFTER = 120

SECRET_HEADERS = frozenset(
    {
        "authorization",
        "proxy-authorization",
        "api-key",
        "apikey",
        "x-api-key",
        "x-api-token",
        "x-apikey",
        "x-access-token",
        "x-auth-token",
        "x-amz-security-token",
        "x-amz-server-side-encryption-customer-key",
        "x-amz-copy-source-server-side-encryption-customer-key",
        "x-aws-ec2-metadata-token",
        "x-goog-api-key",
        "x-functions-key",
        "x-subscription-token",
        "x-vault-token",
        "x-portkey-api-key",
        "x-sentry-auth",
        "cf-access-client-secret",
        "cf-aig-authorization",
        "dd-api-key",
        "dd-application-key",
        "helicone-auth",
        "ocp-apim-subscription-key",
        "private-token",
        "xi-api-key",
    }
)
# A WebSocket client that cannot set headers offers its key as a subprotocol, after one of these.
SECRET_SUBPROTOCOLS = ("openai-insecure-api-key.", "xai-client-secret.")
# In a query, a form or JSON. Narrow on purpose: requests that differ only in one of these match.
SECRET_FIELDS = (
    "access_token",
    "accesstoken",
    "api-key",
    "api_key",
    "apikey",
    "auth_token",
    "authorization",
    "authorization_token",
    "aws_secret_access_key",
    "aws_session_token",
    "client_assertion",
    "client_secret",
    "clientsecret",
    "id_token",
    "password",
    "private_key",
    "refresh_token",
    "refreshtoken",
    "secret_key",
    "secretaccesskey",
    "sessiontoken",
    "subscription-key",
    "x-amz-credential",
    "x-amz-security-token",
    "x-amz-signature",
    "x-api-key",
    "x-goog-credential",
    "x-goog-signature",
)
# Form fields that are secret in an OAuth token request, which has a `grant_type`.
OAUTH_FIELDS = ("assertion", "code", "code_verifier", "subject_token")
# Hosts on which `?key=` is a credential.
KEY_QUERY_HOSTS = (".googleapis.com", ".google.com")
# Fields of a token answer that say when it runs out.
EXPIRY_FIELDS = ("expires_in", "expires_at", "expires_on", "expiration", "expiry", "expiretime", "expires")

# Skipped: forwarded but not recorded, and answered with an empty success in replay.
TRACE_UPLOADS = (
    "api.openai.com/v1/traces/ingest",
    "*api.smith.langchain.com/info",
    "*api.smith.langchain.com/runs/batch",
    "*api.smith.langchain.com/runs/multipart",
    "*api.smith.langchain.com/otel/*",
    "*.langfuse.com/api/public/ingestion",
    "*.langfuse.com/api/public/otel/*",
    "logfire-*.pydantic.dev/v1/*",
    "telemetry.crewai.com",
    "*.i.posthog.com/batch*",
    "*:4318/v1/traces",
    "*:4318/v1/metrics",
    "*:4318/v1/logs",
    "*/opentelemetry.proto.collector.*",
)

# Optional: a library fetches these once and then reads its cache. Each has the library, and how to do without the call.
CACHED_DOWNLOADS = {
    "openaipublic.blob.core.windows.net/*encodings/*": ("tiktoken", "point TIKTOKEN_CACHE_DIR at a filled cache"),
    "raw.githubusercontent.com/BerriAI/litellm/*": (
        "litellm",
        "set LITELLM_LOCAL_MODEL_COST_MAP=True and LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
    ),
    "raw.githubusercontent.com/pydantic/genai-prices/*": ("genai-prices", "switch its price updates off"),
    "huggingface.co/*/resolve/*/tokenizer*": ("tokenizers", "fill the cache under HF_HOME and set HF_HUB_OFFLINE=1"),
}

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
