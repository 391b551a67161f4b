"""What a service's kept run carries besides its own calls: its id, labels, earlier turns and shared calls."""

import itertools
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.store import sources
from tests.harness.commands import until

INGRESS = {
    "session": "$.session",
    "labels": {"order": "$.order", "tenant": "header:X-Tenant"},
    "fail_if": [{"body": "^event: error"}, {"status": 422}],
}
TOKEN = "fake-token-0123456789abcdef"


class Service:
    """A service in this process. A request names the URLs to fetch, the headers to pass on, and its answer."""

    def __init__(self, serve, services, *flags, **config):
        config = {"ingress": INGRESS, "store": {"sample": 0}} | config
        self.proxy = serve(f"--ingress=0=http://127.0.0.1:{services.port}", *flags, config=config)
        self.url = re.search(r"ingress on (\S+)", self.proxy.log())[1]
        self.together = None
        services.routes["/ask"] = self._work

    def _work(self, handler):
        job = json.loads(handler.body)
        passed = {name: handler.headers[name].encode("latin-1") for name in job.get("passes", ["baggage"])}
        if self.together:
            self.together.wait()
        for url in job.get("urls", ()):
            self.proxy.agent.post(url, headers=passed, content=job.get("sends", ""))
        if self.together:
            self.together.wait()
        handler.reply(job.get("says", "ok").encode(), job.get("status", 200))

    def ask(self, headers=None, **job):
        return self.proxy.direct.post(f"{self.url}/ask", json=job, headers=headers).headers["x-samerun-run"]

    def ask_at_once(self, jobs):
        self.together = threading.Barrier(len(jobs), timeout=30)
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(lambda job: self.ask(passes=[], **job), jobs))

    def runs(self):
        return {run.run.id: run for run in self.proxy.stop()}


@pytest.fixture
def service(serve, services):
    return lambda *flags, **config: Service(serve, services, *flags, **config)


def calls(run):
    return [f"{call.shared or call.turn} {call.request.path}" for call in run.calls]


@pytest.mark.parametrize("carrier", ["baggage", "x-samerun-run"])
def test_the_ingress_names_each_run_and_the_name_reaches_no_tool(service, services, carrier):
    desk = service("--run-by=header:x-request-id")
    given = {"baggage": "samerun-run=forged,tenant=a;p=1", "x-request-id": "../r 1,é".encode()}
    named = desk.ask(given, urls=["http://tool.test/a"], passes=[carrier], status=500)
    made_up = desk.ask({"x-request-id": "r2"}, urls=["http://tool.test/b"], passes=[carrier], status=500)
    asked, tool = services.seen[:2]
    assert (named, made_up) == ("forged", "r2") and "traceparent" not in asked.headers
    assert asked.headers["baggage"] == "samerun-run=forged,tenant=a;p=1"
    assert (tool.headers["x-samerun-run"], tool.headers["baggage"]) == (
        None,
        "tenant=a;p=1" if carrier == "baggage" else None,
    )
    odd = desk.ask({"x-request-id": given["x-request-id"]}, urls=["http://tool.test/c"], passes=[carrier], status=500)
    runs = desk.runs()
    assert [(calls(runs[name]), runs[name].outcome.inexact) for name in (named, made_up, odd)] == [
        ([f"0 /{path}"], "") for path in "abc"
    ]
    assert odd == "../r 1,é"


