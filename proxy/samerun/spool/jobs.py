"""What the event loop asks of the spool's writer. Jobs are plain data, so they can cross to another process.

They are done in the order in which they were sent. Each job of a run says how many of the run's calls were sent before
it, so a writer that has taken over from a dead one knows the runs whose start it never saw.
"""

from collections.abc import Sequence
from typing import NamedTuple

from samerun_addons.fleet.archive import Origin, OverlapCall, Surroundings
from samerun_addons.recording.raw_call import RawCall
from samerun_cassettes.config import StoreTier
from samerun_cassettes.model import Call, Outcome, Run


class Write(NamedTuple):
    run: Run
    token: str
    sent_before: int
    step: int | None  # None if the run may not be stored, and the call is sent only in case others need it
    call: Call | RawCall
    origin: Origin | None


class Conclude(NamedTuple):
    run: Run
    token: str
    sent_before: int
    outcome: Outcome
    labels: dict[str, str]
    tier: StoreTier
    calls: int
    how: str  # what ended the run
    is_empty: bool
    surroundings: Surroundings
    open_calls: Sequence[OverlapCall]


class Revise(NamedTuple):
    run_id: str
    failed: bool | None
    wanted: bool
    labels: dict[str, str]
    open_calls: Sequence[OverlapCall]


Job = Write | OverlapCall | Conclude | Revise
