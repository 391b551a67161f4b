import asyncio
import base64
import socket
import ssl
import threading

import httpx
import pytest

from samerun.intercept import delivery
from samerun.intercept.attempts import Address, Attempts
from samerun.intercept.remote import Remote
from samerun_addons.upstream import Destination, Upstream
from samerun_cassettes.errors import SamerunError
from tests.harness.commands import free_ports
from tests.harness.services import Services


class Attached:
    """A `Delivery` behind a port, on the loop of the test's proxies."""

    def __init__(self, proxies, url, way_out=None, **options):
        self.warnings, self.attempts, self._proxies = [], Attempts(), proxies
        remote = Remote.at(url, **options)
        self.delivery = delivery.Delivery(remote, self.attempts, Upstream(way_out or {}), self.warnings.append)
        self.server = proxies.run(asyncio.start_server(self.delivery.serve, "127.0.0.1"))
        self.address = self.server.sockets[0].getsockname()

    def client(self, **options):
        return httpx.Client(proxy=f"http://127.0.0.1:{self.address[1]}", timeout=20, **options)

    def get(self, url, **options):
        with self.client(**options) as client:
            return client.get(url)

    def turn(self, destination):
        """The status line that a request gets on a connection that the library has turned."""
        with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as c:
            request = f"GET /turned HTTP/1.1\r\nhost: {destination.host}\r\nconnection: close\r\n\r\n".encode()
            c.settimeout(20)
            work = self.delivery.deliver(listener.accept()[0], request, destination)
            thread = threading.Thread(target=self._proxies.run, args=[work])
            thread.start()
            with c.makefile("rb") as answer:
                line = answer.read().partition(b"\r\n")[0]
        thread.join()
        return line


@pytest.fixture
def attach(proxies):
    made = []

    async def close():
        for one in made:
            one.server.close()
        await asyncio.sleep(0.05)

    yield lambda *arguments, **options: made.append(Attached(proxies, *arguments, **options)) or made[-1]
    proxies.run(close())


def _urls(proxy):
    return [call.request.url for call in proxy.cassette.calls]


def test_one_client_s_plain_requests_each_reach_their_own_host(attach, proxies, services, trust):
    other = Services(trust)
    urls = [f"http://127.0.0.1:{one.port}/a?b=c" for one in (services, other, services)]
    with proxies.recording() as proxy, attach(proxy.url).client() as client:
        bodies = [client.post(url, content=iter([b"x" * 100_000, b"y"])).json()["body"] for url in urls]
    other.stop()
    assert bodies == ["x" * 100_000 + "y"] * 3
    assert (_urls(proxy), len(services.seen), len(other.seen)) == (urls, 2, 1)


def test_recording_resumes_when_the_proxy_is_back(attach, proxies, services):
    with proxies.recording() as first:
        recorder, (port,) = first.addon, free_ports(1)
        attached = attach(f"127.0.0.1:{port}")
        assert attached.get(f"http://localhost:{services.port}/down").status_code == 200
        with proxies.serving(recorder, port):
            assert attached.get(f"http://localhost:{services.port}/up").status_code == 200
    assert _urls(first) == [f"http://localhost:{services.port}/up"]
    assert ["unrecorded" in attached.warnings[0], "is back" in attached.warnings[1]] == [True, True]


def test_a_wrong_token_costs_the_recording_and_is_neither_shown_nor_sent_on(attach, proxies, services):
    with proxies.recording() as first, proxies.serving(first.addon, token="right") as guarded:
        attached = attach(guarded.url.replace("//", "//-:mistaken@"))
        assert attached.get(f"http://localhost:{services.port}/").status_code == 200
    (warning,) = attached.warnings
    assert "another token" in warning
    assert "mistaken" not in warning
    assert "proxy-authorization" not in services.seen[0].headers


