"""The addon of `samerun attach`: it lets every command run, and tells a remote recorder of each call as it passes.

All events go down one connection, which is opened at the start and again whenever it breaks. An event is written before
the agent has the line that it tells of, and nothing waits for the recorder. While there is no connection, events are
kept until the next try has failed.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from itertools import count

from samerun.intercept.delivery import PATIENCE
from samerun.intercept.remote import Remote
from samerun_addons import refusals
from samerun_addons.exchange import Exchange, Watcher
from samerun_addons.fleet import command_events
from samerun_addons.fleet.command_events import LONGEST_DATA, Event, Head, Named, Opened, Passed
from samerun_addons.sockets import outgoing
from samerun_cassettes import limits
from samerun_cassettes.errors import reason
from samerun_cassettes.model import Headers, Request
from samerun_cassettes.protocols import stdio

MOST_UNSENT = 2 * limits.BODY

_RETRY = 0.5  # seconds
_LONGEST_CONTEXT = 8192  # W3C's limit for baggage
_REFUSALS = {"401": "it wants another token", "404": "it is no `serve record`, or an older one"}

_SERVES = stdio.framed(b'{"awaits":"rpc"}')
_STOPS_WHEN_CLOSED = stdio.framed(b'{"awaits":"close"}') + stdio.framed(b'{"exit":0}')


def _chunk(event: Event) -> bytes:
    frame = command_events.framed(event)
    return b"%x\r\n%s\r\n" % (len(frame), frame)


def _context(line: bytes) -> Headers:
    params = stdio.parsed(line).get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    found = [(name, meta.get(name)) for name in ("baggage", "traceparent")] if isinstance(meta, dict) else []
    return tuple(
        (name, value[:_LONGEST_CONTEXT].encode(errors="replace").decode("latin-1"))
        for name, value in found
        if isinstance(value, str)
    )


class _Call(Watcher):
    """A server's process outlasts every run. So its call ends as it starts to serve, as if it would end well."""

    def __init__(self, number: int, request: Request, send: Callable[[Event], None]) -> None:
        self._number, self._name, self._send = number, request.host, send
        self._is_rpc = request.protocol != "command"
        if not self._is_rpc:
            send(Opened(number, self._name, False))

    def request_data(self, data: bytes) -> None:
        if self._is_rpc:  # this is its whole line
            self._send(Opened(self._number, self._name, True, _context(data)))
        for start in range(0, len(data), LONGEST_DATA):
            self._send(Passed(self._number, "request_data", data[start : start + LONGEST_DATA]))

    def request_end(self) -> None:
        self._send(Passed(self._number, "request_end"))

    def response_head(self, status: int, reason: str, headers: Headers) -> None:
        self._send(Head(self._number, status, headers == stdio.STREAM))

    def response_data(self, data: bytes) -> None:
        for start in range(0, len(data), LONGEST_DATA):
            self._send(Passed(self._number, "response_data", data[start : start + LONGEST_DATA]))
        if not self._is_rpc and data == _SERVES:
            self.response_data(_STOPS_WHEN_CLOSED)
            self.response_end(())
            self._send = lambda event: None

    def response_end(self, trailers: Headers) -> None:
        self._send(Passed(self._number, "response_end"))

    def left(self) -> None:
        self._send(Passed(self._number, "left"))


class Reporter:
    may_connect = False

    def __init__(self, remote: Remote, commands: Mapping[str, str], warn: Callable[[str], None]) -> None:
        self.has_tried = asyncio.Event()
        self._remote, self._commands, self._warn = remote, dict(commands), warn
        self._numbers = count()
        self._writer: asyncio.StreamWriter | None = None
        self._unsent = bytearray()
        self._trouble = ""  # why the last try failed
        self._task = asyncio.create_task(self._stay_connected())

    def open(self, exchange: Exchange) -> None:
        if self._remote.is_only_way and self._writer is None:
            why = self._trouble or "the connection broke"
            exchange.drop(f"samerun: the proxy cannot take commands ({why}), and --proxy-only was given")
            return
        exchange.forward()
        exchange.watch(_Call(next(self._numbers), exchange.request, self._send))

    def fault(self, error: Exception) -> None:
        self._warn(f"a command's call is not recorded: {refusals.describe(error)}")

    async def close(self, patience: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self.has_tried.wait()
                if self._writer:  # the recorder ends its answer when it has read everything
                    self._writer.write(b"0\r\n\r\n")
                    self._writer = None
                    await self._task
        self._task.cancel()

    def _send(self, event: Event) -> None:
        if self._writer is None:
            if len(self._unsent) > MOST_UNSENT:
                self._unsent.clear()  # all of it, so that no call is left with a hole
            self._unsent += _chunk(event)
        elif self._writer.transport.get_write_buffer_size() > MOST_UNSENT:
            self._warn("the proxy is not keeping up, so some commands' calls are not recorded")
            self._writer.transport.abort()
        elif not self._writer.is_closing():
            self._writer.write(_chunk(event))

    async def _stay_connected(self) -> None:
        while True:
            try:
                async with asyncio.timeout(PATIENCE):
                    reader, writer = await self._connect()
            except OSError as error:
                self._failed("it does not answer" if isinstance(error, TimeoutError) else reason(error))
            else:
                if self._trouble:
                    self._warn(f"the proxy at {self._remote.address} takes commands again")
                writer.write(_chunk(Named(self._commands)) + self._unsent)
                self._writer, self._unsent, self._trouble = writer, bytearray(), ""
                self.has_tried.set()
                with closing(writer), suppress(OSError):
                    await reader.read(1)  # the answer has no body, so this is its end
                if self._writer is None:
                    return
                self._writer = None
            await asyncio.sleep(_RETRY)

    def _failed(self, why: str) -> None:
        if not self._trouble:
            fate = "fail" if self._remote.is_only_way else "run unrecorded"
            self._warn(f"the proxy at {self._remote.address} cannot take commands ({why}); for now they {fate}")
        self._trouble = why
        self._unsent.clear()
        self.has_tried.set()

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        address, authorization = self._remote.address, self._remote.authorization()
        login = f"proxy-authorization: {authorization}\r\n" if authorization else ""
        head = f"POST {command_events.PATH} HTTP/1.1\r\nhost: {address}\r\n{login}transfer-encoding: chunked\r\n\r\n"
        reader, writer = await outgoing.streams(*address)
        try:
            writer.write(head.encode())
            try:
                status = (await reader.readuntil(b"\r\n\r\n"))[9:12].decode("latin-1")
            except (EOFError, asyncio.LimitOverrunError):
                raise OSError("it gave no answer") from None
            if status != "200":
                raise OSError(_REFUSALS.get(status, f"it answered {status!r}"))
        except BaseException:
            writer.close()
            raise
        return reader, writer
