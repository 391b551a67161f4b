"""Takes credentials out of calls. Recording and replay use the same code, so a replay needs no real key."""

import base64
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from samerun_cassettes import limits
from samerun_cassettes.call_list import CallList
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import newest
from samerun_cassettes.model import Call, Cassette, Headers, Message, Outcome, Request, Response, Run, header
from samerun_cassettes.privacy import looks, positions, stand_ins, user_patterns
from samerun_cassettes.privacy.finders import Finders
from samerun_cassettes.privacy.known_values import PLACEHOLDER, SHORTEST, KnownValues, apart, remove_fragments
from samerun_cassettes.privacy.positions import Found
from samerun_cassettes.protocols import grpc, websocket
from samerun_cassettes.syntax import jsonpaths, jsontext, patterns
from samerun_cassettes.wire import cbor, events
from samerun_cassettes.wire.edits import Edit, spliced

_REMOVED = PLACEHOLDER.decode()
_RECENT = 8  # heads of requests
# A path such as $.pin names a query or form field too, and in any letter case.
_ONE_NAME = re.compile(r"""\$\.{0,2}(\[['"])?([\w-]+)(?(1)['"]\])""")


def _is_length(name: str, value: str) -> bool:
    return value.isdecimal() and len(value) < SHORTEST and name.lower() == "content-length"


