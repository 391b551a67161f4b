"""A sender is held back when its receiver stops reading, and everything arrives once that reads again.

Nothing is timed. A sender counts what it could send until it has been stuck for a moment, so a slow machine can only
make that less.
"""

import asyncio
import socket
import ssl
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from h2 import config, connection, events

from samerun.intercept.relay import relay
from samerun_addons.engine.buffers import WINDOW
from samerun_addons.engine.own import PassOn
from samerun_addons.engine.server import Engine
from samerun_addons.exchange import reply
from samerun_addons.sockets import outgoing
from samerun_addons.upstream import Upstream

MIB = 1 << 20
TOTAL = 20 * MIB
HELD = 14 * MIB  # room for the kernel's buffers, of which the proxy's two sockets may grow to several MiB each
BLOCK = bytes(range(256)) * 64
STUCK = 0.15  # seconds


class Forwarder(PassOn):
    may_connect = True


class Raw:
    """One end of a connection, past its head."""

    def __init__(self, sock):
        self.sock, self.sent, self.got = sock, 0, 0

    def head(self):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.sock.recv(1) or pytest.fail(f"the connection closed after {head}")
        return head

    def push(self, patience):
        self.sock.settimeout(patience)
        with suppress(TimeoutError):
            while self.sent < TOTAL:
                self.sent += self.sock.send(BLOCK[self.sent % len(BLOCK) :])
        return self.sent

    def pull(self):
        self.sock.settimeout(20)
        while self.got < TOTAL and (data := self.sock.recv(len(BLOCK) - self.got % len(BLOCK))):
            assert BLOCK.startswith(data, self.got % len(BLOCK))
            self.got += len(data)
        return self.got


class Http2(Raw):
    """The same for stream 1. It reads its socket when it has to, but gives back no window until `pull`."""

    def __init__(self, sock, is_client):
        super().__init__(sock)
        self.peer = connection.H2Connection(config.H2Configuration(client_side=is_client))
        self.peer.initiate_connection()
        self.peer.increment_flow_control_window(1 << 30)
        self.heads = set()
        self.flush()

    def flush(self):
        self.sock.settimeout(20)
        self.sock.sendall(self.peer.data_to_send())

    def read(self, patience=20):
        self.sock.settimeout(patience)
        for event in self.peer.receive_data(self.sock.recv(MIB) or pytest.fail("the connection closed")):
            if isinstance(event, events.RequestReceived | events.ResponseReceived):
                self.heads.add(event.stream_id)
            elif isinstance(event, events.DataReceived):
                assert (BLOCK * 9).startswith(event.data, self.got % len(BLOCK))
                self.got += len(event.data)
        self.flush()

    def head(self, stream=1):
        while stream not in self.heads:
            self.read()

    def ask(self, port, stream=1, *more):
        fields = [(":method", "POST"), (":scheme", "http"), (":authority", f"127.0.0.1:{port}"), (":path", "/")]
        self.peer.send_headers(stream, [*fields, *more])
        self.flush()

    def answer(self, stream=1):
        self.head(stream)
        self.peer.send_headers(stream, [(":status", "200")])
        self.flush()

    def push(self, patience):
        with suppress(TimeoutError):
            while self.sent < TOTAL:
                data = BLOCK[self.sent % len(BLOCK) :][: self.peer.local_flow_control_window(1)]
                if data:
                    self.peer.send_data(1, data)
                    self.sent += len(data)
                    self.flush()
                else:
                    self.read(patience)
        return self.sent

    def pull(self):
        self.peer.increment_flow_control_window(TOTAL, 1)
        self.flush()
        while self.got < TOTAL:
            self.read()
        return self.got


def is_held_back(sender, receiver, most=HELD):
    assert 0 < sender.push(STUCK) <= most
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(sender.push, 20)
        assert (receiver.pull(), sending.result()) == (TOTAL, TOTAL)


@pytest.fixture
def wire(proxies, trust, tmp_path):
    """Gives a client's socket on the proxy, and a service's when the proxy connects to it."""
    proxies._engine = Engine(proxies._certificate.parent, Upstream({"SSL_CERT_FILE": str(trust.file)}))
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        listener.settimeout(20)
        port = listener.getsockname()[1]

        def connect(to):
            sock = stack.enter_context(socket.socket())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            sock.settimeout(20)
            sock.connect(("127.0.0.1", to))
            return sock

        def client(addon=None, tls=None, **setup):
            proxy = stack.enter_context(proxies.serving(addon or Forwarder(), **setup))
            sock = connect(proxy.port)
            sock.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % port)
            assert b" 200 " in Raw(sock).head()
            if tls:
                proxy.context.set_alpn_protocols([tls])
                sock = stack.enter_context(proxy.context.wrap_socket(sock, server_hostname="127.0.0.1"))
            return sock

        def service(tls=None):
            sock = stack.enter_context(listener.accept()[0])
            sock.settimeout(20)
            if tls:
                (tmp_path / "host.pem").write_bytes(b"".join(trust.pem("127.0.0.1")))
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(tmp_path / "host.pem")
                context.set_alpn_protocols([tls])
                sock = stack.enter_context(context.wrap_socket(sock, server_side=True))
            return sock

        yield SimpleNamespace(client=client, service=service, connect=connect, port=port)


