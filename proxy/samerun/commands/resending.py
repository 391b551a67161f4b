"""Sends one request to its real service, as it stands: no redirect is followed, and nothing is retried."""

import http.client
import time
import urllib.request

from samerun_addons import run_id
from samerun_cassettes import limits
from samerun_cassettes.errors import LimitError
from samerun_cassettes.model import Call, Request, Response, without
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.wire import codings

_NOT_SENT = ("host", "connection", "content-length", "transfer-encoding", "expect", "te", "keep-alive")


class Sender:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = []
        for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            self._opener.add_handler(handler())

    def send(self, request: Request) -> Call:
        """A call that fails comes back as dropped, with a response if its answer had begun."""
        kept = without(run_id.removed(request.headers), *_NOT_SENT, "proxy-authorization", "proxy-connection")
        headers = {name: value for name, value in kept if PLACEHOLDER.decode() not in value}
        deadline, body = time.monotonic() + self._timeout, bytearray()
        head = None
        try:
            outgoing = urllib.request.Request(request.url, request.body or None, headers, method=request.method)
            with self._opener.open(outgoing, timeout=self._timeout) as answer:
                head = Response(answer.status)
                while chunk := answer.read1(1 << 16):
                    body += chunk
                    if len(body) > limits.BODY or time.monotonic() > deadline:
                        raise LimitError("the answer does not end")
                if answer.length:
                    raise http.client.IncompleteRead(b"")
                decoded, (plain,) = codings.decode(tuple(answer.headers.items()), [bytes(body)])
                return Call(request, Response(answer.status, decoded, plain))
        except (OSError, ValueError, http.client.HTTPException, LimitError) as error:
            return Call(request, head, "dropped", str(getattr(error, "reason", error)))
