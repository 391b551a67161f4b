"""Makes exchanges of the events that one `samerun attach` sends. Their tools run there, so they can only be watched."""

from collections.abc import Callable, Collection
from typing import cast

from msgspec.structs import replace

from samerun_addons.exchange import Caller, Exchange, Watcher
from samerun_addons.fleet.command_events import Head, Named, Opened, Passed, Reader
from samerun_addons.fleet.router import ANYWHERE
from samerun_cassettes import config
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Request
from samerun_cassettes.protocols import stdio

MOST_OPEN = 2_000  # calls of one client. A server never answers a call that was cancelled

_MOST_CLIENTS = 1_000
_LONGEST_RULES = 16 * 1024  # at one address


def _fit(commands: dict[str, str]) -> bool:
    return sum(len(name) + len(glob) for name, glob in commands.items()) <= _LONGEST_RULES


class CommandRules:
    """The latest `commands:` rules that have come from each address."""

    def __init__(self) -> None:
        self._rules: dict[str, dict[str, str]] = {}

    def add(self, address: str, commands: dict[str, str]) -> None:
        if not _fit(commands):
            raise LimitError(f"a client's commands: rules are past the limit of {_LONGEST_RULES} characters")
        merged = self._rules.pop(address, {}) | commands
        self._rules[address] = merged if _fit(merged) else commands
        if len(self._rules) > _MOST_CLIENTS:
            del self._rules[next(iter(self._rules))]

    def at(self, addresses: Collection[str]) -> dict[str, str]:
        known = [address for address in addresses if address != ANYWHERE] or self._rules
        return {name: glob for address in known for name, glob in self._rules.get(address, {}).items()}


class _Reported:
    def __init__(self, request: Request, caller: Caller) -> None:
        self.request, self.caller = request, caller
        self._watchers: list[Watcher] = []

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)

    def tell(self, what: Callable[[Watcher], None]) -> None:
        for watcher in list(self._watchers):
            try:
                what(watcher)
            except Exception as error:
                self._watchers.remove(watcher)
                watcher.crashed(error)

    def lose(self, error: Exception) -> None:
        self.tell(lambda watcher: watcher.crashed(error))
        self.tell(lambda watcher: watcher.left())  # for one that only counts open calls


class CommandCalls(Watcher):
    """Watches a `POST /commands`. Each event takes effect as it is read, and so before whatever the agent does next."""

    def __init__(
        self,
        exchange: Exchange,
        named: Callable[[dict[str, str]], None],
        record: Callable[[Exchange, Exchange], None],
        fault: Callable[[Exception], None],
    ) -> None:
        """`record` is given a call, and the same with its trace context as headers."""
        self._exchange, self._named, self._record, self._fault = exchange, named, record, fault
        self._reader = Reader()
        self._commands: dict[str, str] = {}
        self._open: dict[int, _Reported] = {}

    def request_data(self, data: bytes) -> None:
        for event in self._reader.read(data):
            if isinstance(event, Named):
                self._commands = config.parse({"commands": event.commands}).commands
                self._named(self._commands)
            elif isinstance(event, Opened):
                self._opened(event)
            elif event.call in self._open:  # else it began on an earlier connection
                self._passed(event)

    def request_end(self) -> None:
        self.left()
        self._exchange.finish()

    def dropped(self, error: str) -> None:
        self.left()

    def left(self) -> None:
        while self._open:
            self._open.popitem()[1].lose(ConnectionError("`samerun attach` went away during a command's call"))

    def crashed(self, error: Exception) -> None:
        self.left()
        self._fault(error)
        self._exchange.drop()

    def _opened(self, event: Opened) -> None:
        if event.name not in self._commands or event.call in self._open:
            raise ValueError("a command's call has no rule, or has begun twice")
        if len(self._open) >= MOST_OPEN:
            self._passed(Passed(next(iter(self._open)), "left"))
        request = stdio.rpc_request(event.name) if event.is_rpc else stdio.run_request(event.name)
        self._open[event.call] = call = _Reported(request, self._exchange.caller)
        with_context = _Reported(replace(request, headers=event.context), call.caller)
        self._record(cast(Exchange, call), cast(Exchange, with_context))

    def _passed(self, event: Head | Passed) -> None:
        call = self._open[event.call]
        if isinstance(event, Head):
            headers = stdio.STREAM if event.is_stream else stdio.JSON if event.status == 200 else ()
            call.tell(lambda watcher: watcher.response_head(event.status, "", headers))
        elif event.what == "request_data":
            call.tell(lambda watcher: watcher.request_data(event.data))
        elif event.what == "request_end":
            call.tell(lambda watcher: watcher.request_end())
        elif event.what == "response_data":
            call.tell(lambda watcher: watcher.response_data(event.data))
        else:
            del self._open[event.call]
            if event.what == "response_end":
                call.tell(lambda watcher: watcher.response_end(()))
            else:
                call.tell(lambda watcher: watcher.left())
