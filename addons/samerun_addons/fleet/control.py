"""Requests that are addressed to the proxy itself. The token guards every route but /health."""

import base64
import hmac
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec

from samerun_addons import refusals
from samerun_addons.exchange import Exchange, Watcher, reply
from samerun_addons.fleet import command_events, ids
from samerun_addons.tasks import Tasks
from samerun_cassettes.model import header
from samerun_cassettes.syntax import jsontext

_LONGEST_BODY = 64 * 1024
_GIVE_TOKEN = "give SAMERUN_TOKEN as a Bearer token, or as the password in the proxy URL"
_OF_A_RUN = re.compile(r"/runs/(.+)/(\w+)")


class RouteAnswer(NamedTuple):
    status: int
    body: bytes
    kind: str = "application/json"


Route = Callable[[str, bytes], Awaitable[RouteAnswer]]  # is given the run id in the path, if any, and the body


def json_answer(status: int, record: object) -> RouteAnswer:
    return RouteAnswer(status, jsontext.dump(record) + b"\n")


def refusal(status: int, message: str) -> RouteAnswer:
    return json_answer(status, {"error": message})


def _send(exchange: Exchange, answer: RouteAnswer) -> None:
    challenge = [("www-authenticate", 'Bearer realm="samerun"')] if answer.status == 401 else []
    reply(exchange, answer.status, "", answer.body, (("content-type", answer.kind), *challenge))


class _Body(Watcher):
    def __init__(self, whole: Callable[[bytes], None], too_long: Callable[[], None]) -> None:
        """One of the two is called, once. The engine holds a request's body until it is answered."""
        self._data, self._whole, self._too_long = b"", whole, too_long

    def request_data(self, data: bytes) -> None:
        if len(self._data) <= _LONGEST_BODY:
            self._data += data
            if len(self._data) > _LONGEST_BODY:
                self._too_long()

    def request_end(self) -> None:
        if len(self._data) <= _LONGEST_BODY:
            self._whole(self._data)


class Control:
    def __init__(
        self, routes: Mapping[str, Route], token: str, port: int, commands: Callable[[Exchange], Watcher] | None = None
    ) -> None:
        """A route's key reads like `POST /runs/ID/end`. `commands` gives the reader of a `POST /commands`."""
        self.draining, self._commands = False, commands
        self._routes, self._token, self._port = {"GET /health": self._health, **routes}, token, port
        self._tasks = Tasks()

    def covers(self, exchange: Exchange) -> bool:
        """An agent whose HTTP_PROXY is set asks for these routes through the proxy, and may call it localhost."""
        url = exchange.request.url
        if exchange.direct or not (url.startswith("http://") and f":{self._port}/" in url):
            return exchange.direct
        parts = urlsplit(url)
        return parts.port == self._port and parts.hostname == "localhost"

    def open(self, exchange: Exchange) -> None:
        def start(body: bytes) -> None:
            self._tasks.start(self._serve(exchange, body))

        if (exchange.request.method, exchange.request.path) == ("POST", command_events.PATH):
            self._open_commands(exchange)
        else:
            exchange.watch(_Body(start, lambda: self._refuse_long(exchange)))

    def _refuse_long(self, exchange: Exchange) -> None:
        if self._admits(exchange):
            _send(exchange, refusal(413, f"the body is past the limit of {_LONGEST_BODY} bytes"))
        else:
            _send(exchange, refusal(401, _GIVE_TOKEN))

    def _open_commands(self, exchange: Exchange) -> None:
        """Its body lasts as long as its client, so it is answered first."""
        if not self._admits(exchange):
            _send(exchange, refusal(401, _GIVE_TOKEN))
        elif self._commands is None:
            _send(exchange, refusal(404, "only `samerun serve record` takes commands"))
        else:
            exchange.watch(self._commands(exchange))
            exchange.respond(200, "", ())

    async def _serve(self, exchange: Exchange, body: bytes) -> None:
        try:
            answer = await self._answer(exchange, body)
        except msgspec.DecodeError as error:
            answer = refusal(400, f'the body should be JSON like {{"failed": true}}: {error}')
        except Exception as error:
            answer = refusal(500, refusals.describe(error))
        _send(exchange, answer)

    async def _answer(self, exchange: Exchange, body: bytes) -> RouteAnswer:
        method, path, run_id = exchange.request.method.replace("HEAD", "GET"), exchange.request.path, ""
        if found := _OF_A_RUN.fullmatch(path):
            path, run_id = f"/runs/ID/{found[2]}", ids.bounded(unquote(found[1], errors="backslashreplace"))
        if path != "/health" and not self._admits(exchange):
            return refusal(401, _GIVE_TOKEN)
        if route := self._routes.get(f"{method} {path}"):
            return await route(run_id, body)
        is_known = any(key.partition(" ")[2] == path for key in self._routes)
        return refusal(405 if is_known else 404, f"this is samerun's proxy; its routes are {', '.join(self._routes)}")

    def _admits(self, exchange: Exchange) -> bool:
        scheme, _, given = header(exchange.request.headers, "authorization").partition(" ")
        offers = [exchange.caller.password.encode()]
        if scheme.lower() == "bearer":
            offers.append(given.strip().encode("latin-1"))
        elif scheme.lower() == "basic":
            with suppress(ValueError):
                offers.append(base64.b64decode(given).partition(b":")[2])
        return not self._token or any(hmac.compare_digest(offer, self._token.encode()) for offer in offers)

    async def _health(self, run_id: str, body: bytes) -> RouteAnswer:
        return json_answer(503, {"status": "draining"}) if self.draining else json_answer(200, {"status": "ok"})
