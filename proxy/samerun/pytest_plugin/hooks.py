"""Puts the proxy around each marked test, and its verdict into that test's own report.

Calls are known to be unused only after the fixtures have ended, when pytest would already have printed a pass. So a
marked test's reports are held back until then.
"""

from collections.abc import Generator
from functools import cache, partial
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from samerun.pytest_plugin import MARKER, NOTE
from samerun.pytest_plugin.marked_test import MarkedTest
from samerun.pytest_plugin.modes import Replaying, Unready
from samerun.pytest_plugin.proxy import Proxy
from samerun.pytest_plugin.recorded import RecordedRun, run_of
from samerun.reports.terminal import printable
from samerun_cassettes import config
from samerun_cassettes.errors import SamerunError


def _fail(item: pytest.Item, report: pytest.TestReport, why: str, *, keep_own: bool) -> None:
    failing = pytest.CallInfo.from_call(partial(pytest.fail, f"samerun: {printable(why)}", pytrace=False), "call")
    ours: Any = pytest.TestReport.from_item_and_call(item, failing).longrepr
    if report.failed and keep_own:
        ours.addsection("the test's own failure", report.longreprtext)
    report.outcome, report.longrepr = "failed", ours
    vars(report).pop("wasxfail", None)


class Hooks:
    def __init__(self, settings: pytest.Config) -> None:
        file = settings.rootpath / config.DEFAULT_FILE
        self._load_config = cache(lambda: config.load(file) if file.exists() else config.Config())
        self._proxy: Proxy | None = None
        self._test: MarkedTest | None = None
        self._reports: list[pytest.TestReport] = []
        self._holding = False

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not item.get_closest_marker(MARKER):
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._holding = True
        try:
            reports = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._holding = False
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, object, object]:
        if request.scope == "function":  # wider fixtures come first, and belong to no one test's cassette
            self._begin(request.node)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        self._begin(item)
        if self._test and isinstance(self._test.mode, Unready):
            pytest.fail(self._test.mode.why, pytrace=False)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._test:
            self._reports.append(report)
            if report.when == "teardown":
                test, reports, self._test, self._reports = self._test, self._reports, None, []
                self._judge(item, test, reports)
        return report

    def pytest_unconfigure(self) -> None:
        if self._test:  # the run was interrupted
            self._test.verdict(passed=False)
        if self._proxy:
            self._proxy.close()

    def recorded_run(self) -> RecordedRun:
        """Of the marked test that is running. One that is being recorded has no run yet."""
        assert self._test
        mode = self._test.mode
        if isinstance(mode, Unready):
            pytest.fail(mode.why, pytrace=False)
        return run_of(mode.addon.matcher.cassette) if isinstance(mode, Replaying) else RecordedRun({})

    def _begin(self, item: pytest.Item) -> None:
        if self._test is None and item.get_closest_marker(MARKER):
            try:
                self._proxy = self._proxy or Proxy()
            except SamerunError as error:
                raise pytest.fail.Exception(f"samerun: {error}", pytrace=False) from None
            self._test = MarkedTest(item, self._proxy, self._load_config)
            item.addfinalizer(self._test.stop)  # the first to be added is the last to run

    def _judge(self, item: pytest.Item, test: MarkedTest, reports: list[pytest.TestReport]) -> None:
        *before, teardown = reports
        has_run = any(report.when == "call" for report in before)
        failure, note = test.verdict(passed=has_run and all(report.passed for report in reports))
        # If another plugin runs the test, it has printed the earlier reports already.
        report = before[-1] if self._holding and before else teardown
        is_ready = not isinstance(test.mode, Unready)
        # An xfail excuses a divergence but no missing cassette. A test that skips needs no cassette.
        is_expected = report.skipped and hasattr(report, "wasxfail") == is_ready
        if failure and not is_expected:
            _fail(item, report, failure, keep_own=is_ready)
            if teardown.failed and teardown is not report:  # a fixture met the same 599: one divergence, one finding
                report.sections.append(("then, in teardown", teardown.longreprtext))
                teardown.outcome, teardown.longrepr = "passed", None
        if note:
            report.sections.append(("samerun", printable(note)))
            setattr(report, NOTE, printable(note))
