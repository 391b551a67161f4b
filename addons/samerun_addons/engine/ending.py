"""The end of a live answer, kept from the agent until its turn has come. This is how `Exchange.space_end` works.

An agent knows that an answer is over at the last byte of a stated length, which comes before mitmproxy's own event for
the end. So the bytes are counted, and the first event that would tell the agent is held, with all that follows it.
"""

import math
from collections.abc import Callable

from mitmproxy.proxy import events
from mitmproxy.proxy.layers.http import _events

from samerun_cassettes.model import is_upgrade

_FROM_SERVICE = (
    _events.ResponseHeaders,
    _events.ResponseData,
    _events.ResponseTrailers,
    _events.ResponseEndOfMessage,
    _events.ResponseProtocolError,
)


class Ending:
    def __init__(self, delay: Callable[[], float]) -> None:
        self.delay = delay
        self.held: list[events.Event] = []
        self._owed: float = math.inf  # bytes, if the answer's length is known

    def holds(self, event: events.Event, is_asked: bool) -> bool:
        """Whether the event is now in `held`. An answer that ends before its request does is not held."""
        if isinstance(event, _FROM_SERVICE) and (self.held or (self._is_last(event) and is_asked)):
            self.held.append(event)
            return True
        return False

    def _is_last(self, event: events.Event) -> bool:
        if isinstance(event, _events.ResponseHeaders):
            if is_upgrade(event.response.status_code):
                return False
            length = event.response.headers.get("content-length", "")
            if event.end_stream:
                self._owed = 0
            elif length.isdecimal():
                self._owed = int(length)
        elif isinstance(event, _events.ResponseData):
            self._owed -= len(event.data)
        return self._owed <= 0 or isinstance(event, _events.ResponseEndOfMessage | _events.ResponseProtocolError)
