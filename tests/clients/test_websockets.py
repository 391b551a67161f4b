import threading
import urllib.request
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from samerun_cassettes.model import Call, Message, Response
from tests.harness.calls import request, run
from tests.harness.commands import python


def echo(socket):
    with suppress(ConnectionClosed):
        for message in socket:
            socket.send(message.upper())


@pytest.fixture
def listen(trust):
    """Starts a WebSocket server. Gives its URL, and what stops it."""
    servers = []

    def listen(handler, scheme="ws", **options):
        context = trust.context("localhost", "127.0.0.1") if scheme == "wss" else None
        servers.append(server := serve(handler, "127.0.0.1", 0, ssl=context, **options))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"{scheme}://127.0.0.1:{server.socket.getsockname()[1]}/talk", server.shutdown

    yield listen
    for server in servers:
        server.shutdown()


def talk(url, *messages, **options):
    heard = []
    with connect(url, **options) as socket:
        for message in messages:
            socket.send(message)
            heard.append(socket.recv(10))
    return heard, socket.close_code


@pytest.mark.parametrize("compression", ["deflate", None])
@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_text_binary_and_large_messages_replay(listen, replayed, scheme, compression):
    url, stop = listen(echo, scheme)
    messages = ["blåbær", bytes(range(256)), "", "long " * 60_000, "blåbær"]
    heard = replayed(lambda: talk(url, *messages, compression=compression), stop)
    assert heard == ([message.upper() for message in messages], 1000)


def test_a_message_matches_however_it_is_fragmented(listen, replayed):
    url, stop = listen(echo)
    spellings = iter([["frag", "ments"], "fragments"])
    assert replayed(lambda: talk(url, next(spellings)), stop) == (["FRAGMENTS"], 1000)


def test_a_subprotocol_is_agreed_again(listen, replayed):
    url, stop = listen(echo, subprotocols=["realtime"])

    def agent():
        with connect(url, subprotocols=["other", "realtime"]) as socket:
            return socket.subprotocol

    assert replayed(agent, stop) == "realtime"


def test_pings_from_either_side_are_answered_and_do_not_count(listen, replayed):
    def service(socket):
        socket.send(str(socket.ping().wait(10)))
        echo(socket)

    url, stop = listen(service)
    pings = iter([1, 3])

    def agent():
        with connect(url) as socket:
            return socket.recv(10), all(socket.ping().wait(10) for _ in range(next(pings)))

    assert replayed(agent, stop) == ("True", True)


def test_the_service_speaks_first_and_closes_with_its_code(listen, replayed):
    def service(socket):
        socket.send("welcome")
        socket.send(f"bye, {socket.recv()}")
        socket.close(4001, "time is up")

    url, stop = listen(service)

    def agent():
        with connect(url) as socket:
            heard = [socket.recv(10)]
            socket.send("Ada")
            heard.append(socket.recv(10))
            with pytest.raises(ConnectionClosed) as closed:
                socket.recv(10)
        return heard, closed.value.rcvd.code, closed.value.rcvd.reason

    assert replayed(agent, stop) == (["welcome", "bye, Ada"], 4001, "time is up")


def test_the_agent_closes_with_its_own_code(listen, replayed):
    url, stop = listen(echo)

    def agent():
        with connect(url) as socket:
            socket.close(4002, "done")
        return socket.close_code, socket.close_reason

    assert replayed(agent, stop) == (4002, "done")


def test_a_service_that_vanishes_replays_as_an_abnormal_close(listen, replayed):
    def service(socket):
        socket.recv()
        socket.socket.shutdown(2)

    url, stop = listen(service)

    def agent():
        with pytest.raises(ConnectionClosed) as closed:
            talk(url, "hello")
        return closed.value.rcvd

    assert replayed(agent, stop) is None


def test_a_refused_handshake_replays(listen, replayed):
    url, stop = listen(echo, process_request=lambda socket, _: socket.respond(403, "not you"))

    def agent():
        with pytest.raises(InvalidStatus) as refused:
            talk(url)
        return refused.value.response.status_code, bytes(refused.value.response.body)

    assert replayed(agent, stop) == (403, b"not you")


def test_an_answer_waits_for_the_message_that_preceded_it(listen, replayed):
    url, stop = listen(echo)

    def agent():
        with connect(url) as socket:
            with pytest.raises(TimeoutError):
                socket.recv(0.1)
            socket.send("now")
            return socket.recv(10)

    assert replayed(agent, stop) == "NOW"


def test_two_sockets_and_a_call_between_their_messages_replay(listen, replayed):
    url, stop = listen(echo)

    def agent():
        with connect(url) as first, connect(url) as second:
            second.send("b")
            heard = [second.recv(10), urllib.request.build_opener().open("http://tool.test/").status]
            first.send("a")
            return [*heard, first.recv(10)]

    assert replayed(agent, stop) == ["B", 200, "A"]


@pytest.mark.parametrize(
    ("messages", "summary"),
    [
        (['{"page": 2}', '{"page": 4}'], "in the agent's message 2, $.page was 3, is now 4"),
        (['{"page": 2}', b'{"page": 3}'], "in the agent's message 2"),
        (['{"page": 2}', '{"page": 3}', "more"], "in the agent's message 3"),
    ],
    ids=["changed", "binary for text", "extra"],
)
def test_another_message_diverges_and_the_close_says_why(listen, replayed, diverged, messages, summary):
    url, stop = listen(echo)
    replayed(lambda: talk(url, '{"page": 2}', '{"page": 3}'), stop)
    divergence, closed = diverged(lambda: talk(url, *messages), ConnectionClosed)
    assert divergence.kind == "changed"
    assert divergence.summary.startswith(summary)
    assert closed.rcvd.code == 4599
    assert closed.rcvd.reason.startswith("Replay diverged at step 1")


def test_a_message_that_is_never_sent_is_unused(listen, replayed, proxies, pointed_at):
    url, stop = listen(echo)
    replayed(lambda: talk(url, "one", "two"), stop)
    with proxies.replaying() as replay, pointed_at(replay):
        assert talk(url, "one") == (["ONE"], 1000)
    assert replay.divergence.kind == "unused"
    assert "1 recorded message" in replay.divergence.summary


def test_a_message_that_crossed_the_services_close_is_not_owed(proxies, pointed_at):
    messages = (Message("service", "close", b"1000 "), Message("agent", "text", b"too late"))
    crossed = Call(request("http://talk.test/"), Response(101), messages=messages)
    with proxies.replaying(run(crossed)) as replay, pointed_at(replay), connect("ws://talk.test/") as socket:
        assert list(socket) == []
    assert replay.divergence is None


def test_another_address_gets_the_599(listen, replayed, diverged):
    url, stop = listen(echo)
    replayed(lambda: talk(url, "one"), stop)
    divergence, refused = diverged(lambda: talk(f"{url}?room=2", "one"), InvalidStatus)
    assert (divergence.kind, refused.response.status_code) == ("changed", 599)


AGENT = """
import asyncio, json, sys
from websockets.asyncio.client import connect
async def main():
    async with connect(sys.argv[1]) as socket:
        await socket.send(json.dumps({"say": sys.argv[2]}))
        print(await socket.recv())
asyncio.run(main())
"""


def test_the_asyncio_client_replays_under_the_command(listen, by_command):
    url, stop = listen(echo, "wss")
    output, _ = by_command(python(AGENT, url, "hello"), "goodbye", "$.say", stop)
    assert output == '{"SAY": "HELLO"}\n'
