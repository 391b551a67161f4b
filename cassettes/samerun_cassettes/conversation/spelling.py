"""Calls and their measures as text, the same on the page and in the terminal. The text is as recorded: not yet safe."""

import msgspec

from samerun_cassettes.conversation.parts import Usage
from samerun_cassettes.model import Call, Headers, Message, Request, Response, header
from samerun_cassettes.protocols import stdio
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import codings, events, forms
from samerun_cassettes.words import counted


def size(number: int) -> str:
    if number < 1000:
        return counted(number, "byte")
    return f"{number / 1e3:.1f} kB" if number < 999_950 else f"{number / 1e6:.1f} MB"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def tokens(usage: Usage) -> str:
    cached = f" ({usage.cached:,} cached)" if usage.cached else ""
    return f"{usage.input:,} in{cached}, {usage.output:,} out"


def status(call: Call) -> str:
    if call.response is None:
        return "dropped" if call.end == "dropped" else "no answer"
    if call.protocol == "command":
        code = stdio.exit_code(call)
        return "no exit" if code is None else f"exit {code}" if code >= 0 else f"signal {-code}"
    return str(call.response.status) + {"complete": "", "dropped": ", cut short", "open": ", left open"}[call.end]


def _text(data: bytes, kind: str = "") -> str:
    text = codings.as_text(data)
    return f"[{size(len(data))} of {kind.partition(';')[0] or 'binary data'}]" if text is None else text


def request_body(request: Request) -> str:
    if parts := forms.parts(request.headers, request.body):
        return "\n\n".join([f"{_text(part.head)}\n\n{_text(part.content)}" for part in parts])
    return _text(request.body, header(request.headers, "content-type"))


def response_body(response: Response) -> str:
    """Amazon's binary stream gives its events, one to a line."""
    if response.body[:1] == b"\0" and (frames := events.stream_events(response)):
        return "\n".join([_text(frame.payload) for frame in frames])
    return _text(response.body, header(response.headers, "content-type"))


def indented(body: str) -> str:
    """JSON keeps its numbers and escapes as they are spelled, and any other text is left alone."""
    return body if jsontext.parse(body.encode(errors="replace")) is None else msgspec.json.format(body)


def message(one: Message) -> str:
    who = f"{one.sender} closes" if one.kind == "close" else one.sender
    return f"{who}: {_text(one.data)}"


def _lines(headers: Headers) -> list[str]:
    return [f"{name}: {value}" for name, value in headers]


def request_head(request: Request) -> list[str]:
    return [f"{request.method} {request.url}", *_lines(request.headers)]


def response_head(call: Call) -> list[str]:
    """The status, the headers and trailers, and how the call failed if it did."""
    first = " ".join(filter(None, [status(call), call.response.reason if call.response else ""]))
    fields = call.response.headers + call.response.trailers if call.response else ()
    return [f"{first} ({call.error})" if call.error else first, *_lines(fields)]
