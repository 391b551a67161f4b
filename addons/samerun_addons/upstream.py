"""The way out to real services: the proxy and the trust that samerun itself was started with."""

import base64
import copy
import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from samerun_cassettes import hosts
from samerun_cassettes.errors import SamerunError

_PROXY_LOGIN = re.compile(rb"(?im)^proxy-authorization:(.*)")


class Hop(NamedTuple):
    scheme: str
    address: tuple[str, int]
    authorization: str


class Destination(NamedTuple):
    """Where a connection of HTTP was going, before it was turned to samerun."""

    host: str
    port: int
    pinned: str  # the address at which to reach it, if its name may not lead there
    is_proxy: bool  # the agent has a proxy of its own there


def _variable(environment: Mapping[str, str], name: str) -> str:
    return environment.get(name) or environment.get(name.upper(), "")


def _hop(environment: Mapping[str, str], name: str) -> Hop | None:
    url = _variable(environment, name)
    if not url:
        return None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname:
            login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
            authorization = f"Basic {base64.b64encode(login).decode()}" if parts.username else ""
            port = parts.port or (443 if parts.scheme == "https" else 80)
            return Hop(parts.scheme, (parts.hostname, port), authorization)
    raise SamerunError(f"{name.upper()} is not the URL of an HTTP proxy, like http://proxy.test:3128")


def _covers(entry: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = hosts.canonical(entry.lstrip("*").lstrip(".")).removesuffix(f":{port}")
    return entry == "*" or host == name or host.endswith(f".{name}")


class Upstream:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self.hops = {tls: _hop(environment, "https_proxy" if tls else "http_proxy") for tls in (True, False)}
        self.trusted_file = environment.get("SSL_CERT_FILE") or None
        self.trusted_folder = environment.get("SSL_CERT_DIR") or None
        self.pinned = ""  # if set, the address of whatever host is asked for
        self._direct = _variable(environment, "no_proxy").lower().replace(",", " ").split()

    def toward(self, destination: Destination, first_bytes: bytes) -> "Upstream":
        """The way out for one connection, which goes where the agent meant it to."""
        own = copy.copy(self)
        if destination.is_proxy:
            login = _PROXY_LOGIN.search(first_bytes.partition(b"\r\n\r\n")[0])
            address = (destination.pinned or destination.host, destination.port)
            hop = Hop("http", address, login[1].decode("latin-1").strip() if login else "")
            own.hops, own._direct = {True: hop, False: hop}, []
        elif destination.pinned:
            own.hops, own.pinned = {True: None, False: None}, destination.pinned
        return own

    def hop(self, host: str, port: int, tls: bool) -> Hop | None:
        hop = self.hops[tls]
        return (
            None if hop is None or any(_covers(entry, hosts.canonical(host), port) for entry in self._direct) else hop
        )


def trusted_file() -> str:
    """The certificates that a client here trusts when samerun is not in the way."""
    import ssl

    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()
