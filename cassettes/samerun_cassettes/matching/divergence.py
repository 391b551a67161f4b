"""A divergence: where a replay left its recording, as the 599 and every report tell it."""

from base64 import b64encode
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.model import Headers
from samerun_cassettes.wire import codings

Kind = Literal["changed", "out-of-order", "extra", "unknown-host", "unused", "blocked", "stand-in"]


class Sent(Struct, frozen=True):
    """The whole of what diverged, with no credential: a request, a message, or a service's answer."""

    headers: Headers
    body: str
    encoding: Literal["text", "base64"] = "text"

    @classmethod
    def of(cls, headers: Headers, body: bytes) -> "Sent":
        text = codings.as_text(body)
        return cls(headers, b64encode(body).decode(), "base64") if text is None else cls(headers, text)


class Suggestion(Struct, frozen=True):
    """A command of samerun's that the remedy speaks of. Only a session knows the file and the agent for its `line`."""

    name: Literal["replay", "learn", "doctor"]
    options: tuple[str, ...] = ()
    line: str = ""

    @property
    def called(self) -> str:
        """What the remedy calls it."""
        return self.options[0] if self.options else self.name


def replay_with(*options: str) -> Suggestion:
    return Suggestion("replay", options)


class Divergence(Struct, frozen=True, kw_only=True):
    kind: Kind
    step: int
    host: str
    index: int
    method: str
    url: str
    hash: str | None
    recorded_hash: str | None
    differences: tuple[Difference, ...] = ()
    more_differences: int = 0  # found, and not among those
    cause: Cause = "content"
    remedy: str  # a line of advice, and below it any rule to paste
    commands: tuple[Suggestion, ...] = ()
    summary: str
    sent: Sent | None = None

    def brief(self) -> "Divergence":
        """For the 599, whose body an SDK quotes in its exception."""
        return replace(self, differences=tuple(one.brief() for one in self.differences), sent=None)

    @property
    def headline(self) -> str:
        return f"Replay diverged at step {self.step}"

    @property
    def message(self) -> str:
        return f"{self.headline} ({self.host} #{self.index}): {self.summary}"
