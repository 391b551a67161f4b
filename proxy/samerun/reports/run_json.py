"""A run as `show --json` prints it."""

import json
import sys
from typing import Any

import msgspec

from samerun_cassettes.config import Config
from samerun_cassettes.formats import entries
from samerun_cassettes.matching.keys import Key, keys_of
from samerun_cassettes.model import Call, Cassette
from samerun_cassettes.privacy import credentials


def _call(key: Key, call: Call) -> dict[str, Any]:
    entry: dict[str, Any] = msgspec.to_builtins(entries.entry_of(call))
    return {
        "step": key.step,
        "host": key.host,
        "index": key.index,
        "key": str(key),
        "response": None,
        "end": call.end,
    } | entry


def print_json(cassette: Cassette, config: Config) -> None:
    """One call a line, so that a large run is never whole in memory. All is ASCII, and so safe on a terminal."""
    keys, cassette = keys_of(cassette, config), credentials.shown(cassette, config)
    run, outcome = cassette.run, cassette.outcome
    head = {
        "run": run.id,
        "time": run.time,
        "tier": run.tier,
        "defaults": run.defaults,
        "labels": run.labels,
        "parent": msgspec.to_builtins(run.parent),
        "complete": cassette.complete,
        "inexact": bool(outcome and outcome.inexact),
        "exit_code": cassette.exit_code,
        "outcome": outcome
        and {"exit_code": None, "failed": None} | msgspec.to_builtins(entries.outcome_entry(outcome)),
    }
    sys.stdout.write(json.dumps(head)[:-1] + ', "calls": [')
    for key, call in zip(keys, cassette.calls, strict=True):
        separator = ",\n" if key.step > 1 else "\n"
        sys.stdout.write(separator + json.dumps(_call(key, call)))
    sys.stdout.write("\n]}\n")
