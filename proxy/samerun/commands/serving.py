"""What both `serve` commands do: check who may connect, listen, and wait for the signal to stop."""

import asyncio
import ipaddress
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from samerun.agent import environment, limits
from samerun_addons.tls import authority
from samerun_cassettes.errors import SamerunError, reason

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if host:  # `create_server` reports a failed lookup by its number alone
            socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)
        return socket.create_server((host, port), family=family, backlog=4096)
    except (socket.gaierror, UnicodeError) as error:
        raise SamerunError(
            f"cannot listen on {host}:{port}: that name does not resolve; give an address of this machine"
        ) from error
    except OSError as error:
        raise SamerunError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0) or reason(error)}"
        ) from error


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def reaches(url: str, listener: socket.socket) -> bool:
    """Whether a connection to this URL would come to the listener."""
    own_host, own_port = listener.getsockname()[:2]
    with suppress(ValueError, OSError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if (parts.port or (443 if parts.scheme == "https" else 80)) != own_port:
            return False
        for *_, address in socket.getaddrinfo(parts.hostname, 0, listener.family, socket.SOCK_STREAM):
            if any(ipaddress.ip_address(host).is_unspecified for host in (own_host, address[0])):
                with suppress(OSError), socket.socket(listener.family) as probe:
                    probe.bind(address)  # which only an address of this machine allows
                    return True
            elif address[0] == own_host:
                return True
    return False


def without_proxies() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower() not in _PROXIES}


def forget_own_proxy(listener: socket.socket) -> list[str]:
    """Unsets the variables that would send this proxy's own requests back to it, and gives their names.

    A sidecar often shares its environment with the agent. The S3 client reads these variables too.
    """
    names = [name for name, url in os.environ.items() if name.lower() in _PROXIES and url and reaches(url, listener)]
    for name in names:
        del os.environ[name]
    return names


class Endpoint(NamedTuple):
    """Where a long-lived proxy listens."""

    address: tuple[str, int]
    ca_dir: Path | None = None
    is_open: bool = False

    @property
    def token(self) -> str:
        return os.environ.get("SAMERUN_TOKEN", "").strip()

    def open(self) -> tuple[socket.socket, Path]:
        """The listening socket, and ca.pem, which exists before it."""
        if not (self.token or self.is_open or _is_loopback(self.address[0])):
            raise SamerunError(
                f"{self.address[0]} is not loopback, so anyone who can reach it could use the proxy; "
                "set SAMERUN_TOKEN, which clients give as the password in the proxy URL, or pass --open"
            )
        certificate = authority.ensure(self.ca_dir or environment.user_certificate().parent)
        limits.raise_descriptors()
        # From here a signal waits for `until_stopped`: a client that sees the port open may send one at once.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        return bind(*self.address), certificate


_STOPS = (signal.SIGINT, signal.SIGTERM)


async def until_stopped() -> None:
    stop = asyncio.Event()
    for number in _STOPS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    await stop.wait()
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
