"""General HTTP clients, which are told of the proxy by the environment alone."""

import asyncio
import gzip
import shutil
import subprocess
import urllib.request

import httpx
import pytest
import requests

from tests.clients.http2 import Http2Service

PAGE = "blåbær ".encode() * 20_000


def with_httpx(url, body, **options):
    with httpx.Client(**options) as client:
        return client.post(url, content=body).raise_for_status().content


def with_httpx_over_http2(url, body):
    return with_httpx(url, body, http2=True)


def with_requests(url, body):
    answer = requests.post(url, body, timeout=10)
    answer.raise_for_status()
    return answer.content


def with_urllib(url, body):
    with urllib.request.build_opener().open(url, body, timeout=10) as answer:
        return answer.read()


def with_curl(url, body):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    command = ["curl", "--silent", "--show-error", "--fail", "--compressed", "--data-binary", "@-", url]
    return subprocess.run(command, input=body, capture_output=True, check=True).stdout


ERRORS = {
    with_httpx: httpx.HTTPStatusError,
    with_httpx_over_http2: httpx.HTTPStatusError,
    with_requests: requests.HTTPError,
    with_urllib: urllib.error.HTTPError,
    with_curl: subprocess.CalledProcessError,
}


def page(handler):
    if "gzip" in handler.headers.get("accept-encoding", ""):
        handler.reply(gzip.compress(PAGE), headers=[("content-encoding", "gzip")])
    else:
        handler.reply(PAGE)


@pytest.mark.parametrize("client", ERRORS)
def test_https_plain_http_and_localhost_replay_and_a_change_diverges(services, replayed, diverged, client):
    services.routes |= {"/page": page, "/mirror": lambda handler: handler.reply(handler.body)}
    upload = bytes(range(256)) * 5000
    calls = [
        ("https://tool.test/page", b'{"page": 2}'),
        ("https://tool.test/mirror", upload),
        ("http://tool.test/mirror", b"plain"),
        (f"http://localhost:{services.port}/mirror", b"local"),
    ]
    assert replayed(lambda: [client(*call) for call in calls]) == [PAGE, upload, b"plain", b"local"]
    divergence, _ = diverged(lambda: client("https://tool.test/page", b'{"page": 3}'), ERRORS[client])
    assert divergence.summary == "$.page was 2, is now 3"


@pytest.mark.parametrize("client", [with_httpx, with_requests, with_urllib])
def test_an_exception_that_shows_only_the_reason_phrase_names_the_step(replayed, diverged, client):
    replayed(lambda: client("https://tool.test/", b"a"))
    assert "Replay diverged at step 1" in str(diverged(lambda: client("https://tool.test/", b"b"), ERRORS[client])[1])


def test_an_upload_replays_with_a_new_boundary(replayed, services):
    services.routes["/upload"] = lambda handler: handler.reply(b"stored")
    files = {"scan": ("scan.png", bytes(range(256)))}
    assert replayed(lambda: requests.post("https://tool.test/upload", files=files, timeout=10).text) == "stored"


@pytest.fixture
def http2_service(trust):
    service = Http2Service(trust)
    yield service
    service.stop()


@pytest.mark.parametrize("versions", [("HTTP/2", "HTTP/1.1"), ("HTTP/1.1", "HTTP/2"), ("HTTP/2", "HTTP/2")])
def test_a_run_replays_over_either_version_of_http(http2_service, replayed, versions):
    versions = iter(versions)

    def agent():
        version = next(versions)
        with httpx.Client(http2=version == "HTTP/2", base_url=http2_service.url) as client:
            answers = [
                client.post("/", content=PAGE),
                client.post("/", content=iter([b"no ", b"length"])),
                client.get("/"),
                client.head("/"),
                client.post("/trailers", content=b"last"),
            ]
        for answer in answers:
            assert answer.http_version == version
            assert not ("content-length" in answer.headers and "transfer-encoding" in answer.headers)
        return [(answer.content, answer.headers.get_list("set-cookie") != []) for answer in answers]

    assert replayed(agent, http2_service.stop) == [(body, True) for body in (PAGE, b"no length", b"", b"", b"last")]


@pytest.mark.parametrize("http2", [True, False])
def test_another_host_header_diverges_over_either_version(http2_service, proxies, http2):
    with proxies.recording() as proxy:
        proxy.client(http2=True).get(http2_service.url, headers={"host": "one.test"})
    for host, status in (("one.test", 200), ("other.test", 599)):
        with proxies.replaying() as proxy:
            assert proxy.client(http2=http2).get(http2_service.url, headers={"host": host}).status_code == status


@pytest.mark.parametrize("http2", [True, False])
def test_a_stream_that_an_http2_service_resets_fails_over_either_version(http2_service, replayed, http2):
    versions = iter([True, http2])

    def agent():
        with pytest.raises(httpx.RemoteProtocolError):
            with_httpx(f"{http2_service.url}/reset", b"half", http2=next(versions))

    replayed(agent, http2_service.stop)


def test_a_service_that_retires_a_connection_fails_only_the_calls_that_it_turns_away(http2_service, replayed):
    def agent():
        with httpx.Client(http2=True, base_url=http2_service.url, timeout=10) as client:
            heard = [client.post(path, content=b"answered").text for path in ("/retire", "/")]
            with pytest.raises(httpx.RemoteProtocolError):
                client.post("/retire-first")
            return heard

    assert replayed(agent, http2_service.stop) == ["answered", "answered"]
    assert http2_service.services.connections == 2


def test_many_streams_on_one_http2_connection_get_their_own_answers(http2_service, replayed):
    bodies = [b"call %d" % number for number in range(12)]

    async def agent():
        async with httpx.AsyncClient(http2=True) as client:
            answers = await asyncio.gather(*[client.post(http2_service.url, content=body) for body in bodies])
        return [answer.content for answer in answers]

    assert replayed(lambda: asyncio.run(agent()), http2_service.stop) == bodies


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_replays_under_the_command(by_command):
    output, miss = by_command(["curl", "--silent", "https://tool.test/ocr", "--data", "page=2"], "page=3", "$.page")
    assert output == '{"path": "/ocr", "body": "page=2"}'
    assert "replay_divergence" in miss.stdout
