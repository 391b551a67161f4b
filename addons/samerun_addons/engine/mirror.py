"""Shows each exchange to mitmdump's other addons, as a flow that is already over, like one that `-r` has read.

The flow is a copy, and its hooks run in a task that nothing waits for. So whatever an addon does to it, and however
long an async hook takes, the agent and the cassette get the same. The embedded engine does not load this file.
"""

import asyncio
import copy
import time

from mitmproxy import connection, ctx, flow, http
from mitmproxy.proxy.layers.http import _hooks

from samerun_addons.engine.heads import fields_of, phrase_of
from samerun_addons.engine.stream import Stream
from samerun_addons.exchange import Addon, Exchange, Watcher
from samerun_addons.tasks import Tasks
from samerun_cassettes import limits
from samerun_cassettes.model import Headers, is_upgrade

_showing = Tasks()


class Mirrored:
    """An addon whose exchanges are shown to the others."""

    def __init__(self, addon: Addon) -> None:
        self._addon = addon

    @property
    def may_connect(self) -> bool:
        return self._addon.may_connect

    def open(self, exchange: Exchange) -> None:
        assert isinstance(exchange, Stream)
        exchange.watch(_Mirror(exchange))
        self._addon.open(exchange)

    def fault(self, error: Exception) -> None:
        self._addon.fault(error)


class _Body:
    """Past the limit on a body it has no content, which is how mitmproxy shows one that it has streamed."""

    def __init__(self) -> None:
        self._data: bytearray | None = bytearray()

    def add(self, data: bytes) -> None:
        if self._data is not None and len(self._data) + len(data) <= limits.BODY:
            self._data += data
        else:
            self._data = None

    def content(self) -> bytes | None:
        return None if self._data is None else bytes(self._data)


class _Mirror(Watcher):
    def __init__(self, stream: Stream) -> None:
        host, port, tls = stream.target
        self._flow = http.HTTPFlow(copy.copy(stream.context.client), connection.Server(address=(host, port)))
        request = self._flow.request = stream.head.request.copy()
        request.timestamp_end = None
        request.data.host, request.data.port, request.data.scheme = host, port, b"https" if tls else b"http"
        self._asked, self._answer = _Body(), _Body()
        self._is_shown = False

    def request_data(self, data: bytes) -> None:
        if not self._is_shown:
            self._asked.add(data)

    def request_end(self) -> None:
        self._flow.request.timestamp_end = time.time()
        if self._is_answered():
            self._show()

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        version, phrase = self._flow.request.data.http_version, phrase_of(status, reason)
        self._flow.response = http.Response(version, status, phrase, fields_of(headers), None, None, time.time(), None)
        if is_upgrade(status):  # only the handshake is shown
            self.response_end(())

    def response_data(self, data: bytes) -> None:
        if not self._is_shown:
            self._answer.add(data)

    def response_end(self, trailers: Headers) -> None:
        if (response := self._flow.response) and not self._is_shown:
            response.timestamp_end = time.time()
            response.trailers = fields_of(trailers) if trailers else None
            if self._flow.request.timestamp_end:
                self._show()

    def dropped(self, error: str) -> None:
        self._show(error or "The connection was dropped.")

    def left(self) -> None:
        self._show("" if self._is_answered() else "Client disconnected.")

    def crashed(self, error: Exception) -> None:
        asyncio.get_running_loop().call_exception_handler({"message": "samerun lost a flow", "exception": error})

    def _is_answered(self) -> bool:
        return bool(self._flow.response and self._flow.response.timestamp_end)

    def _show(self, error: str = "") -> None:
        if self._is_shown:
            return
        self._is_shown, shown = True, self._flow
        shown.request.raw_content = self._asked.content()
        response, shown.response = shown.response, None
        if response:
            response.raw_content = self._answer.content()
        _showing.start(_run_hooks(shown, response, error))


async def _run_hooks(shown: http.HTTPFlow, response: http.Response | None, error: str) -> None:
    await asyncio.sleep(0)  # mitmproxy starts its tasks eagerly, and the agent is to be answered first
    run = ctx.master.addons.handle_lifecycle
    await run(_hooks.HttpRequestHeadersHook(shown))
    await run(_hooks.HttpRequestHook(shown))
    # What really happened, in place of any answer that a hook has made up.
    shown.response, shown.error = response, flow.Error(error) if error else None
    if response:
        await run(_hooks.HttpResponseHeadersHook(shown))
    await run(_hooks.HttpErrorHook(shown) if error else _hooks.HttpResponseHook(shown))
