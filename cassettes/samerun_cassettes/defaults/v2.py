"""What the second release adds."""

from dataclasses import replace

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

V2 = replace(V1, number=2, blocked_diverges=True, model_apis=(*V1.model_apis, *_OTHER_MODEL_APIS))
