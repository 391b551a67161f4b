"""What frameworks send on their own, beside the agent's work.

A skipped call is never compared, so a rule that is too wide lets a changed run pass. These services also give an agent
its prompts and flags, from neighbouring paths and at times from the same one. So each rule has a method and a whole
path, and whatever is not listed is recorded like any other call.
"""

from types import MappingProxyType

from samerun_cassettes.defaults.table import SideCall
from samerun_cassettes.defaults.v1 import V1

_OTLP = "/v1/(?:traces|metrics|logs)"
_LANGSMITH, _LANGSMITH_API = "*api.smith.langchain.com", "(?:/api/v1)?"
_LANGFUSE, _LOGFIRE, _POSTHOG = "*.langfuse.com", "logfire-*.pydantic.dev", "*.posthog.com"

_UPLOADS = (
    SideCall("POST", "api.openai.com", "/v1/traces/ingest"),
    SideCall("POST", _LANGSMITH, f"{_LANGSMITH_API}/runs(?:/batch|/multipart)?|/otel{_OTLP}"),
    SideCall("PATCH", _LANGSMITH, f"{_LANGSMITH_API}/runs/[0-9a-f-]{{36}}"),
    SideCall("POST", _LANGFUSE, f"/api/public/otel{_OTLP}"),
    SideCall("POST", _LANGFUSE, "/api/public/ingestion", answer='{"successes":[],"errors":[]}'),
    SideCall("POST", _LANGFUSE, "/api/public/scores", answer='{"id":"skipped"}'),
    SideCall("POST", _LOGFIRE, _OTLP),
    SideCall("POST", "telemetry.crewai.com", ".*"),
    SideCall("POST", _POSTHOG, f"/batch|/capture|/e|/i/v0/e|/i{_OTLP}"),
    SideCall("POST", _POSTHOG, "/i/v1/(?:analytics|ai)/events", answer='{"results":{}}'),
    SideCall("POST", "*", r"/api/[0-9]+/envelope"),  # Sentry, which many host themselves
    SideCall("POST", "*.sentry.io", f"/api/[0-9]+/(?:store|integration/otlp{_OTLP})"),
    SideCall("POST", "*:4318", _OTLP),
    SideCall("POST", "*", r"/opentelemetry\.proto\.collector\.[\w.]+/Export"),
)

# An uploader's own thread asks these, if the process lives long enough. No answer of theirs reaches the agent.
_BACKGROUND = (
    SideCall("GET", _LANGSMITH, f"{_LANGSMITH_API}/info"),
    SideCall("GET", _LOGFIRE, "/v1/info", answer='{"project_name":"skipped","project_url":""}'),
    # It says only when to read the variables again. After a 200 that ends, the client would do so at once.
    SideCall("GET", _LOGFIRE, "/v1/variable-updates", status=404, answer="{}"),
)

SIDE_CALLS = (*_UPLOADS, *_BACKGROUND)

CACHED_DOWNLOADS = MappingProxyType(
    {**V1.cached_downloads, "genai-prices.pydantic.dev/*": ("genai-prices", "switch its price updates off")}
)
