"""Sends one recorded answer, beat by beat, framed for the client that asks now."""

from collections.abc import Callable
from contextlib import suppress

from samerun_addons.exchange import Exchange, reply
from samerun_addons.replaying.incoming import IncomingCall
from samerun_cassettes import protocols
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import providers
from samerun_cassettes.matching.timeline import Beat
from samerun_cassettes.model import Call, Headers, Request, Response, has_body, header, is_upgrade, without
from samerun_cassettes.protocols import mcp, websocket
from samerun_cassettes.wire import coded, codings

_OF_ONE_CONNECTION = ("transfer-encoding", "keep-alive", "proxy-connection", "trailer")


def _reads_json(headers: Headers, config: Config) -> bool:
    accepted = header(headers, "accept").lower() or "*/*"
    if "json" in accepted:
        return True
    is_any = "*/*" in accepted or "application/*" in accepted
    # An OTLP exporter accepts any type but parses protobuf, whose empty message is no bytes.
    return config.defaults.json_for_any_type and is_any and "proto" not in header(headers, "content-type").lower()


def to_skipped(exchange: Exchange, config: Config) -> None:
    """Answers a skipped request as its rule says, or else with the emptiest success that its client can parse."""
    rules = config.rules(exchange.request)
    if rules.answer:
        fixed = rules.answer.response()
        body = b"" if fixed.status in (204, 304) else fixed.body
        reply(exchange, fixed.status, "", body, without(fixed.headers, "content-length", *_OF_ONE_CONNECTION))
    elif empty := protocols.TRAITS[exchange.request.protocol].empty_answer:
        exchange.respond(empty.status, "", empty.headers)
        exchange.send(empty.body)
        exchange.finish(empty.trailers)
    elif mcp.is_listening(exchange.request):
        reply(exchange, 405, "", b"")  # MCP's way to say that there is no such stream; an empty one is opened again
    elif _reads_json(exchange.request.headers, config):
        reply(exchange, 200, "", b"{}", (("content-type", "application/json"),))
    else:
        reply(exchange, 200, "", b"")


def _with_length(headers: Headers, length: int | None) -> Headers:
    """The headers with this content-length, in the recorded one's place; with None, with none."""
    rest = without(headers, "content-length")
    if length is None:
        return rest
    place = next((index for index, (name, _) in enumerate(headers) if name.lower() == "content-length"), len(rest))
    name = headers[place][0] if place < len(headers) else "content-length"
    return (*rest[:place], (name, str(length)), *rest[place:])


def _is_sat_out(headers: Headers) -> bool:
    """Whether an SDK would sleep and retry. To shorten a wait at which it gave up would make it retry after all."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if wait := header(headers, name):
            with suppress(ValueError):
                return float(wait) * unit <= providers.LONGEST_RETRY_AFTER
    return bool(header(headers, "retry-after"))  # a date


class AnswerPlayer:
    def __init__(
        self, incoming: IncomingCall, latest: Callable[[], Call], may_rebind: Callable[[], bool], pace: bool
    ) -> None:
        """`latest` gives the call with the ids that the agent has made up by now. `may_rebind` is if more may come."""
        self._incoming, self._exchange = incoming, incoming.exchange
        self._latest, self._may_rebind, self._pace = latest, may_rebind, pace
        self._call: Call | None = None
        self._chunks: list[bytes] = []  # decoded
        self._outgoing = coded.Outgoing((), [])
        self._sent = 0
        self._length_is_fixed = False

    def play(self, beat: Beat) -> None:
        call = self._current()
        if call.response and not self._exchange.answered:
            self._head(call, call.response, is_last=beat.kind == "end")
        if beat.kind == "message":
            self._incoming.send(call.messages[beat.number])
        elif beat.kind != "head":
            upto = beat.number + 1 if beat.kind == "piece" else len(self._chunks)
            for piece in self._outgoing.pieces[self._sent : upto]:
                for chunk in piece:
                    self._exchange.send(chunk)
            self._sent = upto
        if beat.kind == "end" and call.response and call.end == "complete":
            self._exchange.finish(call.response.trailers)
        elif beat.kind == "end" and call.end != "open":
            self._exchange.drop(call.error)

    def _current(self) -> Call:
        if self._call is None or not self._length_is_fixed:
            call = self._latest()
            if call is not self._call:
                self._call = call
                if call.response:
                    self._prepare(call, call.response)
        return self._call

    def _prepare(self, call: Call, response: Response) -> None:
        chunks = codings.chunks_of(response) if self._has_body(response) else []
        self._chunks = self._chunks[: self._sent] + chunks[self._sent :]
        if response.coded is None:
            self._outgoing = coded.Outgoing(response.headers, [[chunk] for chunk in self._chunks])
        elif self._has_lost_decoder(call.request, response.headers):
            self._outgoing = coded.as_decoded(response, self._chunks)
        else:
            may_change = bool(response.pieces) and not header(response.headers, "content-length") and self._may_rebind()
            is_whole = call.end == "complete"
            self._outgoing = coded.outgoing(response, self._chunks, is_whole=is_whole, may_change=may_change)

    def _has_lost_decoder(self, recorded: Request, headers: Headers) -> bool:
        """Whether the recorded client could undo the coding and this one cannot, as where brotli is not installed."""
        return coded.is_offered(recorded, headers) and not coded.is_offered(self._exchange.request, headers)

    def _has_body(self, response: Response) -> bool:
        return has_body(self._exchange.request.method, response.status)

    def _head(self, call: Call, response: Response, *, is_last: bool) -> None:
        headers = without(self._outgoing.headers, *_OF_ONE_CONNECTION)
        recorded = header(headers, "content-length")
        size = sum([len(chunk) for piece in self._outgoing.pieces for chunk in piece])
        length: int | None = size
        if is_upgrade(response.status):
            headers, length = websocket.handshake(self._exchange.request, headers), None
            self._incoming.upgrade()
        elif not self._has_body(response):
            length = int(recorded) if recorded.isdecimal() and response.status != 204 else None
        elif call.end != "complete":  # the client has to notice that the rest is missing
            length = int(recorded) if recorded.isdecimal() and int(recorded) > size else None
        elif (not recorded and (response.pieces or response.trailers or not response.body)) or (
            not recorded and header(response.headers, "transfer-encoding")
        ):
            length = None
        headers = _with_length(headers, length)
        self._length_is_fixed = length is not None
        if not self._pace and _is_sat_out(headers):
            headers = (*without(headers, "retry-after-ms"), ("retry-after-ms", "1"))
        has_more = any(self._chunks) or response.trailers or self._incoming.is_upgraded
        empty = is_last and call.end == "complete" and not has_more
        self._exchange.respond(response.status, response.reason, headers, empty=empty)
