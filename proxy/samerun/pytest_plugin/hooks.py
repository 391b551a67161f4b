"""Puts the proxy around each marked test, and its verdict into that test's own report.

Calls are known to be unused only after the fixtures have ended, when pytest would already have printed a pass. So a
marked test's reports are held back until then.
"""

from collections.abc import Generator
from functools import partial
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from . import MARKER, NOTE, command, printable
from .command import ProxyError
from .guard import Guard
from .marked_test import MarkedTest
from .plan import plan_for, updaters_of
from .proxy import Proxy
from .recorded import RecordedRun


def _fail(item: pytest.Item, report: pytest.TestReport, why: str, *, keep_own: bool) -> None:
    failing = pytest.CallInfo.from_call(partial(pytest.fail, f"samerun: {printable(why)}", pytrace=False), "call")
    ours: Any = pytest.TestReport.from_item_and_call(item, failing).longrepr
    if report.failed and keep_own:
        ours.addsection("the test's own failure", report.longreprtext)
    report.outcome, report.longrepr = "failed", ours
    vars(report).pop("wasxfail", None)


class Hooks:
    def __init__(self, session: pytest.Session) -> None:
        self._updaters = updaters_of(session.items) if session.config.getoption("samerun_update") else {}
        self._guard = Guard()
        self._proxy: Proxy | None = None
        self._why_no_proxy = ""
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
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        with pytest.MonkeyPatch.context() as patch:
            # Wider fixtures come first, and belong to no one test's cassette.
            if request.scope == "function" and (why := self._begin(request.node)):
                # pytest recovers from a fixture that fails, but not from a failure of this hook.
                patch.setattr(fixturedef, "func", lambda **_: pytest.fail(why, pytrace=False))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if why := self._begin(item):
            pytest.fail(why, pytrace=False)
        if self._test and self._test.refusal:
            pytest.fail(printable(self._test.refusal), pytrace=False)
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
            self._test.stop()
        if self._proxy:
            self._proxy.close()

    def recorded_run(self) -> RecordedRun:
        """Of the marked test that is running."""
        assert self._test
        return self._test.recorded_run()

    def _running_proxy(self, config: pytest.Config) -> Proxy:
        """One that has ended is replaced. One that would not start is not tried again."""
        if self._proxy and self._proxy.has_ended:
            self._proxy.close()
            self._proxy = None
        if self._proxy is None and not self._why_no_proxy:
            try:
                self._proxy = Proxy(command.find(config), config.invocation_params.dir)
            except ProxyError as error:
                self._why_no_proxy = str(error)
        if self._proxy is None:
            raise ProxyError(self._why_no_proxy)
        return self._proxy

    def _begin(self, item: pytest.Item) -> str:
        """Gives why nothing of the test may run, if it is marked and there is no proxy."""
        if self._test is None and item.get_closest_marker(MARKER):
            try:
                self._test = MarkedTest(plan_for(item, self._updaters), self._running_proxy(item.config), self._guard)
            except ProxyError as error:
                return f"samerun: {printable(str(error))}"
            item.addfinalizer(self._test.stop)  # the first to be added is the last to run
        return ""

    def _judge(self, item: pytest.Item, test: MarkedTest, reports: list[pytest.TestReport]) -> None:
        *before, teardown = reports
        has_run = any(report.when == "call" for report in before)
        failure, note = test.verdict(passed=has_run and all(report.passed for report in reports))
        # If another plugin runs the test, it has printed the earlier reports already.
        report = before[-1] if self._holding and before else teardown
        is_ready = not test.refusal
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
