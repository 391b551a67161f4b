"""The shape of a whole run."""

import re
from collections.abc import Iterator
from http.client import responses

from msgspec.structs import replace

from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.defaults import places as known
from samerun_cassettes.model import Call, Cassette, Headers, Message, Parent, Process, Request, Response, Run, header
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.process import is_hash_seed, is_zone
from samerun_cassettes.protocols import grpc
from samerun_cassettes.shape import commands
from samerun_cassettes.shape.bodies import Bodies, json_in
from samerun_cassettes.shape.filling import Filler
from samerun_cassettes.shape.headers import shaped_headers
from samerun_cassettes.shape.places import Dialect, dialect_of
from samerun_cassettes.shape.routes import method_of, route_of
from samerun_cassettes.syntax import jsonpaths

_INEXACT = "its calls were grouped by a guess"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]{5,18}(?:Z|[+-]\d\d:?\d\d)?")
_CLOSE_CODE = re.compile(rb"[1-4]\d{3}\b")


def _response(response: Response, is_whole: bool, dialect: Dialect, filler: Filler) -> Response:
    response = replace(response, coded=None)  # a shape has no codings, and none of the bytes that came
    response = Bodies(filler, dialect.answered_with(response.body)).response(response)
    # A body that was cut short has to stay short of its length, or the client would not notice.
    headers = shaped_headers(response.headers, filler, len(response.body) + (not is_whole))
    reason = response.reason and responses.get(response.status, "")
    return replace(response, headers=headers, reason=reason, trailers=shaped_headers(response.trailers, filler))


def _message(message: Message, headers: Headers, bodies: Bodies) -> Message:
    if message.kind == "close":
        code = _CLOSE_CODE.match(message.data)
        data = (code[0] + b" " if code else b"").ljust(len(message.data), b"x")[: len(message.data)]
    elif grpc.has_frames(header(headers, "content-type")):
        data = bodies.whole(headers, message.data)
    else:
        data = bodies.payload(message.data)
    return replace(message, data=data)


def _error(error: str) -> str:
    return next((kind for kind in known.CONNECTION_ERRORS if kind in error.lower()), "failed") if error else ""


def _call(call: Call, filler: Filler, config: Config) -> Call:
    if call.protocol == "command":
        return replace(commands.shaped(call, filler), error=_error(call.error))
    request = call.request
    dialect = dialect_of(request.path, request.headers, json_in(request.body), config.defaults)
    bodies = Bodies(filler, dialect)
    url = filler.url(request, route_of(request, config, dialect.route))
    body = bodies.whole(request.headers, request.body)
    return replace(
        call,
        request=Request(method_of(request), url, shaped_headers(request.headers, filler, len(body)), body),
        response=call.response and _response(call.response, call.end == "complete", dialect, filler),
        messages=tuple([_message(message, request.headers, bodies) for message in call.messages]),
        error=_error(call.error),
    )


def _run(run: Run, filler: Filler, config: Config) -> Run:
    # A label that names the model or a route goes into the agent's requests, where the shape has kept it already.
    kept = filler.kept | {
        value for key, value in run.labels.items() if jsonpaths.find({"labels": {key: value}}, config.shape.keep)
    }
    labels = {filler.name(key): value if value in kept else filler.text(value) for key, value in run.labels.items()}
    parent = run.parent and Parent(filler.standins.text(run.parent.run), run.parent.step)
    time = run.time if _TIME.fullmatch(run.time) else ""
    zone, seed = run.process.zone, run.process.hash_seed
    process = Process(zone=zone if is_zone(zone) else "", hash_seed=seed if is_hash_seed(seed) else "")
    process = replace(process, commands=run.process.commands)  # without which a replay would run the tools
    return Run(filler.standins.text(run.id), time, "shape", labels, parent, run.defaults, process)


def shaped(cassette: Cassette, config: Config) -> Cassette:
    """The run in the shape tier. The same run and configuration always give the same shape.

    Overlap calls are left out: only their content tells this run's from the others'.
    """

    def kept() -> Iterator[Call]:
        return (call for call in cassette.calls if call.shared != "overlap")

    scrubber, config = Scrubber(config.under(newest()), cassette.run), config.for_run(cassette.run)
    filler = Filler(config, (call.request for call in kept()))
    outcome = cassette.outcome
    if outcome:
        ingress = outcome.ingress and _call(scrubber.call(outcome.ingress), filler, config)
        earlier = tuple([_call(scrubber.call(call), filler, config) for call in outcome.earlier])
        outcome = replace(outcome, ingress=ingress, earlier=earlier, inexact=outcome.inexact and _INEXACT)
    calls = CallList(_call(scrubber.call(call), filler, config) for call in kept())
    if outcome:
        left_out = len(cassette.calls) - len(calls) + sum(len(pack.steps) for pack in outcome.packs)
        outcome = replace(outcome, missing_shared=outcome.missing_shared + left_out, packs=())
    return Cassette(_run(scrubber.run(cassette.run), filler, config), calls, outcome)
