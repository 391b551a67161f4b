"""Tells a request for a model's answer from any other, by the defaults' table of model APIs."""

import re
from typing import Any

from samerun_cassettes.defaults import newest, providers
from samerun_cassettes.model import Request
from samerun_cassettes.syntax import jsontext

_ONLY_COUNTS = re.compile(providers.ONLY_COUNTS)


def json_of(request: Request) -> dict[str, Any] | None:
    """The parsed body of a model call. None for any other request, such as one for embeddings."""
    path = request.path
    if request.method != "POST" or _ONLY_COUNTS.search(path):
        return None
    body = jsontext.parse(request.body)
    if isinstance(body, dict) and any(api.route_in(path, body) for api in newest().model_apis):
        return body
    return None


def is_model_call(request: Request) -> bool:
    return json_of(request) is not None
