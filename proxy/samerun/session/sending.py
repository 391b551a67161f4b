"""Sends one recorded ingress request over a connected socket, within a time limit."""

import asyncio
import socket
import ssl
import time
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse

from msgspec.structs import replace

from samerun.agent.launch import RunError
from samerun.session.settings import Trigger
from samerun.threads import in_thread
from samerun_cassettes import limits
from samerun_cassettes.ingress import headers_to_send
from samerun_cassettes.model import Call, Request, Response, without
from samerun_cassettes.wire import codings

ANSWERING = 120.0  # seconds for an answer, beyond those that it took in the recording


def _put_head(connection: HTTPConnection, request: Request, trigger: Trigger) -> None:
    replaced = [name.lower() for name, _ in trigger.headers]
    # Decoded, as the recording is, so that the lengths of a partial answer can be compared.
    headers = (*without(headers_to_send(request), *replaced, "accept-encoding"), *trigger.headers)
    has_host = any(name.lower() == "host" for name, _ in headers)
    try:
        connection.putrequest(request.method, request.target, has_host)
        for name, value in headers:
            connection.putheader(name, value)
    except (ValueError, HTTPException) as error:
        raise RunError("the ingress request has a method, path or header that HTTP does not allow") from error
    if request.body or request.method not in ("GET", "HEAD"):
        connection.putheader("content-length", str(len(request.body)))


def _read(answer: HTTPResponse, recorded: Call) -> Call:
    """Of an answer that its client left, only as much is read as was recorded."""
    is_partial = recorded.end == "open" and recorded.response is not None
    most = len(recorded.response.body) if is_partial and recorded.response else limits.BODY + 1
    body, is_dropped = bytearray(), False
    try:
        while len(body) < most and (chunk := answer.read1(min(1 << 16, most - len(body)))):
            body += chunk
    except (OSError, HTTPException):
        is_dropped = True
    headers, chunks = codings.decode(tuple(answer.getheaders()), [bytes(body[: limits.BODY])])
    call = Call(recorded.request, Response(answer.status, headers, b"".join(chunks)))
    if len(body) > limits.BODY:
        return replace(call, end="open", error=f"sent more than the limit of {limits.BODY // limits.MIB} MiB")
    if len(body) == most:
        return replace(call, end="open")
    if is_dropped or answer.length:
        return replace(call, end="dropped", error="dropped the connection in the middle of its answer")
    return call


def _exchange(sock: socket.socket, trigger: Trigger, recorded: Call) -> Call:
    with sock, closing(HTTPConnection(trigger.host, trigger.port)) as connection:
        _put_head(connection, recorded.request, trigger)
        try:
            connection.sock = sock
            if trigger.tls:  # the peer is the process that was just started, whatever name its certificate has
                context = ssl.create_default_context()
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                connection.sock = context.wrap_socket(sock)
            connection.endheaders(recorded.request.body)
            answer = connection.getresponse()
        except (OSError, HTTPException):
            return Call(recorded.request, None, "dropped", "gave no answer")
        with answer:
            return _read(answer, recorded)


async def send(sock: socket.socket, trigger: Trigger, recorded: Call) -> Call:
    """The request with its new answer. A call with an `error` has failed, and that says what the service did."""
    limit = recorded.took + ANSWERING if trigger.timeout is None else trigger.timeout
    started, own = time.monotonic(), sock.dup()
    exchange = in_thread(lambda: _exchange(own, trigger, recorded))
    try:
        in_time, _ = await asyncio.wait([exchange], timeout=limit or None)
    finally:
        with suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)  # which wakes the thread, wherever it waits
    call = replace(await exchange, took=round(time.monotonic() - started, 6))
    if in_time:
        return call
    what = "did not finish its answer" if call.response else "gave no answer"
    return replace(call, end="open", error=f"{what} within {limit:g} s (--answer-timeout)")
