"""Points the test process and its children at the proxy, and the clients that read their settings too early as well."""

import os
import ssl
import sys
import urllib.request
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

_HTTPX = ("httpx", "httpx2")  # what the providers' SDKs are built on


def _reroute(patch: pytest.MonkeyPatch, httpx: Any, kind: type[Any], method: str, url: str, trusted: Path) -> None:
    """A transport's proxy and trust are fixed when it is built, so each request gets a new one, which keeps nothing."""
    send = getattr(kind, method)

    def rerouted(transport: Any, request: Any) -> Any:
        pool = getattr(transport, "_pool", None)
        if not getattr(pool, "_uds", None):
            transport = kind(
                proxy=httpx.Proxy(url),
                verify=ssl.create_default_context(cafile=trusted),
                http2=getattr(pool, "_http2", False),
                limits=httpx.Limits(max_keepalive_connections=0),
            )
        return send(transport, request)

    async def rerouted_async(transport: Any, request: Any) -> Any:
        return await rerouted(transport, request)

    patch.setattr(kind, method, rerouted_async if "async" in method else rerouted)


def _forget_opener(patch: pytest.MonkeyPatch) -> None:
    """`urlopen` keeps the opener of its first call. One with handlers of the user's own is left, for the guard."""
    opener = getattr(urllib.request, "_opener", None)
    usual: Any = urllib.request.build_opener()
    if opener is None or set(map(type, opener.handlers)) <= set(map(type, usual.handlers)):
        patch.setattr(urllib.request, "_opener", None)


def _trust_in_aiohttp(patch: pytest.MonkeyPatch, trusted: Path) -> None:
    """aiohttp reads SSL_CERT_FILE once, as it is imported, and shares that context among all its sessions."""
    if connector := sys.modules.get("aiohttp.connector"):
        context = ssl.create_default_context(cafile=trusted)
        context.set_alpn_protocols(["http/1.1"])
        patch.setattr(connector, "_SSL_CONTEXT_VERIFIED", context, raising=False)


@contextmanager
def pointed_at(variables: Mapping[str, str], cleared: Collection[str]) -> Iterator[None]:
    trusted = Path(variables["SSL_CERT_FILE"])
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower() in cleared]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        _forget_opener(patch)
        _trust_in_aiohttp(patch, trusted)
        for httpx in filter(None, map(sys.modules.get, _HTTPX)):
            url = variables["HTTPS_PROXY"]
            _reroute(patch, httpx, httpx.HTTPTransport, "handle_request", url, trusted)
            _reroute(patch, httpx, httpx.AsyncHTTPTransport, "handle_async_request", url, trusted)
        yield
