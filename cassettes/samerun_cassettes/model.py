"""A run and its calls.

Invariants:
- Bodies are decoded. Under a `content-encoding` header, a body is decoded only if its response has `coded`; any other
  could not be, and is as it came.
- Header names and values are Latin-1, so any bytes survive. Their order and repeats are kept.
- `Call.at` is seconds from the start of the run, or of its first turn if it carries earlier ones. Every other time is
  seconds from the start of its call.
- The calls of earlier turns come first, then the run's own, and then the shared calls that it did not make itself.
"""

from collections.abc import Sequence
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from samerun_cassettes import hosts
from samerun_cassettes.workspace import Workspace

Headers = tuple[tuple[str, str], ...]
Tier = Literal["full", "shape"]
Protocol = Literal["http", "websocket", "grpc", "command"]  # `protocols` has what is particular to each
End = Literal["complete", "dropped", "open"]
# A `process` call serves every run of its process, as a token does. An `overlap` call had no run id, and was made while
# this run and others were in flight: it may be any of theirs.
Shared = Literal["", "process", "overlap"]
# Why a store kept a run. `failed-call` is a run that ended well, though its last call to some host had failed.
Kept = Literal["failed", "failed-call", "keep_if", "sampled", "asked", "related", "unfinished", ""]


def header(headers: Headers, name: str) -> str:
    """The values of the header with this lower-case name, joined by commas; empty if it is absent."""
    return ", ".join([value for key, value in headers if key.lower() == name])


def without(headers: Headers, *names: str) -> Headers:
    return tuple([pair for pair in headers if pair[0].lower() not in names])


def is_upgrade(status: int) -> bool:
    """Whether an answer with this status makes its connection a WebSocket."""
    return status == 101


def has_body(method: str, status: int) -> bool:
    return not (is_upgrade(status) or status in (204, 304) or method == "HEAD")


class Request(Struct, frozen=True):
    method: str
    url: str
    headers: Headers = ()
    body: bytes = b""

    @property
    def host(self) -> str:
        """The host in its one spelling, with its port unless that is the scheme's own."""
        parts = urlsplit(self.url)
        return hosts.canonical(parts.netloc.rpartition("@")[2], parts.scheme)

    @property
    def path(self) -> str:
        return urlsplit(self.url).path or "/"

    @property
    def target(self) -> str:
        """The path and the query."""
        query = urlsplit(self.url).query
        return f"{self.path}?{query}" if query else self.path

    @property
    def protocol(self) -> Protocol:
        """What the agent asks to speak. Whether it got its WebSocket is told by `Call.protocol`."""
        if self.url.startswith("stdio:"):
            return "command" if self.path == "/run" else "http"
        kind = header(self.headers, "content-type")
        if kind.startswith("application/grpc") and not kind.startswith("application/grpc-web"):
            return "grpc"
        if self.url[:2].lower() == "ws" or header(self.headers, "upgrade") not in ("", "h2c"):
            return "websocket"
        return "http"


class Piece(Struct, frozen=True, array_like=True):
    """The next `size` bytes of a streamed body, and when they came."""

    at: float
    size: int


class Coded(Struct, frozen=True):
    """Marks a body that was decoded, and is served coded again. `wire.coded` has the rules."""

    data: bytes = b""  # the body as it came, unless it is to be coded anew
    sizes: tuple[int, ...] = ()  # of the parts in which that came


class Response(Struct, frozen=True):
    status: int
    headers: Headers = ()
    body: bytes = b""
    reason: str = ""
    at: float = 0.0  # when the head of a stream came
    pieces: tuple[Piece, ...] = ()  # their sizes add up to the body's; none if it came whole
    trailers: Headers = ()
    coded: Coded | None = None


class Message(Struct, frozen=True):
    """A WebSocket message, or a gRPC message or a command's input that the agent sent after its first.

    The data of a WebSocket `close` is its code, a space and its reason.
    """

    sender: Literal["agent", "service"]
    kind: Literal["text", "binary", "close"]
    data: bytes = b""
    at: float = 0.0


class Call(Struct, frozen=True):
    """One request and its answer.

    `end` is `dropped` if the connection failed, and `open` if the agent stopped waiting first. Either may come before
    any answer (`response` is None) or in the middle of one. A call with no `at` follows the call before it.
    """

    request: Request
    response: Response | None = None
    end: End = "complete"
    error: str = ""
    messages: tuple[Message, ...] = ()
    at: float | None = None
    took: float = 0.0
    shared: Shared = ""
    turn: int = 0  # the earlier turn that made it, from 1; 0 for the run itself

    @property
    def is_upgraded(self) -> bool:
        return self.response is not None and is_upgrade(self.response.status)

    @property
    def protocol(self) -> Protocol:
        """What was spoken. A WebSocket that the service did not grant is plain HTTP."""
        if self.is_upgraded:
            return "websocket"
        asked = self.request.protocol
        return "http" if asked == "websocket" else asked

    @property
    def is_repeatable(self) -> bool:
        """Whether its whole answer can be given at once, to anyone who asks the same."""
        is_dialogue = any(message.kind != "close" for message in self.messages)
        return self.end == "complete" and self.response is not None and not self.is_upgraded and not is_dialogue

    @property
    def failed(self) -> bool:
        if self.response is None:
            return True
        return self.end == "dropped" or self.response.status >= 400


