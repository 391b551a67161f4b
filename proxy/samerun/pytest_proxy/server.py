"""Serves one pytest process, a test at a time. It keeps one port, so a client that one test built serves the next."""

import asyncio
import json
import os
import socket
import sys
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from samerun.agent import environment
from samerun.pytest_proxy import messages
from samerun.pytest_proxy.messages import Begin, Begun, DescribeRun, Judge, MarkerOptions, MarkerVerdict, Stop
from samerun.pytest_proxy.modes import Live, Mode, Replaying, Unready, read
from samerun.pytest_proxy.updating import updating
from samerun.threads import in_thread
from samerun_addons.engine.server import Engine, Listening
from samerun_addons.exchange import Addon
from samerun_addons.refuse_all import RefuseAll
from samerun_cassettes import config
from samerun_cassettes.errors import ConfigError, SamerunError
from samerun_cassettes.syntax import schema

_BETWEEN_TESTS = (
    "this client was built during a test marked `samerun`, and still points at its proxy; "
    "mark this test too, or build a new client"
)


@cache
def _config_at(file: Path) -> config.Config:
    return config.load(file) if file.exists() else config.Config()


def _options_of(begin: Begin) -> MarkerOptions:
    try:
        return schema.convert(begin.marker, MarkerOptions)
    except ValueError as error:
        raise ConfigError(f"bad @pytest.mark.samerun: {error}") from error


def _mode(begin: Begin, options: MarkerOptions) -> Mode:
    rules = _config_at(Path(begin.config_file))
    if begin.refusal:
        return Unready(begin.refusal)
    if begin.action == "record":
        return Live(begin, rules)
    if begin.action == "update":
        return updating(begin, rules, options)
    return Replaying(begin, rules, options, read(begin, rules))


def _send(message: object) -> None:
    # The standard library's JSON, both ways: a path or a variable may hold bytes that are no UTF-8.
    print(json.dumps(msgspec.to_builtins(message)), flush=True)


class Server:
    def __init__(self) -> None:
        self._certificate = environment.user_certificate()
        self._offline = Engine(self._certificate.parent)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listening: Listening | None = None
        self._mode: Mode | None = None  # from `Begin` to `Judge`
        self._is_stopped = True
        self._untrusted: list[str] = []
        self._warnings: list[str] = []

    async def serve(self) -> None:
        warnings.showwarning = lambda message, *_, **__: self._warnings.append(f"warning: {message}")
        port = self._listener.getsockname()[1]
        variables = environment.variables(port, self._certificate)
        _send(messages.Greeting(messages.PROTOCOL, version("samerun"), port, variables, environment.CLEARED))
        try:
            while line := (await in_thread(sys.stdin.buffer.readline)).strip():
                try:
                    message = msgspec.convert(json.loads(line), Begin | DescribeRun | Stop | Judge)
                except ValueError as error:
                    raise SamerunError(f"this is no message of samerun's pytest plugin: {error}") from error
                _send({"number": message.number, "answer": await self._answer(message)})
        finally:
            await self._judge(passed=False)

    async def _answer(self, message: Begin | DescribeRun | Stop | Judge) -> object:
        if isinstance(message, Begin):
            return await self._begin(message)
        if isinstance(message, Judge):
            return await self._judge(passed=message.passed)
        if isinstance(message, Stop):
            await self._stop()
            return None
        return self._mode.recorded_run() if isinstance(self._mode, Replaying) else messages.RecordedRun({})

    async def _begin(self, begin: Begin) -> Begun:
        await self._judge(passed=False)  # a test that was cut short, as by a time limit
        options = MarkerOptions()
        try:
            options = _options_of(begin)
            mode = _mode(begin, options)
            engine = Engine(self._certificate.parent, mode.upstream) if mode.upstream else self._offline
        except SamerunError as error:
            mode, engine = Unready(str(error)), self._offline
        self._mode, self._is_stopped, self._untrusted = mode, False, []
        await self._switch(engine, mode.addon, on_untrusted=self._untrusted.append)
        return Begun(mode.why if isinstance(mode, Unready) else "", options.direct_ports)

    async def _stop(self) -> None:
        """Hangs up on the test's clients."""
        if self._mode and not self._is_stopped:
            self._is_stopped = True
            await self._switch(self._offline, RefuseAll("samerun_error", "No samerun test is running", _BETWEEN_TESTS))
            self._mode.stop()

    async def _judge(self, *, passed: bool) -> MarkerVerdict:
        await self._stop()
        mode, self._mode = self._mode, None
        if mode is None:
            return MarkerVerdict()
        verdict = mode.verdict(passed=passed)
        notes, self._warnings = [verdict.note, *self._warnings], []
        if self._untrusted and (verdict.failure or not passed):
            host = self._untrusted[0]
            notes.append(f"a client gave up on samerun's certificate for {host}; have it trust $SSL_CERT_FILE")
        return MarkerVerdict(verdict.failure, "\n".join(filter(None, notes)))

    async def _switch(self, engine: Engine, addon: Addon, **setup: Any) -> None:
        if self._listening:
            await self._listening.close()
        self._listening = await engine.listen(self._listener.dup(), addon, **setup)


def run() -> None:
    if os.isatty(0):
        raise SamerunError("pytest-proxy is started by samerun's pytest plugin; run pytest")
    asyncio.run(Server().serve())
