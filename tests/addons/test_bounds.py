"""What one client, one service or one name can take from the others."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import pytest

from samerun_addons.engine import server
from samerun_addons.engine.buffers import LONGEST_HEAD
from samerun_addons.fleet.control import Control
from samerun_addons.sockets import descriptors, outgoing
from tests.addons.test_back_pressure import Forwarder, Raw
from tests.harness.commands import until

FLOOD = 32 << 20
CONNECT = b"CONNECT tool.test:443 HTTP/1.1\r\n\r\n"


def connection(proxy):
    return socket.create_connection(("127.0.0.1", proxy.port), 20)


def flood(sock, start, filler=b"x"):
    """Sends until the other side hangs up, which it must."""
    with pytest.raises(ConnectionError):
        sock.sendall(start + filler * (FLOOD // len(filler)))


def head_of(size):
    return b"GET http://localhost:1/ HTTP/1.1\r\nx: ".ljust(size - 4, b"y") + b"\r\n\r\n"


@pytest.mark.parametrize(("size", "status"), [(LONGEST_HEAD, b"407"), (LONGEST_HEAD + 1, b"431")])
def test_a_head_may_be_as_long_as_the_limit(proxies, size, status):
    garbled = []
    with (
        proxies.serving(Forwarder(), token="t", on_garbled=lambda: garbled.append(1)) as proxy,
        connection(proxy) as sock,
    ):
        sock.sendall(head_of(size))
        assert Raw(sock).head()[9:12] == status
    assert bool(garbled) == (status == b"431")


CHUNKED = b"POST http://localhost:1/ HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("start", "filler", "token"),
    [
        (b"GET /", b"x", "t"),
        (b"GET / HTTP/1.1\r\n", b"x: y\r\n", "t"),
        (b"", b"\r\n", "t"),
        (CHUNKED + b"1;", b"x", "t"),
        (CHUNKED + b"0\r\n", b"x: y\r\n", "t"),
        (CONNECT + b"GET / HTTP/1.1\r\nx: ", b"y", ""),
        (CONNECT + b"\x16\x03\x01\x00\x04\x01\xff\xff\xff", b"\x16\x03\x01\x40\x00" + bytes(0x4000), ""),
    ],
    ids=["line", "fields", "blank lines", "chunk size", "trailers", "in a tunnel", "client hello"],
)
def test_a_client_that_never_finishes_is_hung_up_on(proxies, start, filler, token):
    with proxies.serving(Forwarder(), token=token) as proxy, connection(proxy) as sock:
        flood(sock, start, filler)


def test_a_service_whose_head_never_ends_fails_that_call(proxies, services):
    services.routes["/"] = lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\nx: " + bytes(FLOOD))
    with proxies.recording() as proxy, pytest.raises(httpx.RemoteProtocolError):
        proxy.client().get("https://tool.test/")
    assert proxy.cassette.calls[0].error == "a head is past the limit of 256 KiB"


@pytest.mark.parametrize(
    ("target", "fields", "status"),
    [
        (b"http://tool.test/", b"", b"407"),
        (b"/runs/a/end", b"", b"401"),
        (b"/health", b"", b"401"),
        (b"/runs/a/end", b"authorization: Bearer t\r\n", b"413"),
    ],
)
def test_a_long_body_is_refused_before_its_end(proxies, target, fields, status):
    addon = SimpleNamespace(may_connect=False, open=Control({}, "t", 0).open)
    with proxies.serving(addon, token="t") as proxy, connection(proxy) as sock:
        sock.sendall(b"POST %s HTTP/1.1\r\n%scontent-length: 300000000\r\n\r\n" % (target, fields) + bytes(70_000))
        assert Raw(sock).head()[9:12] == status


def test_where_a_token_is_needed_a_client_may_not_stay_without_asking(proxies, monkeypatch):
    monkeypatch.setattr(server, "_TO_GIVE_TOKEN", 0.3)
    with proxies.serving(Forwarder(), token="t") as proxy, connection(proxy) as good:
        good.sendall(CONNECT.replace(b"\r\n", b"\r\nproxy-authorization: Basic OnQ=\r\n", 1))
        assert b" 200 " in Raw(good).head()
        with connection(proxy) as silent:
            silent.sendall(b"GET / HT")
            assert silent.recv(1) == b""
        good.sendall(b"\x00" * 8)
        assert b" 400 " in Raw(good).head()


def test_a_call_for_which_no_descriptor_is_left_fails_alone_and_all_are_given_back(proxies, services, monkeypatch):
    share, full, release = descriptors.Share(lambda: 3), [], threading.Event()
    monkeypatch.setattr(descriptors, "for_traffic", share)
    services.routes["/held"] = lambda handler: (release.wait(20), handler.reply())

    async def three_at_once(proxy):
        async with proxy.client(httpx.AsyncClient, http2=True) as client:
            await client.get("https://tool.test/first")  # so that the others share its connection
            calls = [asyncio.create_task(client.get("https://tool.test/held")) for _ in range(3)]
            await asyncio.to_thread(until, lambda: full)
            release.set()
            return await asyncio.gather(*calls, return_exceptions=True)

    with proxies.serving(Forwarder(), on_full=lambda: full.append(1)) as proxy:
        outcomes = sorted(type(outcome).__name__ for outcome in asyncio.run(three_at_once(proxy)))
    assert (outcomes, full) == (["RemoteProtocolError", "Response", "Response"], [1])
    assert share.take(3)


@pytest.fixture
def silent_names(monkeypatch):
    """A lookup under `.silent.test` hangs until the test is over. Gives the names that are being looked up."""
    asked, over, look_up = [], threading.Event(), socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if not host.endswith(".silent.test"):
            return look_up(host, *arguments, **options)
        asked.append(host)
        over.wait()
        raise socket.gaierror(socket.EAI_AGAIN, "no answer")

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield asked
    over.set()


@pytest.fixture
def with_no_way_out(proxies):
    proxies._engine._upstream.hops = {True: None, False: None}


@pytest.mark.usefixtures("with_no_way_out")
def test_lookups_that_hang_delay_no_other(proxies, services, silent_names):
    with proxies.serving(Forwarder()) as proxy, ExitStack() as clients:
        for number in range(40):  # more than asyncio's pool ever has
            clients.enter_context(connection(proxy)).sendall(b"GET http://%d.silent.test/ HTTP/1.1\r\n\r\n" % number)
        until(lambda: len(silent_names) == 40)
        assert proxy.client().get(f"http://localhost:{services.port}/").status_code == 200


def test_those_who_ask_for_a_name_together_share_a_lookup_and_one_who_comes_later_does_not(silent_names, monkeypatch):
    async def give_up():
        with suppress(TimeoutError):
            await asyncio.wait_for(outgoing.addresses("one.silent.test"), 0.01)

    async def ask(count):
        await asyncio.gather(*[give_up() for _ in range(count)])

    monkeypatch.setattr(outgoing, "_SHARED_FOR", 60)
    asyncio.run(ask(50))
    monkeypatch.setattr(outgoing, "_SHARED_FOR", 0)
    asyncio.run(ask(1))
    until(lambda: len(silent_names) >= 2)
    assert silent_names == ["one.silent.test"] * 2


@pytest.mark.parametrize("host", ["a" * 64 + ".test", "a..test"])
def test_a_name_that_cannot_be_encoded_is_a_failure_to_connect(host):
    with pytest.raises(OSError, match="label"):
        asyncio.run(outgoing.connect(host, 80))
