"""The mitmproxy hooks that the layers need, embedded and in mitmdump alike."""

import asyncio

from mitmproxy import http, tls
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from samerun_addons.engine.http import Setup


class Hooks:
    setup: Setup

    def server_connect(self, data: ServerConnectionHookData) -> None:
        # Runs before any name is looked up. A hook that raises lets the connection through, so refuse first.
        data.server.error = "samerun does not go live in a replay"
        if self.setup.addon.may_connect:
            data.server.error = None

    def tls_clienthello(self, data: tls.ClientHelloData) -> None:
        # An HTTP/2 stream that the service resets would reach an HTTP/1 client as a clean end.
        if b"h2" in data.client_hello.alpn_protocols:
            data.context.client.alpn = b"h2"

    def tls_failed_client(self, data: tls.TlsData) -> None:
        if data.context.server.address:
            self.setup.on_untrusted(data.context.server.address[0])

    def http_connect_upstream(self, flow: http.HTTPFlow) -> None:
        for hop in self.setup.upstream.hops.values():
            if hop and hop.authorization and hop.address == flow.server_conn.address:
                flow.request.headers["proxy-authorization"] = hop.authorization

    async def samerun_wait(self, future: "asyncio.Future[None]") -> None:
        await future
