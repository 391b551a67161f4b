"""`samerun record --store`: the policy of a store, applied to one process."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from samerun.agent.command import with_labels
from samerun.commands import record
from samerun.reports import terminal
from samerun.session import clock, reach
from samerun.spool.draft import Bounds
from samerun.spool.monitor import Monitor
from samerun.spool.writer import SpoolWriter
from samerun_cassettes.aside import Aside
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.folder import Folder
from samerun_cassettes.store.opening import store_at

_STORING = 60.0
_MOST_LIVING = 500  # one run must not pay for reading a large store


def run(
    location: str,
    labels: dict[str, str],
    command: Sequence[str],
    config: Config,
    spool: Path | None,
    intercept: bool | None,
    folder: Path | None,
) -> int:
    workspace = record.snapshot_of(folder)
    command, store, monitor = with_labels(command, labels), store_at(location), Monitor()
    if isinstance(store, Folder):
        with suppress(StoreError):  # the agent runs all the same, and the uploader says what is wrong
            store.create()
    writer = SpoolWriter(store, config, monitor, labels, spool, Bounds(most_living=_MOST_LIVING), Aside())
    try:
        draft = writer.begin(os.urandom(8).hex(), reach.with_commands(clock.of_recording(), config), workspace)
        outcome = record.record_into(draft, command, config, intercept, has_workspace=bool(workspace))
        receipt = draft.end(replace(outcome, failed=draft.tally.failed(outcome.failed)), "exit", {})
    finally:
        writer.close(_STORING)
        monitor.close()
    if not draft.tally.calls:
        terminal.warn([record.no_calls_note(command)])
    if not receipt.done() or receipt.result().dropped:
        raise SamerunError(f"the run was to be kept, but could not be written to {location} or to the spool")
    if lost := receipt.result().lost:
        terminal.warn([f"the run is kept without {lost} of its calls"])
    if receipt.result().kept:
        where = f"the spool for {location}" if writer.uploader.waiting else location
        record.say_recorded(draft.tally.calls - lost, where, writer.credentials_removed, outcome)
    return outcome.exit_code or 0
