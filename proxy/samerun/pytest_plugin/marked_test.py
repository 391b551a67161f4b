"""One marked test, from before its first function-scoped fixture until after its last."""

from contextlib import ExitStack, suppress

import pytest

from . import clients
from .command import ProxyError
from .guard import Guard
from .proxy import Proxy
from .recorded import RecordedRun, run_of


class MarkedTest:
    def __init__(self, plan: dict[str, object], proxy: Proxy, guard: Guard) -> None:
        self._proxy = proxy
        self._refused: list[str] = []
        begun = proxy.ask("Begin", **plan)
        self.refusal: str = begun["refusal"]  # why it cannot be run
        with ExitStack() as stack:
            stack.callback(self._hang_up)
            # A recording is guarded too: what went around it could never be replayed.
            stack.enter_context(guard.refusing(proxy.address, begun["direct_ports"], self._refused))
            stack.enter_context(clients.pointed_at(proxy.variables, proxy.cleared))
            self.stop = stack.pop_all().close

    def recorded_run(self) -> RecordedRun:
        """One that is being recorded has no run yet."""
        if self.refusal:
            pytest.fail(self.refusal, pytrace=False)
        return run_of(self._proxy.ask("DescribeRun"))

    def verdict(self, *, passed: bool) -> tuple[str, str]:
        """Why samerun fails the test, and what else it has to say. Either may be empty."""
        self.stop()
        try:
            verdict = self._proxy.ask("Judge", passed=passed and not self._refused)
        except ProxyError as error:
            return str(error), ""
        return "\n".join(filter(None, [*self._refused[:1], verdict["failure"]])), verdict["note"]

    def _hang_up(self) -> None:
        with suppress(ProxyError):  # the verdict tells of it
            self._proxy.ask("Stop")