class Scrubber:
    """One run's scrubber. It remembers what it finds, and removes that from whatever it sees later."""

    def __init__(self, config: Config, run: Run | None = None) -> None:
        """Given a `run` that is a shape, it spares the filler, which looks like a key under a name such as `token`."""
        self._has_filler = run is not None and run.tier == "shape"
        self._config = config
        self.defaults, secrets = config.defaults, config.secrets
        self._positions = positions.positions_of(config.defaults)
        self._headers = config.defaults.secret_headers | {name.lower() for name in secrets.headers}
        self._fields = secrets.fields
        self._names = frozenset(
            named[2].lower().encode() for named in map(_ONE_NAME.fullmatch, secrets.fields) if named
        )
        self._patterns = [patterns.compiled(pattern) for pattern in secrets.patterns]
        self.values = KnownValues(in_ascii_json=bool(config.defaults.secret_rules))
        self.short_values: set[bytes] = set()
        self.finders = Finders(config.defaults) if config.defaults.secret_rules else None
        self._removed: set[int] = set()  # a hash of each value
        self._recent_heads: dict[tuple[int, str, Headers], tuple[str, dict[tuple[str, str], tuple[str, str]]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process is given what it has learned, and builds its finders anew."""
        built = ("defaults", "finders", "_positions", "_patterns")
        return Scrubber, (self._config,), {name: value for name, value in vars(self).items() if name not in built}

    @property
    def removed(self) -> int:
        """How many different values it has taken out."""
        return len(self._removed)

    def file(self, data: bytes) -> bytes:
        """Any bytes that an agent is to read again, such as a file's, without their credentials."""
        known_before = len(self.values)
        clean = self._body((), data, is_read=True)
        return clean if len(self.values) == known_before else self._body((), clean, is_read=True)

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
        return replace(message, data=self._body(headers, message.data, is_read=message.sender != "agent"))

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        return spliced(data, self._edits(data, self._listed(data))).decode(errors="replace")

    def run(self, run: Run) -> Run:
        secret = {*self.defaults.secret_fields, *self._headers}
        labels = {}
        for key, value in run.labels.items():
            pair = (key.encode(errors="replace"), value.encode(errors="replace"))
            is_secret = key.lower() in secret or (self.finders and self.finders.names.is_secret_field(*pair))
            labels[key] = _REMOVED if is_secret else self.text(value)
        return replace(run, labels=labels, workspace=run.workspace and run.workspace.cleaned(self.file))

    def outcome(self, outcome: Outcome) -> Outcome:
        earlier = tuple([self.call(call) for call in outcome.earlier])
        return replace(outcome, ingress=outcome.ingress and self.call(outcome.ingress), earlier=earlier)

    def _call(self, call: Call) -> Call:
        request = self._request(call.request)
        response = self._response(call.response) if call.response else None
        messages = call.messages
        if messages:
            data = self._without_fragments([self.message(message, request.headers).data for message in messages])
            messages = tuple([replace(message, data=new) for message, new in zip(messages, data, strict=True)])
        error = call.error and self.text(call.error)
        return replace(call, request=request, response=response, messages=messages, error=error)

    def _request(self, request: Request) -> Request:
        url, headers = self._head(request)
        return Request(request.method, url, headers, self._body(headers, request.body))

    def _head(self, request: Request) -> tuple[str, Headers]:
        """A client sends the same from call to call, but for the length. It is searched again once more is known."""
        key = (len(self.values), request.url, tuple([pair for pair in request.headers if not _is_length(*pair)]))
        if key in self._recent_heads:
            url, changes = self._recent_heads[key]
            return url, tuple([changes.get(pair, pair) for pair in request.headers])
        headers, url = self._header_values(request.headers), self._url(request)
        changes = {old: new for old, new in zip(request.headers, headers, strict=True) if old != new}
        if len(self._recent_heads) == _RECENT:
            self._recent_heads.clear()
        if not any(_is_length(*pair) for pair in changes):
            self._recent_heads[key] = url, changes
        return url, headers

    def _url(self, request: Request) -> str:
        url = request.url.encode(errors="replace")
        found = [*self._positions.in_url(url, request.host, self._names)]
        if self.finders:
            found += self.finders.named.in_url(url)
        return spliced(url, self._edits(url, found)).decode(errors="replace")

    def _response(self, response: Response) -> Response:
        headers, body = self._header_values(response.headers, is_read=True), response.body
        response = replace(response, headers=headers, trailers=self._header_values(response.trailers, is_read=True))
        stream = events.stream_events(response)
        if stream or self._fields:
            response = events.rewrite(response, lambda payloads: self._payloads(headers, payloads))
        if stream and body[:1] == b"\0":
            return response  # outside the payloads there is only binary framing
        return events.splice(response, self._body_edits(headers, response.body, is_read=True))

    def _payloads(self, headers: Headers, payloads: list[bytes]) -> list[bytes]:
        if self._fields or self._edits(joined := b"\n".join(payloads), self._listed(joined)):
            payloads = [self._body(headers, payload, is_read=True) for payload in payloads]
        return self._without_fragments(payloads)

    def _header_values(self, headers: Headers, *, is_read: bool = False) -> Headers:
        result, names = [], self.finders and self.finders.names
        for name, value in headers:
            lowered, data = name.lower(), value.encode("latin-1", "replace")
            is_named = names and names.is_secret_header(name.encode(errors="replace"), data)
            if value and (is_named or lowered in self._headers) and not self._is_filler(data):
                self._learn_header(data)
                value = stand_ins.readable(data).decode() if is_read and names else _REMOVED
            elif lowered in ("cookie", "set-cookie"):
                is_login = names.is_login if names else None
                cookies = positions.in_cookies(data, first_only=lowered == "set-cookie", is_login=is_login)
                edits = self._edits(data, cookies, is_read=is_read)
                value = spliced(data, edits).decode("latin-1")
            elif lowered == websocket.SUBPROTOCOLS:
                value = spliced(data, self._edits(data, self._positions.in_subprotocols(data))).decode("latin-1")
            result.append((name, value))
        # Few headers quote a credential, so they are searched together before any is searched alone.
        joined = "\n".join([value for _, value in result]).encode("latin-1", "replace")
        if self._edits(joined, self._listed(joined)):
            for index, (name, value) in enumerate(result):
                data = value.encode("latin-1", "replace")
                edits = self._edits(data, self._listed(data), is_read=is_read)
                result[index] = (name, spliced(data, edits).decode("latin-1"))
        return tuple(result)

    def _body(self, headers: Headers, body: bytes, *, is_read: bool = False) -> bytes:
        if self._fields and (tree := jsontext.parse(body)) is not None:
            found = jsonpaths.find(tree, self._fields)
            if isinstance(tree, dict):
                found |= {(name,): value for name, value in tree.items() if name.lower().encode() in self._names}
            found = {at: value for at, value in found.items() if value != _REMOVED}
            for value in found.values():
                self._learn(value.encode() if isinstance(value, str) else jsontext.dump(value))
            if found:
                body = jsontext.dump(jsonpaths.edit(tree, found, lambda _: _REMOVED))
        return spliced(body, self._body_edits(headers, body, is_read=is_read))

    def _body_edits(self, headers: Headers, body: bytes, *, is_read: bool) -> list[Edit]:
        if not body:
            return []
        if self.finders and header(headers, "content-type").startswith("application/cbor"):
            return self._cbor_edits(body, self.finders, is_read=is_read)
        found = [*self._positions.in_form(headers, body, self._names), *self._listed(body)]
        if grpc.is_protobuf(header(headers, "content-type")):
            # Nothing shows where a string ends here, so a form could run on into the next field.
            edits = self._edits(body, [*found, *self._positions.in_text(body)], by_rules=False)
            return [(start, end, PLACEHOLDER.ljust(end - start, b"-")[: end - start]) for start, end, _ in edits]
        if self.finders:
            found += self.finders.named.in_form(headers, body)
        return self._edits(body, found, is_read=is_read)

    def _cbor_edits(self, body: bytes, finders: Finders, *, is_read: bool) -> list[Edit]:
        edits = []
        for start, end, content, name in cbor.strings(body):
            is_secret = name.isalnum() and finders.names.is_secret_field(name, content)
            found = [Found(0, len(content), content)] if is_secret else []
            if inside := self._edits(content, found, is_read=is_read):
                edits.append((start, end, cbor.respelled(body[start], spliced(content, inside))))
        return edits

    def _edits(
        self, data: bytes, by_position: Iterable[Found], *, is_read: bool = False, by_rules: bool = True
    ) -> list[Edit]:
        """`is_read` is for what the agent reads. In what it sends every stand-in is the same, so any two keys match."""
        found = [*by_position]
        if self.finders and by_rules:
            found += self.finders.in_text(data)
        found = [one for one in found if not self._is_filler(one.value)]
        if not (found or self._patterns or self._known_spans(data)):
            return []
        for one in found:
            if one.spreads:
                self._learn_header(one.value)
        if self._patterns:
            search = user_patterns.in_text if self.finders else user_patterns.in_latin_1
            for one in search(self._patterns, data):
                self._learn(one.value)
                found.append(one)
        own = {(one.start, one.end): one.stand_in for one in found if one.stand_in}
        self._count([one.value for one in found if not one.spreads])
        edits = []
        for start, end in apart([(one.start, one.end) for one in found] + self._known_spans(data)):
            new = stand_ins.readable(data[start:end]) if is_read and self.finders else PLACEHOLDER
            new = own.get((start, end), new)
            if data[start:end] not in (new, PLACEHOLDER):
                edits.append((start, end, new))
        return edits

    def _is_filler(self, value: bytes) -> bool:
        return self._has_filler and looks.is_filler(value)

    def _listed(self, data: bytes) -> Iterable[Found]:
        """Where there are finders, they look for the listed names in the same pass as for the others."""
        return () if self.finders else self._positions.in_text(data)

    def _known_spans(self, data: bytes) -> list[tuple[int, int]]:
        spans = self.values.spans(data)
        if self.finders and (inherited := self.finders.environment.long_values.spans(data)):
            self._count([value for value in self.finders.environment.long_values if value in data])
            spans += inherited
        return spans

    def _without_fragments(self, payloads: list[bytes]) -> list[bytes]:
        return remove_fragments(payloads, self._joined_spans) if self.values or self.finders else payloads

    def _joined_spans(self, text: bytes) -> list[tuple[int, int]]:
        if self.finders:
            for found in self.finders.well_known.in_text(text):
                self._learn_header(found.value)
        return apart(self._known_spans(text))

    def _learn_header(self, value: bytes) -> None:
        scheme, _, token = value.strip().partition(b" ")
        if token and scheme.lower() in (b"bearer", b"basic", b"token", b"key"):
            value = token.strip()
        self._count([value])
        shown = [value]
        if scheme.lower() == b"basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(token).partition(b":")
                shown.append(password or user)
        for one in shown:
            if self.finders and looks.is_ordinary(one):
                self.short_values.add(one)  # it goes from its position alone, as a short one does
            else:
                self._remember(one)

    def _learn(self, value: bytes) -> None:
        """For what the configuration names, which is a secret however it looks."""
        self._count([value])
        self._remember(value)

    def _remember(self, value: bytes) -> None:
        if len(value) < SHORTEST:
            self.short_values.add(value)
        if value != stand_ins.BASE64_PLACEHOLDER:
            self.values.add(value)

    def _count(self, values: list[bytes]) -> None:
        self._removed.update(
            zlib.crc32(value) for value in values if PLACEHOLDER not in value and value != stand_ins.BASE64_PLACEHOLDER
        )


def scrubbed(cassette: Cassette, config: Config, scrubber: Scrubber | None = None) -> Cassette:
    """The run with every credential removed, also from the calls before the one that showed it."""
    scrubber = scrubber or Scrubber(config.for_run(cassette.run), cassette.run)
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
    return scrubbed(cassette, config, Scrubber(config.under(newest()), cassette.run))


def shown(cassette: Cassette, config: Config) -> Cassette:
    """As `exportable`, for a run that was scrubbed under its own defaults as it was read."""
    return cassette if cassette.run.defaults == newest().number else exportable(cassette, config)