class Parent(Struct, frozen=True):
    """The run and the step that a fork left from."""

    run: str
    step: int


class Folders(Struct, frozen=True, omit_defaults=True):
    """An agent's own folders, as it sees them. Empty is not known."""

    working: str = ""
    home: str = ""
    temporary: str = ""


class Process(Struct, frozen=True, omit_defaults=True):
    """What the recorded agent was started with, and a replay gives it again. Empty is not known."""

    zone: str = ""  # as TZ spells it
    hash_seed: str = ""
    commands: dict[str, str] = {}  # the subprocesses that are tools: a glob on the command line for each name
    folders: Folders = Folders()  # a replay pairs its own with these


class Run(Struct, frozen=True):
    """What is known of a run when it starts. `time` is ISO 8601, in UTC."""

    id: str = ""
    time: str = ""
    tier: Tier = "full"
    labels: dict[str, str] = {}
    parent: Parent | None = None
    defaults: int = 1  # the version of the built-in rules that it was recorded under
    process: Process = Process()
    workspace: Workspace | None = None


class Pack(Struct, frozen=True, omit_defaults=True):
    """Calls that lie in a file of their own in the store: overlap calls, or a part of a run too long for one file."""

    name: str  # of that file, in the store's `shared` folder
    at: float  # when that file's clock starts, on this run's
    steps: tuple[int, ...]
    is_part: bool = False  # the calls go on from the cassette's, as they are


# A `connection` was not HTTP, and passed unrecorded. The agent could not connect to what is `unreachable`, or find a
# name that is `unresolved`, so a replay has it fail likewise. A `bypass` is a connection of a program that the library
# cannot reach, and `static` is such a program that may have made one. `mcp` is a subprocess that speaks MCP and that no
# rule names. `early` is the agent's own server, which was asked through the proxy before it listened.
UncapturedKind = Literal["connection", "unreachable", "unresolved", "bypass", "static", "mcp", "early"]


class Uncaptured(Struct, frozen=True, omit_defaults=True):
    """Something that the agent did, and that the calls do not hold."""

    kind: UncapturedKind
    what: str  # an address or a name, and never a command's arguments
    by: str = ""  # the program that made a `bypass`


class Outcome(Struct, frozen=True):
    """What is known of a run when it ends. None means that nobody saw it, never success."""

    exit_code: int | None = None
    failed: bool | None = None
    inexact: str = ""  # why the calls may belong to more than one run, or to part of one
    lost: int = 0  # calls that were forwarded but could not be recorded
    ingress: Call | None = None  # the request that started the run, and the answer that ended it
    kept: Kept = ""
    earlier: tuple[Call, ...] = ()  # the ingress calls of the session's earlier turns, oldest first
    missing_turns: int = 0  # earlier turns that are not among them
    missing_shared: int = 0  # shared calls that were left out for a bound or a tier
    packs: tuple[Pack, ...] = ()  # those that have not been read into the calls
    uncaptured: tuple[Uncaptured, ...] = ()

    @property
    def turns(self) -> tuple[Call, ...]:
        """Every ingress call, the run's own last."""
        return (*self.earlier, self.ingress) if self.ingress else self.earlier


class Cassette(Struct, frozen=True):
    """A whole run. Step N is `calls[N - 1]`; a large run's calls are read from disk as they are asked for."""

    run: Run
    calls: Sequence[Call]
    outcome: Outcome | None = Outcome()  # None for a recording that never finished
    expires: int | None = None  # seconds since 1970, if it was read from a store. It is not written
    source: str = ""  # the file or object, as a command was given it. Nor is this

    @property
    def complete(self) -> bool:
        return self.outcome is not None and not self.outcome.lost

    @property
    def overlap_starts(self) -> int:
        """How many calls come before the first overlap call: those that a reader is shown."""
        return next((index for index, call in enumerate(self.calls) if call.shared == "overlap"), len(self.calls))

    @property
    def exit_code(self) -> int | None:
        return self.outcome.exit_code if self.outcome else None

    @property
    def caveats(self) -> list[str]:
        """What every report on this run has to say."""
        notes = []
        if self.outcome is None:
            notes.append("the recording is unfinished: it holds only the calls that had completed")
        else:
            if self.outcome.kept == "unfinished":
                notes.append("the recording is unfinished: the recorder was stopped while a call was open")
            if self.outcome.lost:
                notes.append(f"the recording is incomplete: {self.outcome.lost} of its calls could not be recorded")
            if self.outcome.inexact:
                notes.append(f"the run is inexact: {self.outcome.inexact}")
            if turns := self.outcome.missing_turns:
                notes.append(f"the run lacks {turns} of its session's earlier turns, which the recorder did not hold")
            if calls := self.outcome.missing_shared:
                notes.append(f"the run lacks {calls} of its shared calls, which passed a bound or had a stricter tier")
            if calls := sum(len(pack.steps) for pack in self.outcome.packs):
                notes.append(
                    f"the run lacks {calls} shared calls that lie in its store's `shared` folder; "
                    "to take a run out of a store whole, convert it there"
                )
        if self.run.tier == "shape":
            notes.append("the tier is shape: requests are compared by structure, and answers hold filler")
        return notes
