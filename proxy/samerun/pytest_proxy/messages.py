"""What the plugin writes to the proxy's standard input, and reads from its output: one JSON object to a line.

The proxy speaks first, with a `Greeting`. For each marked test the plugin then sends `Begin`, any number of
`DescribeRun`, `Stop` and `Judge`. Each is answered by {"number": its own, "answer": ...}. At an empty line, or the
end of the input, a test that has not been judged is abandoned, and the proxy exits.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from samerun_cassettes.matching.order import GRACE
from samerun_cassettes.routes import Route

PROTOCOL = 1  # raise it, here and in pytest_plugin/proxy.py, whenever one side would misread the other's older form


class Greeting(Struct, frozen=True):
    protocol: int
    version: str
    port: int  # on 127.0.0.1
    variables: dict[str, str]  # to set for a test
    cleared: tuple[str, ...]  # to remove for it, in any case of letters


class MarkerOptions(Struct, frozen=True):
    cassette: str | None = None
    allow_unused: bool = False
    grace: Annotated[float, Meta(ge=0, le=1e9)] = GRACE
    direct_ports: tuple[int, ...] = ()


class Message(Struct, frozen=True, tag=True):
    number: int


class Begin(Message, frozen=True):
    """Answered by `Begun`."""

    action: Literal["replay", "record", "update"]
    cassette: str  # its absolute path
    config_file: str  # which need not exist
    marker: dict[str, Any]  # `MarkerOptions`, as the user wrote them
    environment: dict[str, str]
    live: tuple[str, ...] = ()
    stubs: tuple[Route, ...] = ()
    refusal: str = ""  # why the test cannot be run, if the plugin knows of a reason
    why_not_updated: str = ""  # why a cassette is only replayed, though an update was asked for


class Begun(Struct, frozen=True):
    refusal: str
    direct_ports: tuple[int, ...]


class DescribeRun(Message, frozen=True):
    """Answered by `RecordedRun`."""


class IngressRequest(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    content: bytes  # in base64


class RecordedRun(Struct, frozen=True):
    labels: dict[str, str]
    turns: tuple[IngressRequest, ...] = ()  # the run's own request is the last


class Stop(Message, frozen=True):
    """The test's last fixture has ended. Answered by null."""


class Judge(Message, frozen=True):
    """Answered by `MarkerVerdict`. No cassette is written but in answer to this."""

    passed: bool


class MarkerVerdict(Struct, frozen=True):
    failure: str = ""
    note: str = ""
