"""Decides from the flags whether a marked test replays its cassette, records it or updates it."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from . import MARKER, marker


def updaters_of(items: Sequence[pytest.Item]) -> dict[Path, str]:
    """The one test that may update each cassette: the first, or if it may leave calls unused, the first that may not.

    Two tests that ask different things of one cassette would otherwise each undo the other's update, in every run.
    Every xdist worker has the same items, and so comes to the same choice.
    """
    marked = [item for item in items if item.get_closest_marker(MARKER)]
    updaters: dict[Path, str] = {}
    for item in sorted(marked, key=lambda item: bool(marker.options_of(item).get("allow_unused"))):
        if found := marker.cassette_paths(item)[1]:
            updaters.setdefault(found.resolve(), item.nodeid)
    return updaters


def plan_for(item: pytest.Item, updaters: dict[Path, str]) -> dict[str, object]:
    """The fields of the proxy's `Begin` message."""
    config, (target, found) = item.config, marker.cassette_paths(item)
    record = config.getoption("samerun_record")
    plan: dict[str, object] = {
        "action": "replay",
        "cassette": str(found or target),
        "config_file": str(config.rootpath / "samerun.yaml"),
        "marker": marker.options_of(item),
        "environment": dict(os.environ),
    }
    if marker.names_several_cassettes(item):
        return plan | {"refusal": f"bad @pytest.mark.{MARKER}: it takes one cassette"}
    if record == "all" or (record and not found):
        return plan | {"action": "record", "cassette": str(target)}
    if not found:
        name = os.path.relpath(target, config.invocation_params.dir)
        return plan | {"refusal": f"no cassette at {name}; record it with --samerun-record=missing"}
    if not config.getoption("samerun_update"):
        return plan
    if (updater := updaters.get(found.resolve())) != item.nodeid:
        owner = f"only {updater} updates it" if updater else "it was recorded in this run"
        return plan | {"why_not_updated": f"several tests share it, and {owner}"}
    return plan | {
        "action": "update",
        "live": config.getoption("samerun_live"),
        "stubs": config.getoption("samerun_stubs"),
    }
