"""What a replay is asked to do, apart from its cassette and its agent."""

import errno
import ipaddress
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import urlsplit

from samerun_cassettes.errors import SamerunError
from samerun_cassettes.model import Headers
from samerun_cassettes.routes import Route

if TYPE_CHECKING:
    from samerun_addons.recording.sink import Sink
    from samerun_cassettes.forking import Branch


class Trigger(NamedTuple):
    """Where the service will listen, and how it is asked the recorded ingress requests."""

    host: str
    port: int
    tls: bool
    headers: Headers = ()
    timeout: float | None = None  # for each answer; None goes by the recording, and 0 is never

    @classmethod
    def parse(cls, url: str, headers: Headers, timeout: float | None) -> "Trigger":
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host = "127.0.0.1" if parts.hostname in ("localhost", "0.0.0.0") else parts.hostname or ""
            if parts.scheme in ("http", "https") and (host == "::1" or ipaddress.IPv4Address(host).is_loopback):
                tls = parts.scheme == "https"
                return cls(host, parts.port or (443 if tls else 80), tls, headers, timeout)
        raise SamerunError(
            "--trigger is where the command will listen, on loopback: write it like http://127.0.0.1:8000"
        )

    def new_socket(self) -> socket.socket:
        return socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET)

    def is_taken(self) -> bool:
        """Whether the port is in use outside any seal. It binds, so that whoever has the port is sent nothing."""
        try:
            with self.new_socket() as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((self.host, self.port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
        return False


class Settings(NamedTuple):
    allow_unused: bool = False
    pace: bool = False
    grace: float = 5.0
    live: tuple[str, ...] = ()  # hosts whose misses are forwarded; any other miss is a divergence
    stubs: tuple[Route, ...] = ()  # misses that are answered, and not sent
    fetches: tuple[Route, ...] = ()  # calls that are made for real if they fetch a credential, besides the live hosts'
    seal: bool | None = None  # None is to seal where that is allowed
    intercept: bool | None = None  # None goes by the cassette's defaults
    clock: Literal["recorded", "real"] | None = None  # likewise
    workspace: Path | None = None  # the checkout that has a stored workspace's commit, if not the working folder
    keep_workspace: Path | None = None
    mount: bool = True
    allowed_ports: tuple[int, ...] = ()
    before: str | None = None
    trigger: Trigger | None = None
    compare_answers: bool = True  # whether the service has to give the recorded answers
    keep_played: bool = False  # whether the verdict comes with the run as it was played
    revises: bool = False  # whether it does so also for a run that left its recording, or ended otherwise


class Forking(NamedTuple):
    """The policy of a fork: misses go live once the branch's trunk is done, and every call goes to the sink."""

    branch: "Branch"
    sink: "Sink"
