"""The pytest plugin's entry point. Every pytest run loads it, so the rest is imported only when it is needed.

This package is also installed alone, as `pytest_samerun`. So it imports only pytest, the standard library and, by
relative names, itself. All else is done by a `samerun` process, which may be of another environment.
"""

import argparse
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from .hooks import Hooks
    from .recorded import RecordedRun

MARKER = "samerun"
NOTE = "samerun_note"  # an attribute of a report, which xdist carries from its workers


def printable(text: str) -> str:
    """Recorded text stays text in a terminal."""
    return "".join(one if one.isprintable() or one in "\t\n" else ascii(one)[1:-1] for one in text)


def _route(value: str) -> tuple[str, str]:
    if len(value.split()) != 2 or "://" in value:
        raise argparse.ArgumentTypeError(f"write {value!r} like 'POST ocr.test/read'")
    method, glob = value.split()
    return method.upper(), glob


def pytest_addoption(parser: pytest.Parser) -> None:
    # Whole spellings and no argument: an optional one would swallow the path in `--samerun-record tests/`.
    group = parser.getgroup("samerun")
    for spellings, mode, text in (
        (("--samerun-record", "--samerun-record=all"), "all", "Run marked tests live, and record their cassettes."),
        (("--samerun-record=missing",), "missing", "Record only the marked tests that have no cassette."),
    ):
        group.addoption(*spellings, action="store_const", const=mode, dest="samerun_record", help=text)
    group.addoption(
        "--samerun-update", action="store_true", help="Rewrite the cassettes that differ, if their tests then pass."
    )
    group.addoption(
        "--samerun-live",
        action="append",
        default=[],
        metavar="HOST",
        help="In an update, forward a miss on this host (a glob) to the real service.",
    )
    group.addoption(
        "--samerun-stub",
        action="append",
        default=[],
        type=_route,
        dest="samerun_stubs",
        metavar="'METHOD HOST/PATH'",
        help="In an update, answer a miss here (globs) as a rule or the recording does, and send nothing.",
    )
    group.addoption("--samerun-unused", action="store_true", help="List the cassettes that no test uses.")


def pytest_configure(config: pytest.Config) -> None:
    given = config.option
    if (given.samerun_live or given.samerun_stubs) and not given.samerun_update:
        raise pytest.UsageError("--samerun-live and --samerun-stub need --samerun-update")
    if given.samerun_update and given.samerun_record == "all":
        raise pytest.UsageError("--samerun-record sends every call live, so it cannot go with --samerun-update")
    if given.samerun_unused:
        from .unused import UnusedCassettes

        config.pluginmanager.register(UnusedCassettes(config), "samerun-unused")
    config.addinivalue_line(
        "markers",
        f"{MARKER}(cassette=None, *, allow_unused=False, grace=5, direct_ports=()): "
        "replay this test's HTTP traffic from its cassette.",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if not plugins.has_plugin("samerun-hooks") and any(item.get_closest_marker(MARKER) for item in session.items):
        from .hooks import Hooks

        plugins.register(Hooks(session), "samerun-hooks")


@pytest.fixture
def samerun_run(request: pytest.FixtureRequest) -> "RecordedRun":
    """The `labels` of this test's cassette, its ingress `request`, and the requests of the `earlier` turns."""
    hooks = request.config.pluginmanager.get_plugin("samerun-hooks")
    if hooks is None or not request.node.get_closest_marker(MARKER):
        pytest.fail(f"samerun: the samerun_run fixture needs @pytest.mark.{MARKER} on its test", pytrace=False)
    return cast("Hooks", hooks).recorded_run()


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    given = terminalreporter.config.option
    if given.samerun_record or given.samerun_update:
        reports = [report for kind in terminalreporter.stats.values() for report in kind]
        notes = [note for report in reports if (note := getattr(report, NOTE, ""))]
        for note in notes:
            terminalreporter.line(f"samerun: {note}")
        if given.samerun_update:
            updated = sum(note.startswith("updated ") for note in notes)
            terminalreporter.line(f"samerun: updated {updated} cassette{'' if updated == 1 else 's'}")
