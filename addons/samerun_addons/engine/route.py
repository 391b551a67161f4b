"""The way from the proxy to a service: straight there, through a tunnel, or as a plain request to another proxy."""

from mitmproxy import http
from mitmproxy.connection import Connection
from mitmproxy.proxy.layers import http as proto

from samerun_addons.engine import patches
from samerun_addons.engine.heads import Target
from samerun_addons.upstream import Upstream

_FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection", b"expect")


class _GetConnection(proto.GetHttpConnection):
    def connection_spec_matches(self, connection: Connection) -> bool:
        return connection not in patches.retiring and super().connection_spec_matches(connection)


def route(request: http.Request, target: Target, upstream: Upstream) -> proto.GetHttpConnection:
    """Rewrites the request for its next hop, and gives the command that gets a connection there."""
    host, port, tls = target
    request.headers.fields = tuple([pair for pair in request.headers.fields if pair[0].lower() not in _FOR_THE_PROXY])
    if request.headers.get("upgrade", "").lower() == "h2c":  # Java's offer. An answer after it could not be read
        for name in ("upgrade", "http2-settings", "connection"):
            request.headers.pop(name, None)
    if not request.is_http2:
        request.data.authority = b""
    hop = upstream.hop(host, port, tls)
    if not hop:
        return _GetConnection((upstream.pinned or host, port), tls, None)
    if tls or request.is_http2 or "upgrade" in request.headers:
        return _GetConnection((host, port), tls, (hop.scheme, hop.address))  # type: ignore[arg-type]
    # Many proxies refuse to CONNECT to a plain port.
    request.data.scheme, _, request.data.authority = target.url("").encode().partition(b"://")
    if hop.authorization:
        request.headers["proxy-authorization"] = hop.authorization
    return _GetConnection(hop.address, hop.scheme == "https", None)
