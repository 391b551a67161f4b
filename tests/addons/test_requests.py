"""Requests that are valid, and unusual on the wire."""

import socket
import time

import httpx
import pytest

from samerun_addons.recording.recorder import Recorder
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes import config, limits
from samerun_cassettes.config import Config
from samerun_cassettes.recording import Recording, new_run
from tests.harness.calls import run

GET = b"GET http://tool.test/ HTTP/1.1\r\nhost: tool.test\r\n\r\n"


def half_closing(proxy, data):
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=20) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


@pytest.mark.parametrize("data", [GET, GET * 2, GET.replace(b"1.1", b"1.0")], ids=["one", "pipelined", "1.0"])
def test_a_client_that_half_closes_gets_its_answers(proxies, services, data):
    services.routes["/"] = lambda handler: (time.sleep(0.05), handler.reply(b"ok"))
    answer = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
    assert proxies.both(lambda proxy: half_closing(proxy, data), pace=True) == answer * data.count(b"GET")


def test_a_client_that_closes_as_soon_has_left(proxies, services):
    services.routes["/"] = lambda handler: (time.sleep(0.2), handler.reply(b"ok"))
    with proxies.recording() as proxy:
        with socket.create_connection(("127.0.0.1", proxy.port)) as client:
            client.sendall(GET)
        time.sleep(0.3)
    assert [(call.end, call.response) for call in proxy.cassette.calls] == [("open", None)]


def test_a_chunked_request_is_answered_and_its_trailers_reach_the_service(proxies):
    body = b"2\r\nhi\r\n0\r\nX-Sum: 1\r\n\r\n"
    with socket.create_server(("127.0.0.1", 0)) as service:
        service.settimeout(20)
        head = b"PUT http://127.0.0.1:%d/ HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n" % service.getsockname()[1]
        with proxies.recording() as proxy, socket.create_connection(("127.0.0.1", proxy.port), timeout=20) as client:
            client.sendall(head + body)
            with service.accept()[0] as accepted, accepted.makefile("rb") as lines:
                accepted.settimeout(20)
                assert b"".join(lines.readline() for _ in range(8)).endswith(b"\r\n\r\n" + body)
                accepted.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                assert client.recv(99).startswith(b"HTTP/1.1 204")
    with proxies.replaying() as proxy:
        assert half_closing(proxy, head + body).startswith(b"HTTP/1.1 204")


def test_recording_and_replay_have_one_limit_on_a_request(proxies, services, monkeypatch):
    monkeypatch.setattr(limits, "BODY", 100_000)
    services.routes["/"] = lambda handler: handler.reply(b"ok")
    assert proxies.both(lambda proxy: proxy.client().put("https://tool.test/", content=b"x" * 100_000).text) == "ok"
    proxies.path.unlink()
    with proxies.recording() as proxy:
        assert proxy.client().put("https://tool.test/", content=b"x" * 100_001).text == "ok"
        proxy.client().get("https://tool.test/")
    assert not proxy.cassette.complete
    assert "past the limit" in proxy.losses[0]


@pytest.mark.parametrize("url", ["https://letters.test./", "http://LETTERS.test.:80/", "http://straße.test/"])
def test_a_host_that_is_not_to_be_stored_is_not_stored_in_another_spelling(proxies, url):
    settings = config.parse({"hosts": {"letters.test": {"tier": "none"}, "straße.test": {"tier": "none"}}})
    recording = Recording(proxies.path, new_run({}), settings)
    with proxies.serving(Recorder(recording, settings)) as proxy:
        assert proxy.client().get(url).is_success
    assert recording.forbidden_by in ("letters.test", "xn--strae-oqa.test")
    assert not list(proxies.path.parent.glob("run.cassette*"))


@pytest.mark.parametrize("how", ["http", "https", "half-close"])
def test_a_client_that_gave_up_while_the_proxy_loaded_is_reported(proxies, how):
    listener, gave_up = socket.create_server(("127.0.0.1", 0)), []
    with socket.socket() as patient:
        if how == "half-close":
            patient.connect(listener.getsockname())
            patient.sendall(GET)
            patient.shutdown(socket.SHUT_WR)
        else:
            with pytest.raises(httpx.TimeoutException):
                proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
                httpx.get(f"{how}://tool.test/", proxy=proxy, timeout=0.05, verify=False)
        replay = Replay(run("http://tool.test/"), Config())
        listening = proxies.run(proxies._engine.listen(listener, replay, on_gave_up=lambda: gave_up.append(True)))
        proxies.run(listening.close(linger=5))
    assert bool(gave_up) == (how != "half-close")
