"""The rules of the first release, and of every file that names none. They never change: a test holds their digest."""

from types import MappingProxyType

from samerun_cassettes.defaults import places
from samerun_cassettes.defaults.table import Defaults, ModelApi

_BEDROCK_MODEL = r"/model/((?:(?!/model/).){1,2048})"  # an ARN has slashes; the bounds keep a search linear

V1 = Defaults(
    number=1,
    counted_headers=("range", "anthropic-version", "anthropic-beta", "x-amz-target"),
    implied_headers=("anthropic-version",),
    presigned=MappingProxyType(
        {
            "x-amz-signature": ("x-amz-date", "x-amz-expires", "x-amz-credential", "x-amz-security-token"),
            "x-goog-signature": ("x-goog-date", "x-goog-expires", "x-goog-credential"),
            "signature": ("expires", "awsaccesskeyid", "googleaccessid", "key-pair-id", "x-amz-security-token"),
            "sig": ("st", "se", "skt", "ske"),
        }
    ),
    presigned_only_with=MappingProxyType(
        {"signature": ("awsaccesskeyid", "googleaccessid", "key-pair-id"), "sig": ("sv",)}
    ),
    aws_headers=frozenset({"x-amz-target", "x-amz-date", "amz-sdk-invocation-id"}),
    aws_idempotency_tokens=frozenset({"clienttoken", "clientrequesttoken", "idempotencytoken", "idempotencykey"}),
    mcp_meta=("traceparent", "tracestate", "baggage"),
    secret_headers=frozenset(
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
    ),
    secret_subprotocols=("openai-insecure-api-key.", "xai-client-secret."),
    secret_fields=(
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
    ),
    oauth_fields=("assertion", "code", "code_verifier", "subject_token"),
    key_query_hosts=(".googleapis.com", ".google.com"),
    trace_uploads=(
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
    ),
    cached_downloads=MappingProxyType(
        {
            "openaipublic.blob.core.windows.net/*encodings/*": (
                "tiktoken",
                "point TIKTOKEN_CACHE_DIR at a filled cache",
            ),
            "raw.githubusercontent.com/BerriAI/litellm/*": (
                "litellm",
                "set LITELLM_LOCAL_MODEL_COST_MAP=True and LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
            ),
            "raw.githubusercontent.com/pydantic/genai-prices/*": ("genai-prices", "switch its price updates off"),
            "huggingface.co/*/resolve/*/tokenizer*": (
                "tokenizers",
                "fill the cache under HF_HOME and set HF_HUB_OFFLINE=1",
            ),
        }
    ),
    model_apis=(
        ModelApi(r"(?:/v1)?/messages(?:/count_tokens)?", ("model", "messages"), places.ANTHROPIC),
        ModelApi(
            r"/models/([^/]+):(?:rawPredict|streamRawPredict)", ("anthropic_version", "messages"), places.ANTHROPIC
        ),
        ModelApi(r"(?:/v1)?/chat/completions", ("messages",), places.CHAT),
        ModelApi(r"(?:/v1)?/responses", ("model", "input"), places.RESPONSES),
        ModelApi(r"/v1/responses", ("input",), places.RESPONSES),
        ModelApi(
            r"/models/([^/]+):(?:generateContent|streamGenerateContent|countTokens)", ("contents",), places.GEMINI
        ),
        ModelApi(_BEDROCK_MODEL + "/converse(?:-stream)?", ("messages",), places.CONVERSE),
        *[
            ModelApi(_BEDROCK_MODEL + "/invoke(?:-with-response-stream)?", (mark,), places.INVOKE)
            for mark in ("messages", "prompt", "inputText")
        ],
    ),
)
