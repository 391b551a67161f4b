"""What passes between the forwarding process and its worker, besides `jobs`.

Each message is one pickle on a pipe that only the two of them hold. Nothing of it touches a disk.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from samerun.spool.draft import Bounds
from samerun.spool.jobs import Job
from samerun_addons.fleet.archive import Receipt
from samerun_cassettes.config import Config


class Start(NamedTuple):
    store: str
    config: Config
    spool: Path | None
    bounds: Bounds


class Task(NamedTuple):
    job: Job
    size: int
    number: int  # under which it is answered; 0 if it is not


class AskStatus(NamedTuple):
    number: int


class Stop(NamedTuple):
    deadline: float


class Ready(NamedTuple):
    folder: Path | None  # where runs wait; None if in memory


class Failed(NamedTuple):
    """The worker cannot start."""

    why: str


class Status(NamedTuple):
    """The worker's figures. It sends them every so often, and when it is asked."""

    number: int = 0
    counts: Mapping[tuple[str, str], int] = {}  # since the last status
    calls_done: int = 0
    shares_of_room: Mapping[str, float] = {}  # of the runs in flight that take much of it, by token
    runs_held: int = 0
    runs_sealing: int = 0
    backlog_bytes: int = 0
    spool_bytes: int = 0
    outbox_bytes: int = 0
    outbox_cassettes: int = 0


class Answer(NamedTuple):
    number: int
    receipt: Receipt | None


ToWorker = Task | AskStatus | Stop
