"""Calls that overlap, through real sockets. benchmarks/repeatability.py runs the long version."""

import asyncio
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from samerun_addons.recording import spacing
from samerun_cassettes.matching.order import GAP
from tests.harness.calls import call, run


def test_fifty_threads_are_each_recorded_once_and_get_their_own_answers_in_any_order(proxies):
    arrivals = random.Random(2)

    def agent(proxy):
        client, numbers = proxy.client(), arrivals.sample(range(50), 50)
        with ThreadPoolExecutor(50) as pool:
            answers = pool.map(lambda n: client.post("http://tool.test/", content=str(n)).json()["body"], numbers)
            return dict(zip(numbers, answers, strict=True))

    assert proxies.both(agent) == {n: str(n) for n in range(50)}


def test_a_prompt_built_in_the_order_of_completion_replays(proxies, services):
    delays, all_asked = random.Random(1).sample(range(12), 12), threading.Barrier(12)

    def after_its_delay(handler):
        all_asked.wait(30)
        time.sleep(delays[int(handler.body)] * 0.1)
        handler.reply(handler.body)

    async def agent(proxy):
        async with httpx.AsyncClient(proxy=proxy.url, verify=proxy.context, timeout=30) as client:
            asked = [client.post("http://tool.test/", content=str(n)) for n in range(12)]
            results = [int((await done).text) for done in asyncio.as_completed(asked)]
            return results, (await client.post("https://model.test/ask", json=results)).status_code

    services.routes["/"] = after_its_delay
    results, status = proxies.both(lambda proxy: asyncio.run(agent(proxy)))
    assert (results != sorted(results), status) == (True, 200)


def test_answers_that_ended_together_are_replayed_in_the_order_of_the_prompt_that_quotes_them(proxies):
    tools = [call(f"http://tool.test/{n}", f"result-{n}", at=0, took=0.3 + n / 1000) for n in range(4)]
    prompt = call("http://model.test/ask?results=result-2,result-0,result-3,result-1", at=1)

    async def agent(proxy):
        async with httpx.AsyncClient(proxy=proxy.url, verify=proxy.context, timeout=30) as client:
            asked = [client.get(one.request.url) for one in tools]
            results = [(await done).text for done in asyncio.as_completed(asked)]
            return (await client.get(f"http://model.test/ask?results={','.join(results)}")).status_code

    with proxies.replaying(run(*tools, prompt)) as proxy:
        assert asyncio.run(agent(proxy)) == 200


def test_two_sequential_calls_to_one_host_cannot_be_swapped(proxies):
    with proxies.replaying(run("https://tool.test/a", "https://tool.test/b"), grace=0.1) as proxy:
        answers = [proxy.client().get(f"https://tool.test/{path}") for path in "ba"]
    assert [answer.status_code for answer in answers] == [599, 599]
    found = proxy.divergence
    assert (found.kind, found.step, found.url, proxy.addon.matcher.played) == (
        "out-of-order",
        1,
        "https://tool.test/b",
        set(),
    )


def test_a_request_that_comes_early_waits_for_the_one_before_it(proxies):
    with proxies.replaying(run(call("https://tool.test/a", "A"), call("https://tool.test/b", "B")), grace=30) as proxy:
        with ThreadPoolExecutor() as pool:
            early = pool.submit(proxy.client().get, "https://tool.test/b")
            time.sleep(0.2)
            assert not early.done()
            assert proxy.client().get("https://tool.test/a").text == "A"
        assert early.result().text == "B"
    assert proxy.divergence is None


def test_a_client_that_retries_an_early_request_is_still_told_of_the_order(proxies):
    with proxies.replaying(run("http://tool.test/a", "http://tool.test/b"), grace=30) as proxy:
        with pytest.raises(httpx.ReadTimeout):
            proxy.client(timeout=0.3).get("http://tool.test/b")
        assert proxy.client().get("http://tool.test/b").json()["divergence"]["kind"] == "out-of-order"


def test_order_any_lets_a_host_be_called_in_any_order(proxies):
    rules = {"hosts": {"tool.test": {"order": "any"}}}
    with proxies.replaying(run(call("https://tool.test/a", "A"), call("https://tool.test/b", "B")), rules) as proxy:
        assert [proxy.client().get(f"https://tool.test/{path}").text for path in "ba"] == ["B", "A"]


def test_a_new_order_across_hosts_matches_and_is_noted(proxies):
    with proxies.replaying(run("https://a.test/", "https://b.test/"), grace=0.1) as proxy:
        assert [proxy.client().get(f"https://{host}.test/").status_code for host in "ba"] == [200, 200]
    assert (proxy.divergence, proxy.addon.order.late) == (None, [1])


@pytest.mark.parametrize("answer", [b"", b"body", "chunked"])
def test_answers_that_end_together_are_recorded_a_gap_apart(proxies, services, answer, monkeypatch):
    monkeypatch.setattr(spacing, "LONGEST_WAIT", 20)  # which a busy machine would pass; test_spacing.py has that bound
    together = threading.Barrier(5)

    def at_once(handler):
        together.wait(20)
        return (handler.start(), handler.piece(b"x"), handler.end()) if answer == "chunked" else handler.reply(answer)

    services.routes["/"] = at_once
    with proxies.recording() as proxy, ThreadPoolExecutor(5) as pool:
        assert all(done.is_success for done in pool.map(proxy.client().get, ["http://tool.test/"] * 5))
    ends = sorted(one.at + one.took for one in proxy.cassette.calls)
    assert min(later - earlier for earlier, later in itertools.pairwise(ends)) > GAP / 4


def test_an_http2_client_keeps_its_connections_to_an_http1_service(proxies, services):
    ports, all_are_open = set(), threading.Barrier(3, timeout=20)

    def echo(handler):
        ports.add(handler.client_address[1])
        all_are_open.wait()
        handler.reply(handler.path.encode())

    async def three_rounds_of_three(proxy):
        async with proxy.client(httpx.AsyncClient, http2=True) as client:
            await client.get("https://tool.test/first")  # so that the others share its connection
            for turn in range(3):
                paths = [f"/call?{turn}{number}" for number in range(3)]
                answers = await asyncio.gather(*[client.post(f"https://tool.test{path}", json=1) for path in paths])
                assert [(one.http_version, one.text) for one in answers] == [("HTTP/2", path) for path in paths]

    services.routes["/call"] = echo
    with proxies.recording() as proxy:
        asyncio.run(three_rounds_of_three(proxy))
    assert len(ports) == 3