LENGTH = b"content-length: %d\r\n\r\n" % TOTAL
UPGRADE = b"connection: upgrade\r\nupgrade: websocket\r\n\r\n"


def http1(wire, request=b"POST / HTTP/1.1\r\n" + LENGTH, answer=b"HTTP/1.1 200 OK\r\n" + LENGTH):
    client = Raw(wire.client())
    client.sock.sendall(request)
    service = Raw(wire.service())
    service.head()
    service.sock.sendall(answer)
    client.head()
    return client, service


def websocket(wire):
    return http1(wire, b"GET / HTTP/1.1\r\n" + UPGRADE, b"HTTP/1.1 101 Switching Protocols\r\n" + UPGRADE)


def http2(wire, *headers, tls=None):
    client = Http2(wire.client(tls=tls), is_client=True)
    client.ask(wire.port, 1, *headers)
    service = Http2(wire.service(tls), is_client=False)
    service.answer()
    client.head()
    return client, service


def grpc_over_tls(wire):
    return http2(wire, ("content-type", "application/grpc"), tls="h2")


def http2_to_http1(wire):
    client = Http2(wire.client(tls="h2"), is_client=True)
    client.ask(wire.port, 1, ("content-length", str(TOTAL)))
    service = Raw(wire.service("http/1.1"))
    service.head()
    service.sock.sendall(b"HTTP/1.1 200 OK\r\n" + LENGTH)
    client.head()
    return client, service


def tunnel(wire):
    own_servers = SimpleNamespace(find=lambda host, port: host, connect=outgoing.connect)
    return Raw(wire.client(own_servers=own_servers)), Raw(wire.service())


@pytest.mark.parametrize("kind", [http1, websocket, grpc_over_tls, http2_to_http1, tunnel])
@pytest.mark.parametrize("direction", [1, -1], ids=["upload", "download"])
def test_a_sender_is_held_back_until_its_receiver_reads(wire, kind, direction):
    is_held_back(*kind(wire)[::direction])


@pytest.mark.parametrize("kind", [http1, websocket, tunnel])
def test_one_direction_goes_on_while_the_other_is_stuck(wire, kind):
    client, service = kind(wire)
    assert client.push(STUCK) <= HELD
    is_held_back(service, client)


def test_a_stream_that_is_not_read_gets_one_window_and_holds_up_no_other(wire):
    client, service = http2(wire)
    assert service.push(STUCK) <= WINDOW + 65535
    client.ask(wire.port, 3)
    service.answer(3)
    client.head(3)
    assert client.got == 65535


def test_an_http2_client_that_offers_a_large_window_but_does_not_read_its_socket(wire):
    client, service = http2(wire)
    client.peer.increment_flow_control_window(TOTAL, 1)
    client.flush()
    is_held_back(service, client)


def test_an_upload_is_held_back_while_its_service_is_being_connected_to(wire, proxies, monkeypatch):
    may_connect, connect = asyncio.Event(), outgoing.connect

    async def slowly(host, port):
        await may_connect.wait()
        return await connect(host, port)

    monkeypatch.setattr(outgoing, "connect", slowly)
    client = Raw(wire.client())
    client.sock.sendall(b"POST / HTTP/1.1\r\n" + LENGTH)
    assert client.push(STUCK) <= HELD
    proxies._loop.call_soon_threadsafe(may_connect.set)
    service = Raw(wire.service())
    service.head()
    is_held_back(client, service)


def test_requests_that_are_pipelined_behind_an_open_one_are_held_back(wire):
    client, _ = http1(wire, b"GET / HTTP/1.1\r\n\r\n")
    assert client.push(STUCK) <= HELD


@pytest.mark.parametrize("is_http2", [False, True])
def test_a_long_answer_of_the_proxys_own_is_not_copied_ahead_of_its_reader(wire, is_http2):
    body = BLOCK * (TOTAL // len(BLOCK))
    addon = SimpleNamespace(may_connect=False, open=lambda exchange: reply(exchange, 200, "", body))
    client = Http2(wire.client(addon), is_client=True) if is_http2 else Raw(wire.client(addon))
    tracemalloc.start()
    try:
        if is_http2:
            client.ask(wire.port)
        else:
            client.sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
            client.sock.shutdown(socket.SHUT_WR)  # it is still owed the rest
        client.head()
        assert client.pull() == TOTAL
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= HELD


@pytest.mark.parametrize("direction", [1, -1], ids=["upload", "download"])
def test_a_relay_holds_a_sender_back(wire, proxies, direction):
    over = asyncio.Event()

    async def carry(reader, writer):
        await relay((reader, writer), await outgoing.streams("127.0.0.1", wire.port))
        server.close()
        over.set()

    server = proxies.run(asyncio.start_server(carry, "127.0.0.1", 0))
    ends = Raw(wire.connect(server.sockets[0].getsockname()[1])), Raw(wire.service())
    is_held_back(*ends[::direction])
    for end in ends:
        end.sock.shutdown(socket.SHUT_WR)
    assert [end.sock.recv(1) for end in ends] == [b"", b""]
    proxies.run(over.wait())
