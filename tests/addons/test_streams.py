"""Streams and failures: passed on as they come, and replayed as they went."""

import socket
import threading
import time
import zlib

import httpx
import pytest

from samerun_cassettes import limits
from samerun_cassettes.model import Call, Piece, Response
from tests.harness.calls import request, run

EVENTS = [b'data: {"n": 1}\n\n', b'data: {"n": 2}\n\n', b"data: [DONE]\n\n"]
URL = "https://model.test/"
both_versions = pytest.mark.parametrize("http2", [False, True])


def read(proxy, http2=False, **options):
    """The pieces that came, and the kind of failure that ended them."""
    pieces = []
    try:
        with proxy.client(http2=http2, **options).stream("GET", URL) as answer:
            pieces.extend(answer.iter_bytes())
    except httpx.TransportError as error:
        return pieces, type(error)
    return pieces, None


@both_versions
@pytest.mark.parametrize("compressed", [False, True])
def test_each_event_reaches_the_agent_before_the_next_is_sent_and_replays_as_a_piece(
    proxies, services, http2, compressed
):
    received = threading.Semaphore(0)

    def in_lockstep(handler):
        packer = zlib.compressobj(wbits=31)
        handler.start(headers=[("content-encoding", "gzip")] * compressed)
        for event in EVENTS:
            handler.piece(packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) if compressed else event)
            assert received.acquire(timeout=20)
        if compressed:
            handler.piece(packer.flush())
        handler.end()

    services.routes["/"] = in_lockstep
    live = []
    with proxies.recording() as proxy, proxy.client(http2=http2).stream("GET", URL) as answer:
        for piece in answer.iter_bytes():
            live.append(piece)
            received.release()
    with proxies.replaying() as proxy:
        assert read(proxy, http2) == (EVENTS, None)
    assert live == EVENTS


def test_a_paced_replay_sends_nothing_before_its_recorded_time(proxies):
    pieces = tuple(Piece(0.15 * number, len(event)) for number, event in enumerate(EVENTS, 1))
    cassette = run(Call(request(URL), Response(200, body=b"".join(EVENTS), pieces=pieces), took=0.45))
    with proxies.replaying(cassette, pace=True) as proxy:
        client, started = proxy.client(), time.monotonic()
        with client.stream("GET", URL) as answer:
            times = [time.monotonic() - started for _ in answer.iter_bytes()]
    assert [at >= piece.at for at, piece in zip(times, pieces, strict=True)] == [True] * 3


def test_an_unpaced_replay_does_not_wait_out_a_provider_that_was_silent_for_an_hour(proxies):
    with proxies.replaying(run(Call(request(URL), Response(200, body=b"late", at=3600), took=3600))) as proxy:
        assert read(proxy) == ([b"late"], None)


def test_a_silent_connection_outlives_mitmproxys_idle_timeout(proxies, services, monkeypatch):
    from mitmproxy.proxy import server

    monkeypatch.setattr(server, "TCP_TIMEOUT", 0, raising=False)  # version 11's; 12 reads an option, which is 0 too
    services.routes["/"] = lambda handler: (time.sleep(0.3), handler.reply(b"late"))
    assert proxies.both(read) == ([b"late"], None)


@both_versions
def test_a_large_stream_that_closes_at_once_loses_nothing(proxies, services, http2):
    def flood(handler):
        handler.start("application/x-ndjson")
        for number in range(500):
            handler.piece(b'{"n": "%010000d"}\n' % number)
        handler.end()
        handler.close_connection = True

    services.routes["/"] = flood
    body = proxies.both(lambda proxy: b"".join(read(proxy, http2)[0]))
    assert body == b"".join(b'{"n": "%010000d"}\n' % number for number in range(500))


@both_versions
@pytest.mark.parametrize("length", [None, 1000])
def test_a_reset_in_mid_body_replays_as_that_failure(proxies, services, http2, length):
    def dies(handler):
        if length:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (length, EVENTS[0]))
        else:
            handler.start()
            handler.piece(EVENTS[0])
        handler.cut()

    services.routes["/"] = dies
    seen = proxies.both(lambda proxy: (read(proxy, http2), proxy.client().get("https://tool.test/next").status_code))
    assert seen == ((EVENTS[:1], httpx.RemoteProtocolError), 200)


