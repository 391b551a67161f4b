"""Each way in which an MCP client's races can fall, forced with a plain HTTP client."""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed

import httpx
import pytest

from samerun_cassettes.model import Call, Piece, Response
from tests.harness.calls import call, request, run

URL = "http://mcp.test/mcp"
STREAM = (("content-type", "text/event-stream"),)
LISTENING = {"accept": "text/event-stream", "mcp-session-id": "a"}


def rpc(method):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method})


def test_a_stream_that_the_recorded_client_never_got_to_open_is_declined(proxies):
    with proxies.replaying(run(call(request(URL, rpc("ping"))))) as replay:
        assert replay.client().get(URL, headers=LISTENING).status_code == 405
        assert replay.client().post(URL, content=rpc("ping")).text == "ok"
    assert replay.divergence is None


@pytest.mark.parametrize(("url", "more"), [("http://other.test/mcp", {}), (URL, {"last-event-id": "7"})])
def test_listening_to_another_host_or_resuming_a_stream_diverges(proxies, url, more):
    with proxies.replaying(run(call(request(URL, rpc("ping"))))) as replay:
        assert replay.client().get(url, headers=LISTENING | more).status_code == 599


def test_a_silent_stream_that_ended_with_its_session_stays_open(proxies):
    listened = call(request(URL, accept="text/event-stream", mcp_session_id="a"), b"", headers=STREAM)
    with (
        proxies.replaying(run(listened)) as replay,
        replay.client(timeout=httpx.Timeout(10, read=0.5)).stream("GET", URL, headers=LISTENING) as answer,
        pytest.raises(httpx.ReadTimeout),
    ):
        answer.read()


def test_one_question_in_two_sessions_gets_each_sessions_answer(proxies):
    calls = [call(request(URL, rpc("whoami"), mcp_session_id=name), name, at=0, took=1) for name in "ab"]
    with proxies.replaying(run(*calls), rules={"hosts": {"mcp.test": {"order": "any"}}}) as replay:
        heard = [replay.client().post(URL, content=rpc("whoami"), headers={"mcp-session-id": n}).text for n in "ba"]
    assert heard == ["b", "a"]


def test_answers_keep_their_order_when_the_client_hung_up_on_each_at_its_last_event(proxies):
    def abandoned(name, at):
        answer = Response(200, STREAM, b"data: 1\n\ndata: 2\n\n", pieces=(Piece(0.1, 9), Piece(at, 9)))
        return Call(request(URL, rpc(name)), answer, "open", at=0, took=at + 0.001)

    def ask(client, name):
        with client.stream("POST", URL, content=rpc(name)) as answer:
            return next(name for line in answer.iter_lines() if line == "data: 2")

    with proxies.replaying(run(abandoned("slow", 3), abandoned("quick", 2))) as replay, ThreadPoolExecutor() as pool:
        client = replay.client()
        asked = [pool.submit(ask, client, name) for name in ("slow", "quick")]
        assert [one.result() for one in as_completed(asked)] == ["quick", "slow"]
    assert replay.divergence is None
