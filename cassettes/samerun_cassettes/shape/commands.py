"""The shape of a command's process."""

from msgspec.structs import replace

from samerun_cassettes.defaults import newest
from samerun_cassettes.model import Call, Response
from samerun_cassettes.protocols import stdio
from samerun_cassettes.shape.bodies import Bodies
from samerun_cassettes.shape.filling import Filler
from samerun_cassettes.shape.places import dialect_of
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events


def _event(payload: bytes, filler: Filler) -> bytes:
    """What a process waited for and its exit code are structure. All that it wrote is content."""
    event = stdio.parsed(payload)
    kept = {name: event[name] for name in ("exit", "heard", "said") if isinstance(event.get(name), int)}
    if event.get("awaits") in ("input", "close", "signal", "rpc"):
        kept["awaits"] = event["awaits"]
    for name in stdio.OUTPUTS.values():
        if data := stdio.data_of(event, name):
            kept[name] = _lines(data, filler)
    return jsontext.dump(kept)


def _lines(data: bytes, filler: Filler) -> str:
    """A command's text keeps its lines, and JSON its structure."""
    bodies = Bodies(filler, dialect_of("/", stdio.JSON, None, newest()))
    if jsontext.parse(data) is not None:
        return bodies.payload(data.strip()).decode(errors="replace") + "\n" * data.count(b"\n")
    return "\n".join([line and filler.text(line) for line in data.decode(errors="replace").split("\n")])


def _input(data: bytes, filler: Filler) -> bytes:
    sent, kept = stdio.parsed(data), stdio.Event()
    if isinstance(arguments := sent.get("arguments"), list):
        kept["arguments"] = [filler.text(str(word)) for word in arguments]
    if given := stdio.data_of(sent, "input"):
        kept["input"] = _lines(given, filler)
    return jsontext.dump(kept)


def shaped(call: Call, filler: Filler) -> Call:
    request, response = stdio.run_request(call.request.host), call.response
    if response:
        response = events.rewrite(response, lambda payloads: [_event(one, filler) for one in payloads])
        response = Response(response.status, stdio.STREAM, response.body, at=response.at, pieces=response.pieces)
    return replace(
        call,
        request=replace(request, body=_input(call.request.body, filler)),
        response=response,
        messages=tuple([replace(one, data=one.data and _input(one.data, filler)) for one in call.messages]),
    )
