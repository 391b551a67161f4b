"""`samerun replay --trigger`: asks a service the recorded ingress request, and compares its answer."""

import asyncio
import errno
import ipaddress
import signal
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, IncompleteRead
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from samerun.agent.launch import Agent
from samerun.reports import terminal
from samerun.reports.result import Result, result_of
from samerun.runs.foreground import running
from samerun_cassettes import limits
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.matching import allowances, differences, misses
from samerun_cassettes.matching.canonical import Form
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.keys import Key, Keyer
from samerun_cassettes.model import Call, Cassette, Headers, Response, without
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.wire import codings

if TYPE_CHECKING:
    from samerun.runs.replay import Settings
    from samerun_addons.replaying.replay import Replay

STARTING = 60.0  # seconds for the service to open its port
ANSWERING = 120.0  # and to answer, beyond the time that it took in the recording
STOPPING = 5.0

_FRAMING = ("content-length", "transfer-encoding", "connection", "expect", "keep-alive", "te", "upgrade")


class Door(NamedTuple):
    """Where the service listens."""

    host: str
    port: int
    tls: bool

    def socket(self) -> socket.socket:
        return socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET)


def door_of(url: str) -> Door:
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        host = "127.0.0.1" if parts.hostname in ("localhost", "0.0.0.0") else parts.hostname or ""
        if parts.scheme in ("http", "https") and (host == "::1" or ipaddress.IPv4Address(host).is_loopback):
            return Door(host, parts.port or (443 if parts.scheme == "https" else 80), parts.scheme == "https")
    raise SamerunError("--trigger is where the command will listen, on loopback: write it like http://127.0.0.1:8000")


def _ask(sock: socket.socket, door: Door, recorded: Call, extra: Headers) -> Response | None:
    """None if no answer came. Of an answer that its client left, only as much is read as was recorded."""
    request, url = recorded.request, urlsplit(recorded.request.url)
    replaced = [name.lower() for name, _ in extra]
    is_partial = recorded.end == "open" and recorded.response
    # Decoded, as the recording is, so that the lengths of a partial answer can be compared.
    headers = (*without(request.headers, *_FRAMING, *replaced, "accept-encoding"), *extra)
    with closing(HTTPConnection(door.host, door.port)) as connection:
        try:
            sock.settimeout(recorded.took + ANSWERING)
            if door.tls:  # the peer is the process that was just started, whatever name its certificate has
                context = ssl.create_default_context()
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                sock = context.wrap_socket(sock)
            connection.sock = sock
            has_host = any(name.lower() == "host" for name, _ in headers)
            connection.putrequest(request.method, request.path + f"?{url.query}" * bool(url.query), has_host)
            for name, value in headers:
                connection.putheader(name, value)
            if request.body or request.method not in ("GET", "HEAD"):
                connection.putheader("content-length", str(len(request.body)))
        except (ValueError, HTTPException) as error:
            raise SamerunError("the ingress request has a method, path or header that HTTP does not allow") from error
        except OSError:
            return None
        try:
            connection.endheaders(request.body)
            answer = connection.getresponse()
            try:
                body = answer.read(len(recorded.response.body) if is_partial and recorded.response else limits.BODY)
            except IncompleteRead as cut:
                body = cut.partial
        except (OSError, HTTPException):
            return None
        answer_headers, chunks = codings.decode(tuple(answer.getheaders()), [body])
        return Response(answer.status, answer_headers, b"".join(chunks))


def compare(cassette: Cassette, recorded: Call, answer: Response | None, config: Config) -> Divergence | None:
    """The status and the body count, under the rules of the ingress request's host."""
    if recorded.response is None and recorded.end == "open":
        return None
    request, scrubber, keyer = recorded.request, Scrubber(config.secrets), Keyer(config, cassette.run.tier)
    pair = (recorded.response, scrubber.call(Call(request, answer)).response)
    rules = config.rules(request)
    old, new = (keyer.message(one.headers if one else (), one.body if one else b"", rules) for one in pair)
    was, now = (one.status if one else "no answer" for one in pair)
    changes = [one for one in differences.between_bodies(old, new) if not allowances.is_allowed(one, request, scrubber)]
    status = [differences.Difference("status", was, now)] * (was != now)
    if not (changes or status):
        return None
    hashes = [Form(str(code), "", {}, {}, body).digest() for code, body in ((was, old), (now, new))]
    key = Key(len(cassette.calls) + 1, keyer.host(request), 1, hashes[0])
    asked = misses.Asked(request, key.host, hashes[1], key.step)
    found = misses.changed(asked, key, changes or [differences.Change("body", (), was, now)], old.value, "")
    shown = (*status, *(found.differences if changes else ()))
    remedy = "Every call matched, so the service's own code or local inputs changed its answer."
    if now in (401, 403):
        remedy = "A cassette holds no credentials. Give the service one with --trigger-header 'NAME: VALUE'."
    is_fresh = not status and found.cause in ("timestamp", "random-id")
    summary = f"in the service's answer, {shown[0].sentence()}"
    return replace(found, differences=shown, summary=summary, remedy=found.remedy if is_fresh else remedy)


