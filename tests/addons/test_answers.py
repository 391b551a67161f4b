"""What the agent receives."""

import gzip
import http.client
import socket
import ssl

import httpx
import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from tests.harness.calls import call, request, run

TEXT = "Schadenfläche 2050 cm². ".encode() * 50
EVERY_BYTE = bytes(range(256))


@pytest.mark.parametrize(
    "url", ["https://tool.test", "http://tool.test", "https://localhost:{}", "http://127.0.0.1:{}"]
)
def test_a_run_replays_without_a_connection_to_the_service(proxies, services, url):
    url = url.format(services.port)
    with proxies.recording() as proxy:
        live = proxy.client().post(f"{url}/a?b=c", content=EVERY_BYTE)
    connections = services.connections
    with proxies.replaying() as proxy:
        replayed = proxy.client().post(f"{url}/a?b=c", content=EVERY_BYTE)
    assert live.json() == {"path": "/a?b=c", "body": EVERY_BYTE.decode("latin-1")}
    assert (replayed.content, replayed.headers.raw) == (live.content, live.headers.raw)
    assert (services.connections, proxy.divergence) == (connections, None)


def test_a_body_that_does_not_decode_keeps_its_bytes_and_its_label(proxies, services):
    services.routes["/"] = lambda handler: handler.reply(EVERY_BYTE, headers=[("content-encoding", "gzip")])

    def agent(proxy):
        with proxy.client().stream("GET", "https://tool.test/") as answer:
            return answer.headers["content-encoding"], b"".join(answer.iter_raw())

    assert proxies.both(agent) == ("gzip", EVERY_BYTE)


@pytest.mark.parametrize("http2", [False, True])
def test_answers_with_no_body_leave_the_connection_intact(proxies, services, http2):
    services.routes |= {
        "/204": lambda handler: handler.reply(status=204),
        "/304": lambda handler: handler.reply(status=304, headers=[("content-length", "9")]),
        "/gzip": lambda handler: handler.reply(headers=[("content-encoding", "gzip")]),
        "/chunked": lambda handler: (handler.start(), handler.end()),
        "/text": lambda handler: handler.reply(TEXT),
    }
    paths = ["/204", "/gzip", "/chunked", *["/304"] * (not http2)]

    def agent(proxy):
        client = proxy.client(http2=http2)
        answers = [client.get(f"https://tool.test{path}").content for path in paths]
        head = client.head("https://tool.test/text")
        return answers, head.headers["content-length"], client.get("https://tool.test/text").content

    assert proxies.both(agent) == ([b""] * len(paths), str(len(TEXT)), TEXT)


def test_repeated_headers_keep_their_order_and_cookies_their_names(proxies, services):
    headers = [("Set-Cookie", "b=1; Path=/"), ("X-A", "2"), ("Set-Cookie", "a=2"), ("X-A", "1"), ("Set-Cookie", "c=")]
    services.routes["/"] = lambda handler: handler.reply(b"ok", headers=headers)
    with proxies.recording() as proxy:
        assert proxy.client().get("https://tool.test/").cookies["b"] == "1"
    with proxies.replaying() as proxy:
        answer = proxy.client().get("https://tool.test/")
    assert answer.headers.get_list("set-cookie") == ["b=samerun-redacted; Path=/", "a=samerun-redacted", "c="]
    assert answer.headers.get_list("x-a") == ["2", "1"]


@pytest.mark.parametrize("name", ["run.cassette", "run.yaml"])
@pytest.mark.parametrize("body", [b'{"b": 1.50,  "a": "\\u00e9"}', EVERY_BYTE, b"a\r\nb \n\n", b'{"n":1e22,"no":"no"}'])
def test_an_answer_keeps_its_exact_bytes_in_both_formats(proxies, tmp_path, name, body):
    files.write(tmp_path / name, run(call(answer=body, headers=[("content-type", "application/json")])), Config())
    with proxies.replaying(files.read(tmp_path / name, Config())) as proxy:
        assert proxy.client().get("https://tool.test/").content == body


