"""One marked test, from before its first function-scoped fixture until after its last."""

import os
from collections.abc import Callable
from contextlib import ExitStack

import pytest

from samerun.pytest_plugin import clients, marker
from samerun.pytest_plugin.modes import Live, MarkerVerdict, Mode, Replaying, Unready
from samerun.pytest_plugin.proxy import Proxy
from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError


def _mode(item: pytest.Item, options: marker.Options, config: Config) -> Mode:
    target, found = marker.cassette_paths(item, options)
    record, start = item.config.getoption("samerun_record"), item.config.invocation_params.dir
    if record == "all" or (record and not found):
        return Live(target, os.path.relpath(target, start), config)
    if found:
        return Replaying(found, os.path.relpath(found, start), config, options)
    return Unready(f"no cassette at {os.path.relpath(target, start)}; record it with --samerun-record=missing")


class MarkedTest:
    def __init__(self, item: pytest.Item, proxy: Proxy, load_config: Callable[[], Config]) -> None:
        options = marker.Options()
        try:
            options = marker.options_of(item)
            self.mode = _mode(item, options, load_config())
        except SamerunError as error:
            self.mode = Unready(str(error))
        self._refused: list[str] = []
        self._untrusted: list[str] = []
        with ExitStack() as stack:
            stack.enter_context(proxy.on_real_time())
            proxy.serve(self.mode.addon, self.mode.upstream, self._untrusted.append)
            stack.callback(proxy.rest, self.mode.stop)
            # A recording is guarded too: what went around it could never be replayed.
            stack.enter_context(proxy.guard.refusing(options.direct_ports, self._refused))
            stack.enter_context(clients.pointed_at(proxy.port, proxy.certificate))
            self.stop = stack.pop_all().close

    def verdict(self, *, passed: bool) -> MarkerVerdict:
        self.stop()
        failure, note = self.mode.verdict(passed=passed and not self._refused)
        failure = "\n".join(filter(None, [*self._refused[:1], failure]))
        if self._untrusted and (failure or not passed):
            hint = f"a client gave up on samerun's certificate for {self._untrusted[0]}; have it trust $SSL_CERT_FILE"
            note = "\n".join(filter(None, [note, hint]))
        return MarkerVerdict(failure, note)
