"""The words for what a run did that its calls do not hold, each with its remedy. It does no I/O."""

import json
import re
from collections.abc import Iterable, Sequence

from samerun_cassettes.model import Uncaptured, UncapturedKind
from samerun_cassettes.words import listed

TO_USE_THE_PROXY = (
    "samerun records a static or Go program only if it obeys HTTPS_PROXY: have it do so, "
    "or name it under `commands:` if it is a tool"
)


def of_kind(noted: Iterable[Uncaptured], kind: UncapturedKind) -> list[Uncaptured]:
    return [one for one in noted if one.kind == kind]


def to_allow(address: str) -> str:
    host, _, port = address.rpartition(":")
    if host == "localhost":
        return f"run it on this machine and add --allow-port {port}"
    return f"point the agent at one on localhost and add --allow-port {port}"


def commands_rule(servers: Iterable[Uncaptured]) -> str:
    """One line of samerun.yaml."""
    globs: dict[str, str] = {}
    for server in servers:
        bare = re.sub(r"(?<=.)[@:].*|\.(\w{2}|[cm]js|jar)$", "", server.what.lower())  # with no version or suffix
        name = re.sub(r"[^a-z0-9]+", "_", bare).strip("_") or "tool"
        globs[f"{name}_{len(globs) + 1}" if name in globs else name] = json.dumps(f"*{server.what}*")
    return f"commands: {{{', '.join(f'{name}: {glob}' for name, glob in globs.items())}}}"


def _mcp_note(noted: Iterable[Uncaptured], consequence: str) -> list[str]:
    if not (servers := of_kind(noted, "mcp")):
        return []
    return [
        f"a subprocess speaks MCP ({listed(one.what for one in servers)}) and {consequence}; "
        f"add this to samerun.yaml and record again: {commands_rule(servers)}"
    ]


def of_replay(noted: Iterable[Uncaptured]) -> list[str]:
    """Connections are left to the seal, which knows what it blocked."""
    return _mcp_note(noted, "ran for real")


def of_recording(noted: Sequence[Uncaptured]) -> list[str]:
    """What failed in the recording fails likewise in a replay, and so needs no word."""
    notes = []
    if addresses := [one.what for one in of_kind(noted, "connection")]:
        notes.append(
            f"not recorded: the connection to {listed(addresses)}, which is not HTTP. "
            f"A sealed replay blocks it; if it is a database, {to_allow(addresses[0])}"
        )
    if bypasses := listed(f"{one.by} to {one.what}" for one in of_kind(noted, "bypass")):
        notes.append(f"not recorded: a connection that went round the proxy, from {bypasses}. {TO_USE_THE_PROXY}")
    if programs := listed(one.what for one in of_kind(noted, "static")):
        notes.append(f"{programs} has an HTTP client, and may have gone round the proxy unseen. {TO_USE_THE_PROXY}")
    if early := listed(one.what for one in of_kind(noted, "early")):
        notes.append(
            f"the agent asked its own server at {early} through the proxy before it listened. Those failures are "
            "recorded, and a replay expects as many; wait for the server with a plain connection instead"
        )
    return notes + _mcp_note(noted, "is not recorded, so a replay runs it for real")
