"""A listening service counts no connection, whatever happens in a strict replay."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from samerun_addons import mitmdump
from samerun_addons.exchange import Watcher
from samerun_addons.replaying.replayer import Replay
from samerun_cassettes import limits
from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.matching.order import Order
from tests.harness.calls import run
from tests.harness.commands import free_ports, until


@pytest.fixture
def url(services):
    yield f"https://127.0.0.1:{services.port}"
    assert services.connections == 0


@pytest.mark.parametrize(
    ("recorded", "asked", "kind"),
    [(["/a"], ["/b"], "changed"), (["/a"], ["/a", "/a"], "extra"), ([], ["/a"], "unknown-host")],
)
@pytest.mark.parametrize("scheme", ["http:", "https:"])
def test_a_miss_is_a_599_that_every_later_request_repeats(proxies, url, recorded, asked, kind, scheme):
    url = url.replace("https:", scheme)
    with proxies.replaying(run(*[url + path for path in recorded], "https://other.test/")) as proxy:
        *_, miss, later = [
            proxy.client().get(target) for target in [*(url + path for path in asked), "https://other.test/"]
        ]
    step, body = len(asked), miss.json()
    assert (miss.status_code, miss.reason_phrase) == (599, f"Replay diverged at step {step}")
    assert (miss.headers["x-should-retry"], body["divergence"]["kind"], later.json()) == ("false", kind, body)
    assert body["error"]["type"] == "replay_divergence"
    assert body["message"] == body["error"]["message"] == proxy.divergence.message


@pytest.mark.parametrize("place", [(Replay, "open"), (Matcher, "ask"), (Order, "due"), (Matcher, "answer")])
def test_an_exception_in_the_addon_is_a_599_that_quotes_no_traffic(proxies, url, monkeypatch, place):
    def broken(*arguments):
        raise KeyError("private words")

    monkeypatch.setattr(*place, broken)
    with proxies.serving(Replay(run(url), Config())) as proxy:
        answers = [proxy.client().get(url), proxy.client().get(url)]
    assert [answer.status_code for answer in answers] == [599, 599]
    assert "KeyError" in answers[0].text
    assert "private words" not in answers[0].text
    assert isinstance(proxy.addon.failure, KeyError)


def test_the_engine_refuses_to_connect_even_if_a_replay_asks_it_to(proxies, url, monkeypatch):
    monkeypatch.setattr(Replay, "open", lambda self, exchange: exchange.forward())
    with proxies.serving(Replay(run(url), Config())) as proxy, pytest.raises(httpx.TransportError):
        proxy.client().get(url)


def test_an_exception_in_the_engine_closes_the_connection(proxies, url, monkeypatch):
    monkeypatch.setattr("samerun_addons.engine.http.caller_of", None)
    with proxies.serving(Replay(run(url), Config())) as proxy, pytest.raises(httpx.RemoteProtocolError):
        proxy.client().get(url.replace("https", "http"))
    assert isinstance(proxy.addon.failure, TypeError)


def test_a_request_past_the_body_limit_is_refused(proxies, url, monkeypatch):
    monkeypatch.setattr(limits, "BODY", 1000)
    with proxies.serving(Replay(run(url), Config())) as proxy:
        assert "past the limit" in proxy.client().post(url, content=b"x" * 2000).json()["message"]


@pytest.mark.parametrize(
    "sent",
    [
        b"CONNECT %s HTTP/1.1\r\n\r\n\x00\x01 not HTTP at all",
        b"CONNECT %s HTTP/1.1\r\n\r\nSSH-2.0-x\r\n\r\n",
        b"CONNECT %s HTTP/1.1\r\n\r\nCONNECT a.test:1 HTTP/1.1\r\n\r\n",
        b"CONNECT %s\r\n\r\n",
        b"CONNECT %s HTTP/1.1\r\nx: " + b"y" * 65600,
        b"POST http://%s/ HTTP/1.1\r\ncontent-length: 1\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
        b"POST http://%s/ HTTP/1.1\r\ncontent-length: x\r\n\r\n",
        b"GET ftp://%s/ HTTP/1.1\r\n\r\n",
    ],
    ids=range(8),
)
def test_what_is_not_http_is_refused_and_is_no_fault(proxies, url, sent):
    with proxies.replaying(run()) as proxy, socket.create_connection(("127.0.0.1", proxy.port), 20) as connection:
        connection.sendall(sent % url.removeprefix("https://").encode())
        assert b"HTTP/1.1 4" in connection.makefile("rb").read()


def test_only_a_miss_on_a_live_host_is_forwarded(proxies, services):
    cassette = run("https://model.test/old", "https://tool.test/a", "https://tool.test/b")
    with proxies.replaying(cassette, live=["model.*"]) as proxy:
        client = proxy.client()
        assert client.post("https://model.test/new", content=b"hi").json() == {"path": "/new", "body": "hi"}
        assert [client.get(f"https://tool.test/{path}").status_code for path in "bac"] == [200, 200, 599]
    assert [seen.host for seen in services.seen] == ["model.test"]


def test_a_call_out_of_order_on_a_live_host_goes_live(proxies, services):
    with proxies.replaying(
        run("https://model.test/a", "https://model.test/b"), live=["model.test"], grace=0.1
    ) as proxy:
        assert proxy.client().get("https://model.test/b").json()["path"] == "/b"
    assert (proxy.divergence, proxy.addon.live_calls) == (None, 1)


def test_a_watcher_that_fails_does_not_fail_a_recorded_request(proxies, monkeypatch):
    monkeypatch.setattr(
        "samerun_addons.recording.tee.RawTee.response_data", Watcher.left
    )  # the wrong number of arguments
    with proxies.recording() as proxy:
        assert proxy.client().get("https://tool.test/a").json()["path"] == "/a"
    assert "TypeError" in proxy.losses[0]


def test_both_addons_work_in_a_stock_mitmdump(services, tmp_path):
    url, cassette = f"https://127.0.0.1:{services.port}", tmp_path / "run.cassette"

    def through_mitmdump(mode, *paths):
        (port,) = free_ports(1)
        settings = [
            f"confdir={tmp_path}",
            f"samerun_{mode}={cassette}",
            f"ssl_verify_upstream_trusted_ca={services.trust.file}",
        ]
        command = [
            Path(sys.executable).with_name("mitmdump"),
            "-s",
            mitmdump.__file__,
            "--listen-host=127.0.0.1",
            f"-p{port}",
        ]
        with subprocess.Popen(
            [*command, *(f"--set={setting}" for setting in settings)], stdout=subprocess.DEVNULL
        ) as process:
            try:
                curl = ["curl", "-s", "-x", f"127.0.0.1:{port}", "--cacert", tmp_path / "mitmproxy-ca-cert.pem"]
                until(lambda: subprocess.run([*curl, f"http://127.0.0.1:{port}/"], capture_output=True).returncode == 0)
                return subprocess.run([*curl, *(url + path for path in paths)], capture_output=True, text=True).stdout
            finally:
                process.terminate()

    live = through_mitmdump("record", "/a")
    connections = services.connections
    replayed = through_mitmdump("replay", "/a", "/b")
    assert ('"/a"' in live, files.read(cassette, None).complete) == (True, True)
    assert replayed.startswith(live)
    assert "Replay diverged at step 2" in replayed
    assert services.connections == connections