@pytest.mark.parametrize(("recorded", "replayed"), [(True, False), (False, True)])
def test_the_http_version_may_change_between_recording_and_replay(proxies, services, recorded, replayed):
    services.routes["/"] = lambda handler: (
        handler.start(),
        handler.piece(handler.body),
        handler.piece(b"!"),
        handler.end(),
    )
    with proxies.recording() as proxy:
        proxy.client(http2=recorded).post("https://tool.test/", content=iter([b"a", b"b"]))
    with proxies.replaying() as proxy:
        answer = proxy.client(http2=replayed).post("https://tool.test/", content=b"ab")
    assert (answer.content, answer.http_version) == (b"ab!", "HTTP/2" if replayed else "HTTP/1.1")
    assert [name for name in ("content-length", "transfer-encoding") if name in answer.headers] == (
        [] if replayed else ["transfer-encoding"]
    )


def test_a_wrong_length_or_two_framings_in_a_file_are_put_right(proxies):
    headers = [("Content-Length", "999"), ("Transfer-Encoding", "chunked")]
    with proxies.replaying(run(call(headers=headers))) as proxy:
        answer = proxy.client().get("https://tool.test/")
    assert (answer.content, answer.headers.raw) == (b"ok", [(b"Content-Length", b"2")])


def test_recorded_text_cannot_add_a_header(proxies):
    with proxies.replaying(run(call(headers=[("x-a", "1\r\nx-injected: 2"), ("x b:\n", "3")]))) as proxy:
        answer = proxy.client().get("https://tool.test/")
    assert "x-injected" not in answer.headers
    assert (answer.headers["x-a"], answer.content) == ("1  x-injected: 2", b"ok")


@pytest.mark.parametrize(("pace", "expected"), [(False, "1"), (True, None)])
def test_only_a_paced_replay_lets_an_sdk_sit_out_retry_after(proxies, pace, expected):
    with proxies.replaying(run(call(status=429, headers=[("Retry-After", "20")]), call()), pace=pace) as proxy:
        client = proxy.client()
        first, second = client.get("https://tool.test/"), client.get("https://tool.test/")
    assert (first.status_code, first.headers["retry-after"], second.status_code) == (429, "20", 200)
    assert first.headers.get("retry-after-ms") == expected


def test_a_gzip_request_is_forwarded_as_sent_and_matches_with_another_timestamp(proxies, services):
    def post(proxy, body):
        return proxy.client().post("https://tool.test/", content=body, headers={"content-encoding": "gzip"})

    first = gzip.compress(b'{"client_secret": "hunter2", "a": 1}', mtime=1)
    with proxies.recording() as proxy:
        services.routes["/"] = lambda handler: handler.reply(b"ok")
        post(proxy, first)
    assert services.seen[0].body == first
    assert proxy.cassette.calls[0].request.body == b'{"client_secret": "samerun-redacted", "a": 1}'
    with proxies.replaying() as proxy:
        assert post(proxy, gzip.compress(b'{"client_secret": "other", "a": 1}', mtime=2)).content == b"ok"


def test_interim_answers_and_http1_trailers_do_not_stall_the_agent(proxies, services):
    def hinted(handler):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n")
        handler.start()
        handler.piece(b"body")
        handler.wfile.write(b"0\r\nx-sum: 1\r\n\r\n")

    services.routes["/"] = hinted
    expect = {"expect": "100-continue"}
    assert (
        proxies.both(lambda proxy: proxy.client().post("https://tool.test/", content=b"x", headers=expect).text)
        == "body"
    )


def test_an_answer_that_ends_with_its_connection_replays(proxies, services):
    def old_fashioned(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + TEXT)
        handler.close_connection = True

    services.routes["/"] = old_fashioned
    assert proxies.both(lambda proxy: proxy.client().get("http://tool.test/").content) == TEXT


def test_pipelined_requests_get_their_answers_in_turn(proxies):
    def agent(proxy):
        with socket.create_connection(("127.0.0.1", proxy.port)) as connection:
            ask = b"GET http://tool.test/%d HTTP/1.1\r\nhost: tool.test\r\n%s\r\n"
            connection.sendall(ask % (1, b"") + ask % (2, b"") + ask % (3, b"connection: close\r\n"))
            return connection.makefile("rb").read()

    answers = proxies.both(agent)
    assert answers.index(b'"/1"') < answers.index(b'"/2"') < answers.index(b'"/3"')


