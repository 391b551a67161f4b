"""What the `samerun_run` fixture gives a test."""

import base64
from typing import Any, NamedTuple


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


def run_of(described: dict[str, Any]) -> RecordedRun:
    turns = [
        IngressRequest(turn["method"], turn["url"], turn["headers"], base64.b64decode(turn["content"]))
        for turn in described["turns"]
    ]
    return RecordedRun(described["labels"], turns[-1] if turns else None, tuple(turns[:-1]))
