"""Takes credentials out of calls. Recording and replay use the same code, so a replay needs no real key."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.model import Call, Cassette, Headers, Message, Outcome, Request, Response, Run, header
from samerun_cassettes.privacy import positions
from samerun_cassettes.privacy.known_values import PLACEHOLDER, SHORTEST, KnownValues, apart
from samerun_cassettes.protocols import grpc, websocket
from samerun_cassettes.syntax import jsonpaths, jsontext, patterns
from samerun_cassettes.wire import events

_REMOVED = PLACEHOLDER.decode()
# A path such as $.pin names a query or form field too, and in any letter case.
_ONE_NAME = re.compile(r"""\$\.{0,2}(\[['"])?([\w-]+)(?(1)['"]\])""")


class Scrubber:
    """One run's scrubber. It remembers what it finds by position, and removes that from whatever it sees later."""

    def __init__(self, config: Config) -> None:
        self.defaults, secrets = config.defaults, config.secrets
        self._positions = positions.positions_of(config.defaults)
        self._headers = config.defaults.secret_headers | {name.lower() for name in secrets.headers}
        self._fields = secrets.fields
        self._names = frozenset(
            named[2].lower().encode() for named in map(_ONE_NAME.fullmatch, secrets.fields) if named
        )
        self._patterns = [patterns.compiled(pattern) for pattern in secrets.patterns]
        self.values = KnownValues()
        self.short_values: set[bytes] = set()

    def call(self, call: Call) -> Call:
        known_before = len(self.values)
        call = self._call(call)
        # What the end of a call showed may stand in its start too.
        return call if len(self.values) == known_before else self._call(call)

    def request(self, request: Request) -> Request:
        known_before = len(self.values)
        request = self._request(request)
        return request if len(self.values) == known_before else self._request(request)

    def message(self, message: Message, headers: Headers) -> Message:
        return replace(message, data=self._body(headers, message.data))

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        return events.spliced(data, self._edits(data, self._positions.in_text(data))).decode(errors="replace")

    def run(self, run: Run) -> Run:
        secret = {*self.defaults.secret_fields, *self._headers}
        labels = {key: _REMOVED if key.lower() in secret else self.text(value) for key, value in run.labels.items()}
        return replace(run, labels=labels)

    def outcome(self, outcome: Outcome) -> Outcome:
        earlier = tuple([self.call(call) for call in outcome.earlier])
        return replace(outcome, ingress=outcome.ingress and self.call(outcome.ingress), earlier=earlier)

    def _call(self, call: Call) -> Call:
        request = self._request(call.request)
        response = self._response(call.response) if call.response else None
        messages = call.messages
        if messages:
            data = self.values.remove_fragments([self._body(request.headers, message.data) for message in messages])
            messages = tuple([replace(message, data=new) for message, new in zip(messages, data, strict=True)])
        error = call.error and self.text(call.error)
        return replace(call, request=request, response=response, messages=messages, error=error)

    def _request(self, request: Request) -> Request:
        headers = self._header_values(request.headers)
        url = request.url.encode(errors="replace")
        url = events.spliced(url, self._edits(url, self._positions.in_url(url, request.host, self._names)))
        return Request(request.method, url.decode(errors="replace"), headers, self._body(headers, request.body))

    def _response(self, response: Response) -> Response:
        headers, body = self._header_values(response.headers), response.body
        response = replace(response, headers=headers, trailers=self._header_values(response.trailers))
        stream = events.stream_events(response)
        if stream or self._fields:
            response = events.rewrite(response, lambda payloads: self._payloads(headers, payloads))
        if stream and body[:1] == b"\0":
            return response  # outside the payloads there is only binary framing
        return events.splice(response, self._body_edits(headers, response.body))

    def _payloads(self, headers: Headers, payloads: list[bytes]) -> list[bytes]:
        if self._fields or self._edits(joined := b"\n".join(payloads), self._positions.in_text(joined)):
            payloads = [self._body(headers, payload) for payload in payloads]
        return self.values.remove_fragments(payloads)

    def _header_values(self, headers: Headers) -> Headers:
        result = []
        for name, value in headers:
            lowered = name.lower()
            if lowered in self._headers and value:
                self._learn_header(value.encode("latin-1", "replace"))
                value = _REMOVED
            elif lowered in ("cookie", "set-cookie"):
                data = value.encode("latin-1", "replace")
                edits = self._edits(data, positions.in_cookies(data, first_only=lowered == "set-cookie"))
                value = events.spliced(data, edits).decode("latin-1")
            elif lowered == websocket.SUBPROTOCOLS:
                data = value.encode("latin-1", "replace")
                value = events.spliced(data, self._edits(data, self._positions.in_subprotocols(data))).decode("latin-1")
            result.append((name, value))
        # Few headers quote a credential, so they are searched together before any is searched alone.
        joined = "\n".join([value for _, value in result]).encode("latin-1", "replace")
        if self._edits(joined, self._positions.in_text(joined)):
            for index, (name, value) in enumerate(result):
                data = value.encode("latin-1", "replace")
                result[index] = (
                    name,
                    events.spliced(data, self._edits(data, self._positions.in_text(data))).decode("latin-1"),
                )
        return tuple(result)

    def _body(self, headers: Headers, body: bytes) -> bytes:
        if self._fields and (tree := jsontext.parse(body)) is not None:
            found = jsonpaths.find(tree, self._fields)
            if isinstance(tree, dict):
                found |= {(name,): value for name, value in tree.items() if name.lower().encode() in self._names}
            found = {at: value for at, value in found.items() if value != _REMOVED}
            for value in found.values():
                self._learn(value.encode() if isinstance(value, str) else jsontext.dump(value))
            if found:
                body = jsontext.dump(jsonpaths.edit(tree, found, lambda _: _REMOVED))
        return events.spliced(body, self._body_edits(headers, body))

    def _body_edits(self, headers: Headers, body: bytes) -> list[events.Edit]:
        edits = self._edits(body, self._positions.in_body(headers, body, self._names)) if body else []
        if edits and grpc.is_protobuf(header(headers, "content-type")):
            return [(start, end, PLACEHOLDER.ljust(end - start, b"-")[: end - start]) for start, end, _ in edits]
        return edits

    def _edits(self, data: bytes, by_position: Iterable[positions.Found]) -> list[events.Edit]:
        spans = []
        for found in by_position:
            self._learn_header(found.value)
            spans.append((found.start, found.end))
        for pattern in self._patterns:
            for start, end in pattern.spans(data.decode("latin-1")):
                self._learn(data[start:end])
                if end > start:
                    spans.append((start, end))
        spans = apart(spans + self.values.spans(data))
        return [(start, end, PLACEHOLDER) for start, end in spans if data[start:end] != PLACEHOLDER]

    def _learn_header(self, value: bytes) -> None:
        scheme, _, token = value.strip().partition(b" ")
        self._learn(token.strip() if token and scheme.lower() in (b"bearer", b"basic", b"token", b"key") else value)
        if scheme.lower() == b"basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).partition(b":")
                self._learn(password or user)

    def _learn(self, value: bytes) -> None:
        if len(value) < SHORTEST:
            self.short_values.add(value)
        self.values.add(value)


def scrubbed(cassette: Cassette, config: Config, scrubber: Scrubber | None = None) -> Cassette:
    """The run with every credential removed, also from the calls before the one that showed it."""
    scrubber = scrubber or Scrubber(config.for_run(cassette.run))
    outcome = cassette.outcome and scrubber.outcome(cassette.outcome)
    calls, known_at_first = CallList(parts=limits.PARTS), None
    for call in cassette.calls:
        calls.append(scrubber.call(call))
        known_at_first = len(scrubber.values) if known_at_first is None else known_at_first
    if len(scrubber.values) != known_at_first:
        calls = CallList((scrubber.call(call) for call in calls), limits.PARTS)
    return Cassette(scrubber.run(cassette.run), calls, outcome and scrubber.outcome(outcome))


def exportable(cassette: Cassette, config: Config) -> Cassette:
    """The run scrubbed under the newest defaults, as whatever is written from it has to be."""
    return scrubbed(cassette, config, Scrubber(config.under(newest())))


def shown(cassette: Cassette, config: Config) -> Cassette:
    """As `exportable`, for a run that was scrubbed under its own defaults as it was read."""
    return cassette if cassette.run.defaults == newest().number else exportable(cassette, config)
