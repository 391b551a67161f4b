"""The built-in rules that decide how a run is recorded, scrubbed, shaped and matched. Names are lower case."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from samerun_cassettes.defaults.places import Places
from samerun_cassettes.defaults.secrets import SecretRules


class ModelApi(NamedTuple):
    """One way to ask a model."""

    path: str  # a pattern for the end of the path; its group, if it has one, is the model
    marks: tuple[str, ...]  # the body has all of these fields; `a.b` is a list `a` in which some item has `b`
    places: Places | None = None  # where a shape keeps its values; with None it keeps neither these nor the path

    def route_in(self, path: str, body: dict[str, Any]) -> re.Match[str] | None:
        return re.search(self.path + "/?$", path) if all(_has(body, mark) for mark in self.marks) else None


class MadeUp(NamedTuple):
    """A header or field that an SDK fills in afresh if the agent does not. A value of any other form counts."""

    name: str
    value: str  # a pattern for all of what the SDK makes up
    operation: str = ".*"  # a pattern for all of AWS's name for the operation, or else of `METHOD PATH`


def _has(body: dict[str, Any], mark: str) -> bool:
    name, _, inner = mark.partition(".")
    if not inner:
        return name in body
    items = body.get(name)
    return isinstance(items, list) and any(isinstance(item, dict) and inner in item for item in items)


class SideCall(NamedTuple):
    """A request that is skipped: forwarded but not recorded, and answered in a replay without being compared."""

    method: str
    host: str  # a glob
    path: str  # a pattern for the whole path, less a last slash
    status: int = 200
    answer: str = ""  # JSON, for a client that cannot parse an empty success


class AgentCall(NamedTuple):
    """Rules for some requests of one program. The lists are those of a `hosts` entry."""

    user_agent: str  # a pattern for its start
    host: str  # a glob
    path: str  # a pattern for the whole path
    # Side traffic is skipped, unless its answer can change the prompt. Then either run may be alone in asking.
    side: Literal["", "optional", "skip"] = ""
    ignore: tuple[str, ...] = ()
    ignore_headers: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()
    bind_text: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    unordered_text: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Defaults:
    """Compared and hashed by identity, so that what is compiled from it can be cached."""

    number: int

    # Headers that change what a request means.
    counted_headers: tuple[str, ...]
    # Of those, the ones that an SDK adds to every request, and that a hand-written call may leave out.
    implied_headers: tuple[str, ...]
    # Globs of more headers that count, but for the loose members, and for noise, which is not even warned of.
    header_families: tuple[str, ...] = ()
    loose_headers: tuple[str, ...] = ()
    noise_headers: tuple[str, ...] = ()
    made_up_headers: tuple[MadeUp, ...] = ()
    aws_made_up_fields: tuple[MadeUp, ...] = ()
    # A query with one of these fields is presigned. Its signature and dates then do not count; the first is a secret.
    presigned: Mapping[str, tuple[str, ...]]
    # `signature` and `sig` are ordinary words, so they mark a presigned URL only beside one of these.
    presigned_only_with: Mapping[str, tuple[str, ...]]
    # A request with one of these headers is to AWS, whose SDKs make up these fields.
    aws_headers: frozenset[str]
    aws_idempotency_tokens: frozenset[str]
    # The trace context in MCP's `_meta`, which is new on every run.
    mcp_meta: tuple[str, ...]

    secret_headers: frozenset[str]
    # A WebSocket client that cannot set headers offers its key as a subprotocol, after one of these.
    secret_subprotocols: tuple[str, ...]
    # In a query, a form or JSON. Narrow on purpose: requests that differ only in one of these match.
    secret_fields: tuple[str, ...]
    # Form fields that are secret in an OAuth token request, which has a `grant_type`.
    oauth_fields: tuple[str, ...]
    # Hosts on which `?key=` is a credential.
    key_query_hosts: tuple[str, ...]
    # Credentials beyond these lists: by the words of a name, by form, and by the environment's values.
    secret_rules: SecretRules | None = None

    # Globs that are skipped: forwarded but not recorded, and answered with an empty success in replay.
    trace_uploads: tuple[str, ...]
    # Skipped too, by method and whole path.
    side_calls: tuple[SideCall, ...] = ()
    # Rules for coding agents, which are known by their user agent.
    agent_calls: tuple[AgentCall, ...] = ()
    # Whether the built-in entries still hold under an entry of `hosts` that names a path.
    built_in_under_paths: bool = False
    # Whether a skipped call that accepts any type is answered `{}`, and not only one that names JSON.
    json_for_any_type: bool = False
    # Optional: a library fetches these once and then reads its cache. Each has the library, and how to do without it.
    cached_downloads: Mapping[str, tuple[str, str]]

    # Whether a connection that the seal blocked is a divergence, or only a warning.
    blocked_diverges: bool = False
    # Whether a replay's agent gets the preloaded library, unless the command says otherwise.
    uses_library: bool = False

    # Whether the working folder, home and temporary folder of a replay are paired with the recording's.
    binds_folders: bool = False
    # Whether a rule's JSONPath with `..` also searches JSON inside strings, and JSON Lines.
    descends_into_strings: bool = False

    # What is a model call. The first entry that fits counts.
    model_apis: tuple[ModelApi, ...]
