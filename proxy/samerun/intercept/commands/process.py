"""One stub's process as calls. `protocols/stdio.py` has their form, and `stub.py` the frames.

A process is replayed or real. A replayed one reads as much input as the script says, asks the addon, and plays the
answer's events in turn, stopping at each `awaits` until the agent has done that. It becomes real when the addon
forwards it or one of its JSON-RPC calls, and with no script it is real from the start. A real one makes the same events
of what the tool does. Either way the watchers are told each event as it passes, so a fork records both.
"""

import asyncio
import json
import os
import signal
from collections import deque
from collections.abc import Callable, Mapping

from samerun.intercept.commands.exchange import StdioExchange
from samerun.intercept.commands.rpc import Rpc, is_rpc
from samerun.intercept.commands.script import Extent, Script
from samerun.intercept.commands.stub import FAILED
from samerun_addons import refusals
from samerun_addons.exchange import Addon
from samerun_cassettes import limits
from samerun_cassettes.protocols import stdio
from samerun_cassettes.protocols.stdio import Event
from samerun_cassettes.syntax import jsontext

_REST_OF_LINE = 0.02  # seconds. Output is recorded in whole lines where it can be, so that no credential is cut in two


class StubProcess:
    def __init__(
        self,
        name: str,
        arguments: list[str],
        send: Callable[[bytes, bytes], None],
        addon: Addon,
        script: Script | None,
        users: Mapping[str, str],
    ) -> None:
        """`users` are the variables that samerun has taken from the agent, and that a real tool gets back."""
        self._name, self._send, self._addon, self._script, self._users = name, send, addon, script, users
        self._arguments = [os.path.basename(arguments[0]), *arguments[1:]]
        self._run = StdioExchange(stdio.run_request(name), self)
        self._rpc: Rpc | None = None
        self._rpc_noted = (0, 0)
        self._input = bytearray()  # which no call has yet
        self._first_input = b""
        self._output = {1: bytearray(), 2: bytearray()}  # likewise
        self._timer: asyncio.TimerHandle | None = None
        self._is_real = self._relays = self._has_asked = self._has_read = self._is_closed = False
        # Of a replayed process:
        self._events: deque[Event] = deque()
        self._extents: deque[Extent] = deque()
        self._signals = 0  # which have come, and which no event has awaited yet
        self._is_reading = self._is_playing = self._holds_exit = False

    def start(self) -> None:
        if self._script:
            self._read(self._script.first(self._name, self._arguments))
        else:
            self._open(self._run)

    def hear(self, kind: bytes, data: bytes) -> None:
        if self._run.is_over:
            return
        if kind == b"i":
            self._took(data)
        elif kind == b"r":
            self._finished_reading()
        elif kind == b"c":
            self._closed()
        elif kind == b"s":
            self._signalled(int(data))
        elif kind == b"x":
            self._flush_output()
            self._note({"exit": int(data)})
            self._exit(int(data))
        else:
            self._wrote(int(kind), data)

    def close(self) -> None:
        """The stub has been killed, or the run is over."""
        if self._is_real and not self._run.is_over:
            self._flush_output()
            self._flush_input()
            self._note_rpc()
        if self._timer:
            self._timer.cancel()
        if self._rpc:
            self._rpc.close()
        self._run.tell_left()

    def _open(self, exchange: StdioExchange) -> None:
        try:
            self._addon.open(exchange)
        except Exception as error:
            refusals.fault(exchange, error)
            self._addon.fault(error)

    def _exit(self, code: int) -> None:
        self._run.tell_end()
        self.close()
        self._send(b"Q", b"%d" % code)

    # Input

    def _took(self, data: bytes) -> None:
        if self._is_real and self._rpc is None:
            self._flush_output()
        self._input += data
        may_be_rpc = self._is_real and self._rpc is None and not self._has_read
        if may_be_rpc and b"\n" in data and is_rpc(bytes(self._input.partition(b"\n")[0])):
            lines, self._input = self._input, bytearray()
            self._note({"awaits": "rpc"})
            self._serve_rpc()
            self._input = lines
        if self._rpc and b"\n" in data:
            *whole, self._input = self._input.split(b"\n")
            for line in whole:
                self._ask_rpc(self._rpc, bytes(line))
        elif self._is_real and len(self._input) > limits.BODY:  # the call is lost, and memory is not
            self._flush_input()

    def _flush_input(self) -> None:
        """Gives the watchers the request, or else the next message if there is one."""
        if self._has_asked and (self._rpc or not self._input):
            return
        data, self._input = bytes(self._input), bytearray()
        self._has_read = self._has_read or bool(data)
        message = stdio.field("input", data) if data else {}
        if not self._has_asked:
            self._has_asked, self._first_input = True, data
            message = {"arguments": self._arguments, **message}
        elif self._is_real:
            self._run.tell_payload(jsontext.dump({"awaits": "input"}))
        self._run.tell(lambda watcher: watcher.request_data(jsontext.dump(message) + b"\n"))

    def _closed(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if self._rpc and self._input:
            self._took(b"\n")
        if self._is_real:
            self._flush_output()
            self._note({"awaits": "close"})
            self._send(b"C", b"")
        self._play()

    def _signalled(self, number: int) -> None:
        if self._is_real:
            self._flush_output()
            self._note({"awaits": "signal"})
        elif any(event.get("awaits") == "signal" for event in self._events):
            self._signals += 1
            self._play()
        elif not (self._run.answered and number in (signal.SIGUSR1, signal.SIGUSR2)):
            self.close()
            self._send(b"Q", b"%d" % -number)

    # A real process

    def _become_real(self, *, relays: bool) -> None:
        self._is_real, self._relays, self._run.is_forwarded = True, relays, True
        self._events.clear()
        options = json.dumps({"users": dict(self._users), "relays": relays}).encode()
        self._send(b"S", options + b"\n" + (self._first_input if relays else b""))

    def _wrote(self, descriptor: int, data: bytes) -> None:
        pending = self._output[descriptor]
        pending += data
        if self._rpc and descriptor == 1:
            if b"\n" in data:
                *lines, self._output[1] = pending.split(b"\n")
                for line in map(bytes, lines):
                    if not self._rpc.from_server(line.removesuffix(b"\r")):
                        self._note(stdio.field("output", line + b"\n"))
                        self._send(b"1", line + b"\n")
            return
        self._flush_input()
        if size := pending.rfind(b"\n") + 1 or (len(pending) if len(pending) > 1 << 20 else 0):
            self._note(stdio.field(stdio.OUTPUTS[descriptor], bytes(pending[:size])))
            del pending[:size]
        if pending and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_REST_OF_LINE, self._flush_output)
        self._send(b"%d" % descriptor, data)

    def _flush_output(self) -> None:
        """A server's line may yet become a message, and is kept until its process ends."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for descriptor, pending in self._output.items():
            if pending and not (self._rpc and descriptor == 1):
                self._note(stdio.field(stdio.OUTPUTS[descriptor], bytes(pending)))
                pending.clear()

    def _note(self, event: Event) -> None:
        if "exit" in event and (rest := bytes(self._output[1])):
            self._output[1].clear()
            self._note(stdio.field("output", rest))
            self._send(b"1", rest)
        self._flush_input()
        self._note_rpc()
        self._run.tell_payload(jsontext.dump(event))

    def _note_rpc(self) -> None:
        if self._rpc and self._rpc_noted != (counts := (self._rpc.heard, self._rpc.said)):
            self._rpc_noted = counts
            self._run.tell_payload(jsontext.dump({"awaits": "rpc", "heard": counts[0], "said": counts[1]}))

    # A replayed process

    def _read(self, extent: Extent) -> None:
        self._is_reading = True
        self._send(b"R", json.dumps([*extent, bool(extent.lines or extent.tail)]).encode())

    def _finished_reading(self) -> None:
        assert self._script
        self._is_reading = False
        if self._has_asked:
            if not self._input:  # it has ended where the recording had more, which the matcher has to hear of
                self._run.tell(lambda watcher: watcher.request_end())
            self._flush_input()
        else:
            played, self._is_playing = self._script.played(), True
            self._open(self._run)
            self._flush_input()
            self._extents, self._is_playing = deque(self._script.later(played)), False
        self._play()

    def _play(self) -> None:
        if self._is_playing:
            return
        self._is_playing = True
        try:
            while self._events and not (self._is_reading or self._run.is_over) and self._is_due(self._events[0]):
                self._act(self._events.popleft())
            if self._rpc and self._is_closed and self._is_stranded(self._rpc):
                self._events.clear()
                for event in ({"awaits": "close"}, {"exit": 0}):
                    self._note(event)
                self._exit(0)
        finally:
            self._is_playing = False

    def _is_stranded(self, rpc: Rpc) -> bool:
        """Whether it waits for calls that the agent, having closed its input, will never make."""
        return bool(self._events) and not self._run.is_over and self._events[0].get("heard", 0) > rpc.heard

    def _is_due(self, event: Event) -> bool:
        awaits = event.get("awaits")
        if awaits == "signal":
            return self._signals > 0
        if self._rpc and awaits == "rpc":
            return bool(self._rpc.heard >= event.get("heard", 0) and self._rpc.said >= event.get("said", 0))
        if self._rpc and awaits == "close":
            return self._is_closed
        return not ("exit" in event and self._holds_exit)

    def _act(self, event: Event) -> None:
        self._run.tell_payload(jsontext.dump(event))
        awaits = event.get("awaits")
        if awaits == "input" and self._extents:
            self._read(self._extents.popleft())
        elif awaits == "signal":
            self._signals -= 1
        elif awaits == "rpc" and not self._rpc:
            self._serve_rpc()
        elif "exit" in event:
            self._exit(int(event["exit"]))
        for descriptor, name in stdio.OUTPUTS.items():
            if data := stdio.data_of(event, name):
                self._send(b"%d" % descriptor, data)

    # What the addon makes of the process's own call

    def forwarded(self, exchange: StdioExchange, body: bytes | None) -> None:
        self._become_real(relays=True)

    def answered(self, exchange: StdioExchange, payload: bytes) -> None:
        self._events.append(stdio.parsed(payload) if exchange.is_stream else stdio.field("output", payload))
        self._play()

    def finished(self, exchange: StdioExchange) -> None:
        self._events.append({"exit": 0})  # for an answer that has none of its own
        self._play()

    def refused(self, exchange: StdioExchange, message: str) -> None:
        self._send(b"2", message.encode(errors="replace") + b"\n")
        self.close()
        self._send(b"Q", b"%d" % FAILED)

    # JSON-RPC

    def _serve_rpc(self) -> None:
        self._rpc = Rpc(self._name, self, self._open)
        self._send(b"G", b"")

    def _ask_rpc(self, rpc: Rpc, line: bytes) -> None:
        """What the server wrote on hearing a line precedes its answer. If it died of it, the line is a call first."""
        if not line.strip() or self._run.is_over:
            return
        rpc.heard += 1
        self._holds_exit = True
        self._play()
        rpc.ask(line.removesuffix(b"\r"))
        self._holds_exit = False
        self._play()

    def to_agent(self, line: bytes) -> None:
        self._send(b"1", line + b"\n")
        self._play()

    def to_server(self, line: bytes) -> None:
        if not self._relays:  # else it has had the line already
            self._send(b"I", line + b"\n")

    def start_server(self) -> bool:
        if self._is_real:
            return False
        self._become_real(relays=False)
        return True
