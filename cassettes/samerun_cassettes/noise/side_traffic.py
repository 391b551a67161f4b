"""Side traffic is what an agent sends beside its work: telemetry, feature flags, checks for an update."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from samerun_cassettes.config import Config, host_matches
from samerun_cassettes.defaults import newest, providers
from samerun_cassettes.model import Call, Request
from samerun_cassettes.syntax import jsontext

_ID_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)[^/]{8,}")
_REPORTS = re.compile(
    r"(?<![a-z])(?:telemetry|metrics?|analytics|event_logging|traces|otlp|otel|logs?|beacon|collect|track|heartbeat"
    r"|statsig|sentry|posthog|datadoghq|rgstr)(?![a-z])"
)
_ASKS = re.compile(r"(?<![a-z])(?:flags?|features?|eval|experiments?|updates?|latest|version|settings|hello)(?![a-z])")
_UPDATES = re.compile(r"(?<![a-z])(?:updates?|latest|versions?|releases?|dist-tags|pypi)(?![a-z])")
_LONGEST_RECEIPT = 64


class Route(NamedTuple):
    """Requests of one purpose. `path` is a glob, with a star for each id."""

    host: str
    method: str
    path: str

    @property
    def is_named_as_report(self) -> bool:
        return bool(_REPORTS.search(f"{self.host}{self.path}".lower()))

    @property
    def is_named_as_side(self) -> bool:
        return self.is_named_as_report or bool(_ASKS.search(f"{self.host}{self.path}".lower()))


def route_of(request: Request, config: Config) -> Route:
    path = _ID_SEGMENT.sub("*", re.sub(r"[*?\[]", r"[\g<0>]", request.path))
    return Route(config.rules(request).alias or request.host, request.method, re.sub(r"\s", "?", path))


def is_work(request: Request) -> bool:
    """Whether it asks a model, or talks to a tool. That is never side traffic."""
    if request.protocol in ("websocket", "command") or request.url.startswith("stdio:"):
        return True
    tree = jsontext.parse(request.body)
    return isinstance(tree, dict) and any(name in tree for name in (*providers.PROMPT_FIELDS, "jsonrpc"))


def are_repeats(calls: Sequence[Call]) -> bool:
    """Whether each asks what the first did, and learns nothing more."""
    seen = {(call.request.url, call.response and (call.response.status, call.response.body)) for call in calls}
    return len(seen) == 1 and not is_work(calls[0].request)


def tells_nothing(call: Call) -> bool:
    """Whether the answer is a failure or a mere receipt, so that a skipped call's empty answer does as well."""
    return call.failed or (call.response is not None and len(call.response.body) <= _LONGEST_RECEIPT)


def is_named_as_side(request: Request) -> bool:
    return Route(request.host, request.method, request.path).is_named_as_side


def may_be_cached(request: Request) -> bool:
    """Whether it is a GET that is named like a check for updates, or is one of the known downloads."""
    if request.method != "GET" or is_work(request):
        return False
    is_download = any(host_matches(glob, request.host, request.path) for glob in newest().cached_downloads)
    return is_download or bool(_UPDATES.search(f"{request.host}{request.path}".lower()))
