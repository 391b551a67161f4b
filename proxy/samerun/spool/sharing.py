"""Finds the calls that other runs may need: those that belong to a process, or to nobody that is known."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from samerun_addons.fleet.archive import Origin
from samerun_cassettes.config import Config, StoreTier
from samerun_cassettes.model import Call, Request
from samerun_cassettes.privacy import tiers
from samerun_cassettes.protocols import stdio
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import forms

_LONGEST = 64 * 1024  # of a token request or a key set
_OF_ONE_USER = ("authorization_code", "password")  # grants that sign a person in, which no process caches
_DISCOVERY = ("/.well-known/openid-configuration", "/.well-known/oauth-authorization-server")
# An MCP client asks these once, in whichever run comes first.
_OF_A_CONNECTION = ("initialize", "notifications/initialized", "server/discover", "tools/list")


class SharedCall(NamedTuple):
    """A call that runs may need besides their own. A `refresh` counts only if it repeats a process call."""

    kind: Literal["process", "overlap", "refresh"]
    call: Call
    address: str
    tier: StoreTier
    started: float
    owner: str = ""  # the token of a run that has the call among its own


def _sets_up_a_server(call: Call) -> bool:
    if not stdio.is_stdio(call.request):
        return False
    return stdio.is_server(call) or stdio.parsed(call.request.body).get("method") in _OF_A_CONNECTION


def _asks_for_token(request: Request) -> bool:
    if len(request.body) > _LONGEST or (b"grant_type" not in request.body and "grant_type" not in request.url):
        return False
    if isinstance(tree := jsontext.parse(request.body), dict):
        grant = tree.get("grant_type")
    else:
        encoded = request.body + b"&" + request.url.partition("?")[2].encode(errors="replace")
        grant = (dict(forms.fields(encoded)).get(b"grant_type") or b"").decode("latin-1")
    return bool(grant) and grant not in _OF_ONE_USER


def _gives_keys(call: Call) -> bool:
    """Whether a GET gave a key set, or a token, as a cloud's metadata service does."""
    body = call.response.body if call.response and call.request.method == "GET" else b""
    if len(body) > _LONGEST or not (b'"kty"' in body or b'"access_token"' in body):
        return False
    tree = jsontext.parse(body)
    return isinstance(tree, dict) and ("keys" in tree or {"access_token", "token_type"} <= tree.keys())


def _is_cached(call: Call, config: Config) -> bool:
    """Whether a process would keep the answer for its later runs."""
    request = call.request
    if (choice := config.rules(request).shared) is not None:
        return choice and call.is_repeatable
    is_token_or_key = _asks_for_token(request) or _gives_keys(call) or request.url.endswith(_DISCOVERY)
    return (is_token_or_key or _sets_up_a_server(call)) and call.is_repeatable


def _as_cached(shared: SharedCall, config: Config) -> SharedCall:
    return shared._replace(kind="process", tier=tiers.of_host(config.rules(shared.call.request)))  # it quotes no run


def as_overlap(call: Call, origin: Origin) -> SharedCall:
    return SharedCall("overlap", call, origin.address, origin.tier, origin.started)


def of_overlap_call(call: Call, origin: Origin, config: Config) -> list[SharedCall]:
    """It is an overlap call even if a process would cache it: its failure may be one run's."""
    shared = as_overlap(call, origin)
    return [_as_cached(shared, config), shared] if _is_cached(call, config) else [shared]


def of_own_call(call: Call, origin: Origin, owner: str, config: Config) -> tuple[Call, SharedCall | None]:
    """A call as the run that made it is to store it, and as others may need it."""
    is_cached = _is_cached(call, config)
    own = replace(call, shared="process") if is_cached else call
    if origin.shared == "overlap":  # it comes a second time, as that
        return own, None
    shared = SharedCall(
        "process" if origin.shared else "refresh", call, origin.address, origin.tier, origin.started, owner
    )
    if is_cached:
        return own, _as_cached(shared, config)
    return own, shared if call.is_repeatable and not origin.has_id else None