def test_failures_are_told_by_the_answer_and_found_by_label_and_by_text(service, services, samerun):
    desk = service()
    desk.ask({"x-tenant": "t" * 5000}, order=7, says="data: a\n\nevent: error\n")
    desk.ask(order="O-2", status=422, urls=["http://tool.test/"], sends='{"city": "Z\\u00fcrich"}')
    desk.ask(order="O-3", says="no event: error here")
    desk.ask(order="O-4", urls=["http://tool.test/broken"])
    services.routes["/raw"] = lambda handler: handler.reply(handler.body, 500)
    assert httpx.post(f"{desk.url}/raw", content=b'\xff{"order": 1').content == b'\xff{"order": 1'
    desk.proxy.stop()

    def rows(*flags):
        found = json.loads(samerun("ls", "store", "--json", *flags).stdout)
        return {
            row["labels"].get("order"): (row["request"], row["status"], row["outcome"], row["kept"]) for row in found
        }

    assert rows() == {
        "7": ("POST /ask", 200, "failed", "failed"),
        "O-2": ("POST /ask", 422, "failed", "failed"),
        "O-4": ("POST /ask", 200, "passed", "failed-call"),
        None: ("POST /raw", 500, "failed", "failed"),
    }
    assert list(rows("--grep=Zürich")) == list(rows("--label=order=O-2")) == ["O-2"]
    table = samerun("ls", "store").stdout
    assert "POST /ask 422" in table and "t" * 201 not in table
    assert samerun("ls", "store", "--grep=(").returncode == 2


@pytest.mark.parametrize("sample", [0, 1])
def test_a_late_report_keeps_its_labels_and_its_failure(service, sample, tmp_path):
    desk = service(store={"sample": sample})
    run = desk.ask(order="O-1", urls=["http://tool.test/a"])
    until(lambda: desk.proxy.metric('stored_total{tier="full"}') == sample)
    assert desk.proxy.end(run, failed=True, labels={"by": "customer"}).json()["kept"]
    assert desk.proxy.end(run, labels={"ticket": "T-9"}).json() == {
        "run": run,
        "kept": True,
        "failed": True,
        "dropped": False,
    }
    (kept,) = desk.proxy.stop()
    assert (kept.run.labels, kept.outcome.failed) == ({"order": "O-1", "by": "customer", "ticket": "T-9"}, True)
    assert len(list((tmp_path / "store").rglob("*.cassette"))) == 2


def test_a_report_reaches_a_run_whose_service_went_on_after_its_answer(service):
    desk = service()
    run = desk.ask(urls=["http://tool.test/a"])
    desk.proxy.get(run, "http://tool.test/afterwards")
    assert desk.proxy.end(run, failed=True, labels={"by": "customer"}).json()["kept"]
    (asked,) = [one for one in desk.proxy.stop() if one.outcome.ingress]
    assert (asked.run.labels, asked.outcome.failed, calls(asked)) == ({"by": "customer"}, True, ["0 /a"])


def test_a_kept_run_carries_its_sessions_earlier_turns_and_says_which_are_missing(service, samerun):
    desk = service(store={"sample": 0, "hold": "2s"})
    desk.ask(session="old", urls=["http://tool.test/gone"])
    until(lambda: desk.proxy.metric("runs_held"))
    until(lambda: not desk.proxy.metric("runs_held"))
    desk.ask(session="s", urls=["http://tool.test/first"], status=500)
    desk.ask(session="other", urls=["http://tool.test/other"])
    desk.ask(session="s", says="no calls")
    third, lacking = (desk.ask(session=one, urls=["http://tool.test/last"], status=500) for one in ("s", "old"))
    runs = desk.runs()
    assert (calls(runs[third]), runs[third].caveats) == (["1 /first", "0 /last"], [])
    assert [turn.response.body for turn in runs[third].outcome.earlier] == [b"ok", b"no calls"]
    assert "lacks 1 of its session's earlier turns" in runs[lacking].caveats[0]
    (row,) = json.loads(samerun("ls", "store", "--json", f"--run={third}").stdout)
    assert re.search(
        "(?s)earlier turn 1.*/first.*earlier turn 2.*this turn.*/last", samerun("show", row["path"]).stdout
    )
    for name in ("copy.yaml", "copy.har"):
        assert samerun("convert", row["path"], name).returncode == 0
        copy = sources.read(str(samerun.folder / name), Config(), None)
        assert (calls(copy), len(copy.outcome.earlier), copy.run.defaults) == (["1 /first", "0 /last"], 2, 2)


