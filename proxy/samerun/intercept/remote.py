"""A proxy in another process, and which of an agent's calls are for it. It does no I/O."""

import base64
import ipaddress
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from samerun.intercept.attempts import Address, is_loopback
from samerun_cassettes.errors import SamerunError

_NO_RUN = "-"  # the user name that names no run
_METADATA = ("metadata.google.internal", "fd00:ec2::254", "fd00:ec2::23", "100.100.100.200")


def _means_this_machine(host: str) -> bool:
    """From another machine these lead elsewhere: to its loopback, or to its own cloud credentials."""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_link_local:
            return True
    return is_loopback(host) or host.endswith(".localhost") or host in _METADATA


class Remote(NamedTuple):
    address: Address
    user: str
    password: str
    is_only_way: bool  # a call that it cannot take fails
    takes_loopback: bool

    @classmethod
    def at(cls, url: str, *, is_only_way: bool = False, takes_loopback: bool | None = None) -> "Remote":
        url = url.strip()
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
            if parts.scheme == "http" and parts.hostname and is_bare:
                address = Address(parts.hostname.encode("idna").decode(), parts.port or 80)
                if takes_loopback is None:
                    takes_loopback = address.is_local or is_only_way
                user, password = unquote(parts.username or ""), unquote(parts.password or "")
                return cls(address, user, password, is_only_way, takes_loopback)
        # The URL is not shown, since it may hold the token.
        raise SamerunError("write --proxy as http://HOST:PORT or http://RUN:TOKEN@HOST:PORT, with TOKEN URL-encoded")

    def takes(self, host: str) -> bool:
        return self.takes_loopback or not _means_this_machine(host)

    def authorization(self, clients_own: str = "") -> str:
        """A client may name its run by a user name of its own, and need not know the token."""
        user = password = ""
        with suppress(ValueError):
            user, _, password = base64.b64decode(clients_own.partition(" ")[2]).decode().partition(":")
        user, password = user or self.user, self.password or password
        if not (user or password):
            return ""
        return "Basic " + base64.b64encode(f"{user or _NO_RUN}:{password}".encode(errors="replace")).decode()
