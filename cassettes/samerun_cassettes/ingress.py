"""The request that started a run: the session and labels that it names, and what of it is sent again."""

from collections.abc import Mapping

from samerun_cassettes.config import header_named
from samerun_cassettes.model import Headers, Request, header, without
from samerun_cassettes.syntax import jsonpaths, jsontext
from samerun_cassettes.words import clip

LONGEST_LABEL = 200

_FRAMING = ("content-length", "transfer-encoding", "connection", "expect", "keep-alive", "te", "upgrade")


def headers_to_send(request: Request) -> Headers:
    """All but those that frame it, which the client that sends it again sets for itself."""
    return without(request.headers, *_FRAMING)


def value_at(source: str, request: Request) -> str:
    """The text, number or switch at a JSONPath or in a header:NAME; empty if there is none."""
    if name := header_named(source):
        return header(request.headers, name).encode("latin-1", "replace").decode(errors="replace").strip()
    tree = jsontext.parse(request.body)
    value = None if tree is None else next(iter(jsonpaths.find(tree, [source]).values()), None)
    if value is None or isinstance(value, dict | list):
        return ""
    return value if isinstance(value, str) else jsontext.dump(value).decode()


def labels_of(sources: Mapping[str, str], request: Request) -> dict[str, str]:
    values = {name: value_at(source, request) for name, source in sources.items()}
    return {name: clip(value, LONGEST_LABEL) for name, value in values.items() if value}