def test_a_kept_run_carries_what_its_process_had_fetched_by_then(service, services):
    versions = itertools.count(1)
    services.routes["/config"] = lambda handler: handler.reply({"version": next(versions)})
    services.routes["/token"] = lambda handler: handler.reply({"access_token": TOKEN})
    desk = service(hosts={"flags.test": {"shared": True}})
    desk.proxy.agent.get("http://config.test/config")
    desk.proxy.agent.get("http://config.test/config")
    desk.ask(urls=["http://auth.test/token"], sends='{"grant_type": "client_credentials"}')
    desk.ask(urls=["http://auth.test/sign-in"], sends='{"grant_type": "authorization_code"}')
    desk.ask(urls=["http://model.test/chat"], sends='{"prompt": "what is grant_type=x?"}')
    desk.ask(urls=["http://flags.test/flags"])
    run = desk.ask(urls=[f"http://tool.test/a?t={TOKEN}"])
    desk.proxy.agent.get("http://config.test/config")
    desk.proxy.end(run, failed=True)
    kept = desk.runs()[run]
    assert calls(kept) == ["0 /a", "process /config", "process /token", "process /flags"]
    assert (kept.calls[1].response.body, kept.caveats) == (b'{"version": 2}', [])
    assert TOKEN not in repr(list(kept.calls)) + repr(kept.outcome)


def test_process_calls_past_their_bound_are_counted_and_the_start_up_stays(service):
    desk = service()
    desk.proxy.agent.get("http://config.test/config")
    for beat in range(3):
        desk.proxy.agent.post(f"http://health.test/{beat}", content="x" * 1_500_000)
    run = desk.ask(status=500)
    until(lambda: desk.proxy.metric('dropped_total{what="shared call"}') == 1)
    kept = desk.runs()[run]
    assert calls(kept) == ["process /config", "process /1", "process /2"]
    assert "lacks 1 of its shared calls" in kept.caveats[0]


def test_a_busy_moment_is_stored_once_for_all_its_failures(service, samerun, tmp_path):
    desk = service()
    names = desk.ask_at_once(
        [{"urls": [f"http://tool.test/{n}"], "sends": "x" * 40_000, "status": 500} for n in range(6)]
    )
    runs = desk.runs()
    for name in names:
        assert sorted(calls(runs[name])) == [f"overlap /{n}" for n in range(6)]
        assert runs[name].outcome.inexact and not runs[name].outcome.missing_shared
    (pack,) = (tmp_path / "store" / "shared").iterdir()
    assert len(sources.read(str(pack), Config(), None).calls) == 6

    stored = sources.find([str(tmp_path / "store")], Config())[0]
    assert "6 calls with no run id" in samerun("show", stored).stdout
    shutil.copy(stored, tmp_path / "copied.cassette")
    assert "convert it there" in samerun("show", "copied.cassette").stderr
    assert samerun("convert", stored, "whole.cassette").returncode == 0
    assert len(sources.read(str(tmp_path / "whole.cassette"), Config(), None).calls) == 6


def test_nothing_that_may_quote_a_forbidden_host_is_shared(service, services, tmp_path):
    desk = service(hosts={"letters.test": {"tier": "none"}})
    desk.proxy.agent.get("http://letters.test/MARKER")
    desk.proxy.agent.get("http://model.test/MARKER")
    desk.ask(session="s", urls=["http://letters.test/MARKER"])
    desk.ask(session="s", urls=["http://model.test/MARKER"], status=500)

    read, release = threading.Event(), threading.Event()

    def slow(handler):
        desk.proxy.agent.get("http://letters.test/MARKER")
        read.set()
        release.wait(30)
        handler.reply(b"MARKER", 500)

    services.routes["/slow"] = slow
    services.routes["/meanwhile"] = lambda handler: (
        desk.proxy.agent.get("http://model.test/MARKER"),
        handler.reply(b"", 500),
    )
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(httpx.get, f"{desk.url}/slow", timeout=30)
        read.wait(30)
        httpx.get(f"{desk.url}/meanwhile")
        release.set()
        reader.result()
    (kept,) = desk.proxy.stop()
    assert kept.outcome.ingress.request.path == "/meanwhile" and kept.outcome.missing_shared == 3
    stored = [sources.read(str(path), Config(), None) for path in Path(desk.proxy.store).rglob("*.cassette")]
    assert "MARKER" not in repr([(list(one.calls), one.outcome) for one in stored])
