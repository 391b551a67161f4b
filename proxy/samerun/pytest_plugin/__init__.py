"""The pytest plugin's entry point. Every pytest run loads it, so the rest is imported only if a test has the marker."""

import warnings
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from samerun.pytest_plugin.hooks import Hooks
    from samerun.pytest_plugin.recorded import RecordedRun

MARKER = "samerun"
NOTE = "samerun_note"  # an attribute of a report, which xdist carries from its workers


def pytest_addoption(parser: pytest.Parser) -> None:
    # Whole spellings and no argument: an optional one would swallow the path in `--samerun-record tests/`.
    group = parser.getgroup("samerun")
    for spellings, mode, text in (
        (("--samerun-record", "--samerun-record=all"), "all", "Run marked tests live, and record their cassettes."),
        (("--samerun-record=missing",), "missing", "Record only the marked tests that have no cassette."),
    ):
        group.addoption(*spellings, action="store_const", const=mode, dest="samerun_record", help=text)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(cassette=None, *, allow_unused=False, grace=5, direct_ports=()): "
        "replay this test's HTTP traffic from its cassette.",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if not plugins.has_plugin("samerun-hooks") and any(item.get_closest_marker(MARKER) for item in session.items):
        with warnings.catch_warnings(action="ignore"):  # mitmproxy's deprecations are not the suite's
            from samerun.pytest_plugin.hooks import Hooks

        plugins.register(Hooks(session.config), "samerun-hooks")


@pytest.fixture
def samerun_run(request: pytest.FixtureRequest) -> "RecordedRun":
    """The `labels` of this test's cassette, its ingress `request`, and the requests of the `earlier` turns."""
    hooks = request.config.pluginmanager.get_plugin("samerun-hooks")
    if hooks is None or not request.node.get_closest_marker(MARKER):
        pytest.fail(f"samerun: the samerun_run fixture needs @pytest.mark.{MARKER} on its test", pytrace=False)
    return cast("Hooks", hooks).recorded_run()


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    if terminalreporter.config.getoption("samerun_record"):
        reports = [report for kind in terminalreporter.stats.values() for report in kind]
        for note in filter(None, (getattr(report, NOTE, "") for report in reports)):
            terminalreporter.line(f"samerun: {note}")
