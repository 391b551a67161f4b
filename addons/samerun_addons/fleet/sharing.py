"""Finds the calls that belong to a process, or to nobody that is known, and hands them to the archive."""

import time

from msgspec.structs import replace

from samerun_addons import refusals, run_id
from samerun_addons.exchange import Exchange
from samerun_addons.fleet.archive import Archive, SharedCall
from samerun_addons.recording.tee import Tee
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Request, Shared
from samerun_cassettes.privacy import tiers
from samerun_cassettes.protocols import stdio
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import forms

_LONGEST = 64 * 1024  # of a token request or a key set
_OF_ONE_USER = ("authorization_code", "password")  # grants that sign a person in, which no process caches
_DISCOVERY = ("/.well-known/openid-configuration", "/.well-known/oauth-authorization-server")
# An MCP client asks these once, in whichever run comes first.
_OF_A_CONNECTION = ("initialize", "notifications/initialized", "server/discover", "tools/list")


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


class Sharing:
    def __init__(self, archive: Archive, config: Config) -> None:
        self.open: dict[Tee, SharedCall] = {}  # overlap calls, each with all but its answer
        self._archive, self._config = archive, config

    def is_cached(self, call: Call) -> bool:
        """Whether a process would keep the answer for its later runs."""
        request = call.request
        if (choice := self._config.rules(request).shared) is not None:
            return choice and call.is_repeatable
        is_token_or_key = _asks_for_token(request) or _gives_keys(call) or request.url.endswith(_DISCOVERY)
        return (is_token_or_key or _sets_up_a_server(call)) and call.is_repeatable

    def own_call(self, call: Call, origin: SharedCall, *, shared: Shared, has_id: bool) -> Call:
        """Shares a call that a run has made, if others may need it. Gives it as that run is to store it."""
        if self.is_cached(call):
            if shared != "overlap":  # which `watch` shares
                self._share_cached(origin._replace(call=call))
            return replace(call, shared="process")
        if call.is_repeatable and not has_id and shared != "overlap":
            self._archive.share(origin._replace(call=call, kind="process" if shared else "refresh"))
        return call

    def watch(self, exchange: Exchange, origin: SharedCall) -> None:
        """Takes an overlap call. It is one even if a process would cache it: its failure may be this run's."""
        request = replace(exchange.request, headers=run_id.removed(exchange.request.headers))
        tee: Tee = Tee(request, time.monotonic(), lambda result: self._ended(tee, result))
        self.open[tee] = origin
        exchange.watch(tee)

    def open_calls(self) -> list[SharedCall]:
        return [origin._replace(call=call) for tee, origin in self.open.items() if (call := tee.so_far())]

    def _ended(self, tee: Tee, result: Call | Exception | None) -> None:
        origin = self.open.pop(tee)
        if isinstance(result, Exception):
            self._archive.drop("call", refusals.describe(result))
        elif result:
            if self.is_cached(result):
                self._share_cached(origin._replace(call=result))
            self._archive.share(origin._replace(call=result))

    def _share_cached(self, shared: SharedCall) -> None:
        tier = tiers.of_host(self._config.rules(shared.call.request))  # it quotes no run
        self._archive.share(shared._replace(kind="process", tier=tier))
