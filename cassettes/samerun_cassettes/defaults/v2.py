"""What the second release adds."""

from dataclasses import replace

from samerun_cassettes.defaults import coding_agents, headers, side_traffic
from samerun_cassettes.defaults.secrets import SECRETS_2
from samerun_cassettes.defaults.table import ModelApi
from samerun_cassettes.defaults.v1 import V1

_NAMES_A_MODEL = r"/(?:models?|deployments)/(?:(?!/(?:models?|deployments)/).){1,2048}"
_GENERATES = r"(?i:/(?:responses|completions?|complete|generate|chat|invoke(?:-with-response-stream)?)|generateContent)"
_PROMPTS = ("contents", "input", "prompt", "inputText", "message", "previous_response_id")

# Cohere, Ollama, gateways and the like. `model` and `input` alone are as likely a tool's fields, so the path has a say.
_OTHER_MODEL_APIS = (
    ModelApi("", ("model", "messages.role")),
    ModelApi(_NAMES_A_MODEL, ("messages.role",)),
    ModelApi(_GENERATES, ("messages.role",)),
    *[ModelApi(_GENERATES, ("model", prompt)) for prompt in _PROMPTS],
    *[ModelApi(_NAMES_A_MODEL + _GENERATES, (prompt,)) for prompt in _PROMPTS],
)

V2 = replace(
    V1,
    number=2,
    trace_uploads=(),
    side_calls=side_traffic.SIDE_CALLS,
    agent_calls=coding_agents.AGENT_CALLS,
    cached_downloads=side_traffic.CACHED_DOWNLOADS,
    built_in_under_paths=True,
    json_for_any_type=True,
    header_families=headers.FAMILIES,
    loose_headers=headers.LOOSE_MEMBERS,
    noise_headers=headers.NOISE,
    implied_headers=(*V1.implied_headers, *headers.IMPLIED),
    made_up_headers=headers.MADE_UP_HEADERS,
    aws_made_up_fields=headers.AWS_MADE_UP_FIELDS,
    blocked_diverges=True,
    uses_library=True,
    binds_folders=True,
    descends_into_strings=True,
    secret_rules=SECRETS_2,
    model_apis=(*V1.model_apis, *_OTHER_MODEL_APIS),
)