def test_only_one_call_waits_for_a_proxy_that_hangs(attach, services, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE", 0.1)
    monkeypatch.setattr(delivery, "REST", 600)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        attached = attach(f"127.0.0.1:{hung.getsockname()[1]}")
        assert [attached.get(f"http://localhost:{services.port}/").status_code for _ in range(3)] == [200] * 3
        hung.setblocking(False)
        hung.accept()[0].close()
        with pytest.raises(BlockingIOError):
            hung.accept()


def test_round_the_proxy_a_call_takes_the_way_out_that_the_agent_had(attach, services, trust):
    attached = attach(f"127.0.0.1:{free_ports(1)[0]}", services.environment)
    trusting = ssl.create_default_context(cafile=trust.file)
    assert attached.get("https://tool.test/a", verify=trusting).json()["path"] == "/a"
    assert services.tunnels == [("tool.test:443", None)]


def test_with_proxy_only_a_proxy_that_is_down_lets_nothing_go_live(attach, services):
    attached = attach(f"127.0.0.1:{free_ports(1)[0]}", is_only_way=True)
    assert attached.get(f"http://localhost:{services.port}/").status_code == 502
    assert services.connections == 0


def test_loopback_can_stay_here_while_other_calls_are_recorded(attach, proxies, services):
    with proxies.recording() as proxy:
        attached = attach(proxy.url, takes_loopback=False)
        with attached.client() as client:
            for url in ("http://tool.test/1", f"http://localhost:{services.port}/2", "http://tool.test/3"):
                assert client.get(url).status_code == 200
        assert attached.turn(Destination("localhost", services.port, "127.0.0.1", False)) == b"HTTP/1.1 200 OK"
    assert _urls(proxy) == ["http://tool.test/1", "http://tool.test/3"]


def test_the_agent_s_own_server_and_an_address_that_its_name_does_not_lead_to_are_left_alone(attach, proxies, services):
    with proxies.recording() as proxy:
        attached = attach(proxy.url)
        assert attached.turn(Destination("localhost", services.port, "127.0.0.1", False)) == b"HTTP/1.1 200 OK"
        assert attached.turn(Destination("127.0.0.9", services.port, "127.0.0.1", False)) == b"HTTP/1.1 200 OK"
        attached.attempts.listens(services.port)
        assert attached.get(f"http://localhost:{services.port}/own").status_code == 200
    assert _urls(proxy) == [f"http://localhost:{services.port}/turned"]
    assert attached.warnings == [
        f"calls to 127.0.0.9:{services.port} are not recorded: that name does not lead to 127.0.0.1"
    ]


@pytest.mark.parametrize("head", [b"\r\n", b"GET / HTTP/1.1\r\n", b"SSH-2.0\r\n"])
def test_what_is_no_proxy_request_gets_a_400(attach, head):
    with socket.create_connection(attach(f"127.0.0.1:{free_ports(1)[0]}").address, 20) as client:
        client.sendall(head + b"\r\n")
        assert client.recv(12) == b"HTTP/1.1 400"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.2", "::1", "app.localhost", "169.254.7.7", "fe80::7"])
def test_an_address_that_means_this_machine_is_not_for_a_proxy_on_another(host):
    assert not Remote.at("proxy.test:8080").takes(host)
    assert Remote.at("proxy.test:8080").takes("tool.test")
    assert Remote.at("localhost:8080").takes(host)
    assert Remote.at("proxy.test:8080", is_only_way=True).takes(host)


def _basic(login):
    return login and f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.mark.parametrize(
    ("given", "clients_own", "sent"),
    [("", "", ""), (":t@", "", "-:t"), ("run@", "", "run:"), ("run:t@", "mine:x", "mine:t"), ("", "mine:t", "mine:t")],
)
def test_a_client_may_name_its_own_run(given, clients_own, sent):
    remote = Remote.at(f" http://{given}[::1]:8080/\n")
    assert (remote.address, remote.authorization(_basic(clients_own))) == (Address("::1", 8080), _basic(sent))


@pytest.mark.parametrize("url", ["", "https://-:secret@p.test", "http://-:secret/x@p.test", "p.test:99999", "http://["])
def test_a_bad_proxy_url_is_refused_without_showing_its_token(url):
    with pytest.raises(SamerunError, match="write --proxy as") as refused:
        Remote.at(url)
    assert "secret" not in str(refused.value)
