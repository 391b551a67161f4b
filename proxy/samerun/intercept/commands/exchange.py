"""One of a command's calls, as an addon's `Exchange`."""

from collections.abc import Callable
from typing import Protocol

from samerun_addons.exchange import Caller, Watcher
from samerun_cassettes.model import Headers, Request, Response, header
from samerun_cassettes.protocols import stdio
from samerun_cassettes.wire import events


class Receiver(Protocol):
    """Is told what the addon makes of a call."""

    def forwarded(self, exchange: "StdioExchange", body: bytes | None) -> None: ...

    def answered(self, exchange: "StdioExchange", payload: bytes) -> None:
        """One event of a stream, or the whole of another answer."""

    def finished(self, exchange: "StdioExchange") -> None: ...

    def refused(self, exchange: "StdioExchange", message: str) -> None: ...


class StdioExchange:
    """The addon's answer goes to the receiver, which tells the watchers as it passes each part on to the agent."""

    caller = Caller("stdio")
    direct = False
    proxied = True

    def __init__(self, request: Request, receiver: Receiver) -> None:
        self.request, self.answered = request, False
        self.is_forwarded = self.is_over = False
        self.is_stream = False  # whether the addon's answer is one
        self._receiver = receiver
        self._watchers: list[Watcher] = []
        self._status, self._unread = 0, b""
        self._has_head = False

    def watch(self, watcher: Watcher) -> None:
        self._watchers.append(watcher)

    def space_end(self, delay: Callable[[], float]) -> None:
        """A server's answers share one pipe, so the agent has them in the order in which they are recorded."""

    def set_answer_header(self, name: str, value: str) -> None:
        """A process has no place for one."""

    def forward(self, *, headers: Headers | None = None, body: bytes | None = None) -> None:
        self.is_forwarded = True
        self._receiver.forwarded(self, body)

    def respond(self, status: int, reason: str, headers: Headers, *, empty: bool = False) -> None:
        self.answered, self._status = True, status
        self.is_stream = status < 400 and "text/event-stream" in header(headers, "content-type")

    def send(self, data: bytes) -> None:
        self._unread += data
        if self.is_stream:
            whole, end, self._unread = self._unread.rpartition(b"\n\n")
            self._pass_on(whole + end)

    def finish(self, trailers: Headers = ()) -> None:
        if self._status >= 400:
            message = stdio.parsed(self._unread).get("message") or self._unread.decode(errors="replace")
            self.drop(str(message) or f"status {self._status}")
            return
        self._pass_on(self._unread + b"\n\n" if self.is_stream else self._unread)
        if self._is_addons():
            self._receiver.finished(self)

    def drop(self, error: str = "") -> None:
        if self._is_addons():
            self._receiver.refused(self, error or "the call was dropped")

    def _is_addons(self) -> bool:
        return not (self.is_over or self.is_forwarded)

    def _pass_on(self, data: bytes) -> None:
        if data.strip():
            for payload in events.payloads(Response(200, stdio.STREAM, data)) if self.is_stream else [data]:
                if self._is_addons():
                    self._receiver.answered(self, payload)

    def tell(self, what: Callable[[Watcher], None]) -> None:
        for watcher in [] if self.is_over else list(self._watchers):
            try:
                what(watcher)
            except Exception as error:
                self._watchers.remove(watcher)
                watcher.crashed(error)

    def tell_head(self, status: int, headers: Headers) -> None:
        if not self._has_head:
            self._has_head = True
            self.tell(lambda watcher: watcher.response_head(status, "", headers))

    def tell_payload(self, payload: bytes, *, is_last: bool = False) -> None:
        """An answer whose first payload is its last is plain JSON, and any other is a stream."""
        is_whole = is_last and not self._has_head
        self.tell_head(200, stdio.JSON if is_whole else stdio.STREAM)
        self.tell(lambda watcher: watcher.response_data(payload if is_whole else stdio.framed(payload)))
        if is_last:
            self.tell_end()

    def tell_end(self) -> None:
        self.tell_head(202, ())
        self.tell(lambda watcher: watcher.response_end(()))
        self.is_over = True

    def tell_left(self) -> None:
        self.tell(lambda watcher: watcher.left())
        self.is_over = True