class Trigger:
    def __init__(self, url: str, headers: Headers, cassette: Cassette, config: Config) -> None:
        if not (cassette.outcome and cassette.outcome.ingress):
            raise SamerunError("the run has no ingress request to send; record it with `serve record --ingress`")
        self._recorded, self._headers = cassette.outcome.ingress, headers
        self._door, self._cassette, self._config = door_of(url), cassette, config
        self._note = ""
        with self._door.socket() as probe:  # a bind, so that whoever has the port is not sent anything
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(self._door[:2])
                self._is_taken = False
            except OSError as error:
                self._is_taken = error.errno == errno.EADDRINUSE

    def replay(self, command: Sequence[str], settings: "Settings") -> tuple[Result, "Replay"]:
        async def meanwhile(ended: "asyncio.Future[int]") -> None:
            agent = service.agent
            differs = await self._pull(agent, replay, ended, settings.grace)
            replay.end(allow_unused=settings.allow_unused)
            # The run ends with its answer, as it did in the recording. What the service does after that is not in it.
            result = result_of(replay, sealed=agent.sealed, exit_code=None)
            if differs and result.verdict == "matched":
                result = replace(result, verdict="diverged", divergence=differs)
            results.append(result)
            for number in (signal.SIGTERM, signal.SIGKILL):
                if not ended.done():
                    agent.signal(number)
                    await asyncio.wait([ended], timeout=STOPPING)

        results: list[Result] = []
        with running(command, seal=settings.seal, live=bool(settings.live)) as service:
            replay = settings.addon(self._cassette, self._config)
            ending = service.attend(replay, meanwhile)
        if self._note:
            terminal.say(self._note)
        return replace(results[0], warnings=results[0].warnings + ending.notes), replay

    async def _pull(
        self, agent: Agent, replay: "Replay", ended: "asyncio.Future[int]", grace: float
    ) -> Divergence | None:
        """Gives how the answer differs, once the calls that belong to it have come."""
        if self._is_taken and not agent.sealed:
            raise SamerunError(f"port {self._door.port} is in use already, so the request would reach another process")
        sock = await self._connect(agent, replay, ended)
        if sock is None:
            return None
        with sock:
            answer = await asyncio.to_thread(_ask, sock, self._door, self._recorded, self._headers)
        deadline = time.monotonic() + grace  # a call that the service did not wait for may be on its way
        while replay.matcher.unused() and not (replay.divergence or ended.done()) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        found = compare(self._cassette, self._recorded, answer, self._config)
        self._note = f"the service answered {answer.status}" if answer else "the service gave no answer"
        if self._recorded.response is None and self._recorded.end == "open":
            self._note += "; in the recording its client left first, so there is nothing to compare"
        elif not found:
            self._note += ", as in the recording"
        return found

    async def _connect(self, agent: Agent, replay: "Replay", ended: "asyncio.Future[int]") -> socket.socket | None:
        """None if the service diverged while it was starting."""
        if agent.sealed and ":" in self._door.host:
            raise SamerunError("a sealed service is reached over IPv4; listen on 127.0.0.1, or pass --no-seal")
        deadline = time.monotonic() + STARTING
        while not (replay.divergence or replay.failure):
            sock = agent.spare.dup() if agent.spare else self._door.socket()
            sock.settimeout(None)
            if sock.connect_ex(self._door[:2]) == 0:
                if sock.getsockname() != sock.getpeername():
                    return sock
                raise SamerunError(f"port {self._door.port} is one that the system gives out; use one below 32768")
            sock.close()
            if ended.done():
                raise SamerunError(f"the command exited {ended.result()} before it listened on port {self._door.port}")
            if time.monotonic() > deadline:
                raise SamerunError(f"nothing listened on port {self._door.port} within {STARTING:.0f} seconds")
            await asyncio.sleep(0.02)
        return None
