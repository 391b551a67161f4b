"""What the `samerun_run` fixture gives a test."""

from typing import NamedTuple

from samerun_cassettes.ingress import headers_to_send
from samerun_cassettes.model import Cassette, Request, header


class IngressRequest(NamedTuple):
    """The fields are named as httpx's `request` names its arguments. `url` is the path and the query."""

    method: str
    url: str
    headers: dict[str, str]
    content: bytes


class RecordedRun(NamedTuple):
    labels: dict[str, str]
    request: IngressRequest | None = None
    earlier: tuple[IngressRequest, ...] = ()


def _to_send(request: Request) -> IngressRequest:
    headers = {name.lower(): header(request.headers, name.lower()) for name, _ in headers_to_send(request)}
    return IngressRequest(request.method, request.target, headers, request.body)


def run_of(cassette: Cassette) -> RecordedRun:
    labels, outcome = dict(cassette.run.labels), cassette.outcome
    if not (outcome and outcome.ingress):
        return RecordedRun(labels)
    earlier = tuple(_to_send(turn.request) for turn in outcome.earlier)
    return RecordedRun(labels, _to_send(outcome.ingress.request), earlier)