@both_versions
def test_a_refused_connection_is_dropped_and_a_retry_may_succeed(proxies, services, http2):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{unused.getsockname()[1]}/"

        def agent(proxy):
            client = proxy.client(http2=http2)
            with pytest.raises(httpx.RemoteProtocolError):
                client.post(url, content=b"x" * 200_000)
            return client.get("https://tool.test/").status_code

        assert proxies.both(agent) == 200


def test_a_failed_connection_is_tried_again_for_the_next_stream_of_an_http2_client(proxies, services):
    with proxies.recording() as proxy:
        client, services.certificate_for = proxy.client(http2=True), "other.test"
        with pytest.raises(httpx.TransportError):
            client.get(URL)
        services.certificate_for = None
        assert client.get(URL).status_code == 200


@both_versions
@pytest.mark.parametrize("sent", [0, 1])
def test_a_service_that_goes_silent_times_the_agent_out_again(proxies, services, http2, sent):
    def stalls(handler):
        if sent:
            handler.start()
            handler.piece(EVENTS[0])
        handler.hold()

    services.routes["/"] = stalls
    impatient = httpx.Timeout(30, read=1)
    seen = proxies.both(
        lambda proxy: (read(proxy, http2, timeout=impatient), proxy.client().get(f"{URL}x").status_code)
    )
    assert seen == ((EVENTS[:sent], httpx.ReadTimeout), 200)


def test_a_stream_that_the_agent_abandons_replays_up_to_there(proxies, services):
    services.routes["/"] = lambda handler: (handler.start(), handler.piece(EVENTS[0]), handler.hold())

    def agent(proxy):
        with proxy.client().stream("GET", URL) as answer:
            first = next(answer.iter_bytes())
        return first, proxy.client().get(f"{URL}next").status_code

    assert proxies.both(agent) == (EVENTS[0], 200)


def test_an_http2_client_may_hold_more_than_five_streams(proxies, services):
    services.routes["/"] = lambda handler: (handler.start(), handler.piece(b"open"), handler.hold())

    def agent(proxy):
        client = proxy.client(http2=True)
        answers = [client.send(client.build_request("GET", URL), stream=True) for _ in range(8)]
        return [answer.status_code for answer in answers]

    assert proxies.both(agent) == [200] * 8


def test_an_event_on_an_open_stream_waits_for_the_request_that_caused_it(proxies):
    body = b'data: {"jsonrpc":"2.0","id":"k3-1","result":{}}\n\n'
    stream = Response(200, (("content-type", "text/event-stream"),), body, pieces=(Piece(2, len(body)),))
    ask = {"jsonrpc": "2.0", "method": "ping"}
    cassette = run(
        Call(request(URL), stream, "open", at=0, took=9),
        Call(request(f"{URL}messages", ask | {"id": "k3-1"}), Response(202), at=1),
    )
    with proxies.replaying(cassette, grace=30) as proxy, proxy.client().stream("GET", URL) as events:
        proxy.client().post(f"{URL}messages", json=ask | {"id": "z9-1"})
        assert next(events.iter_bytes()) == body.replace(b"k3-1", b"z9-1")


@pytest.mark.parametrize("side", ["request", "answer", "gzip answer"])
def test_a_body_past_the_limit_still_flows_and_the_run_is_marked_incomplete(proxies, services, monkeypatch, side):
    monkeypatch.setattr(limits, "BODY", 1000)
    large = b"x" * 2_000_000
    answers = {"request": b"ok", "answer": large, "gzip answer": zlib.compress(large, wbits=31)}
    services.routes["/"] = lambda handler: handler.reply(
        answers[side], 200, [("content-encoding", "gzip")] * ("gzip" in side)
    )
    with proxies.recording() as proxy:
        answer = proxy.client().post(URL, content=large if side == "request" else b"x")
        proxy.client().get("https://tool.test/next")
    assert len(answer.content) + len(services.seen[0].body) > len(large)
    assert (len(proxy.cassette.calls), proxy.cassette.complete) == (1, False)
    assert "limit" in proxy.losses[0]