@pytest.mark.parametrize("host", ["192.0.2.7", "[2001:db8::7]", "a" * 60 + ".long-name.test"])
def test_a_strict_client_accepts_the_certificate_for_any_host(proxies, host):
    with proxies.replaying(run(f"https://{host}/")) as proxy:
        proxy.context.verify_flags |= ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPConnection("127.0.0.1", proxy.port)
        connection.request("CONNECT", f"{host}:443")
        tunnel = connection.sock
        assert tunnel.recv(1000).startswith(b"HTTP/1.1 200")
        with proxy.context.wrap_socket(tunnel, server_hostname=host.strip("[]")) as secure:
            secure.sendall(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n")
            assert secure.recv(1000).endswith(b"ok")


def test_skipped_traffic_is_forwarded_unrecorded_and_answered_empty(proxies, services):
    rules = {"hosts": {"*.telemetry.test": {"skip": True}}}
    with proxies.recording(rules) as proxy:
        proxy.client().post("https://a.telemetry.test/", content=b"1")
        proxy.client().get("https://tool.test/")
    assert (len(services.seen), len(proxy.cassette.calls)) == (2, 1)
    with proxies.replaying(rules=rules) as proxy:
        assert proxy.client().post("https://b.telemetry.test/", json={"n": 2}).json() == {}
        assert proxy.client().get("https://b.telemetry.test/", headers={"accept": "application/json"}).json() == {}
        proxy.client().get("https://tool.test/")
    assert (len(services.seen), proxy.divergence) == (2, None)


@pytest.mark.parametrize("fault", ["another name", "another authority"])
def test_recording_refuses_a_service_whose_certificate_is_wrong(proxies, services, tmp_path, fault):
    if fault == "another name":
        services.certificate_for = "other.test"
    else:
        services.trust = type(services.trust)(tmp_path / "stranger")
    with proxies.recording() as proxy, pytest.raises(httpx.TransportError):
        proxy.client().post("https://tool.test/", content=b"private")
    assert not services.seen
    assert "verify failed" in proxy.cassette.calls[0].error


def test_ids_that_the_agent_makes_up_come_back_in_answers_and_may_be_sent_again(proxies):
    old, new = "0f8fad5b-d9cb-469f-a165-70867728950e", "7c9e6679-7425-40de-944b-e07fc1f90ae7"
    cassette = run(
        call(request(body={"request_id": old}), {"job": old}, headers=[("location", f"/jobs/{old}")]),
        call(f"https://tool.test/jobs/{old}", f"{old} is done"),
    )
    with proxies.replaying(cassette, {"hosts": {"tool.test": {"bind": ["$.request_id"]}}}) as proxy:
        started = proxy.client().post("https://tool.test/", json={"request_id": new})
        assert (started.json(), started.headers["location"]) == ({"job": new}, f"/jobs/{new}")
        assert proxy.client().get(f"https://tool.test/jobs/{new}").text == f"{new} is done"
    assert proxy.divergence is None


def test_a_path_that_is_sent_as_it_was_typed_reaches_the_service_so(proxies, services):
    def agent(proxy):
        with socket.create_connection(("127.0.0.1", proxy.port)) as connection:
            connection.sendall("GET http://tool.test/é?q=ü HTTP/1.1\r\nconnection: close\r\n\r\n".encode())
            return connection.makefile("rb").read()[:12]

    assert proxies.both(agent) == b"HTTP/1.1 200"
    assert services.seen[0].path.encode("latin-1").decode() == "/é?q=ü"


def test_a_skipped_call_gets_its_rules_answer_and_a_process_call_may_repeat(proxies):
    rules = {"hosts": {"flags.test": {"skip": True, "answer": {"status": 201, "json": {"beta": False}}}}}
    with proxies.replaying(run(call("https://config.test/", "v1", shared="process")), rules) as proxy:
        client = proxy.client()
        flags = client.get("https://flags.test/")
        assert (flags.status_code, flags.json()) == (201, {"beta": False})
        assert [client.get("https://config.test/").text for _ in range(2)] == ["v1", "v1"]
    assert proxy.divergence is None
