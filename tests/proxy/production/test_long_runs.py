"""A long run is kept whole or reported lost. The bounds are small here, so that few calls pass them."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from samerun.spool.encoder import Encoder
from samerun_addons.fleet.recorder import FleetRecorder
from samerun_cassettes import config, limits
from samerun_cassettes.model import Outcome
from samerun_cassettes.store import sources
from tests.harness.calls import call
from tests.harness.commands import until
from tests.proxy.production.test_spool import CONFIG, keeping, record

IN_MEMORY = config.parse({"store": {"sample": 0}, "hosts": {"letters.test": {"tier": "none"}}})


def runs_in(store):
    return [sources.read(name, CONFIG, None) for name in sources.find([str(store)], CONFIG)]


@contextmanager
def conversation(proxies, tmp_path, turns):
    """Each turn takes over a twentieth of the room. Gives a function that reports on the run."""

    async def tick():
        proxy.addon.tick()

    with (
        keeping(tmp_path / "store", tmp_path, IN_MEMORY, memory=400_000) as writer,
        proxies.serving(FleetRecorder(writer, IN_MEMORY, ["header"], "", 0, None)) as proxy,
    ):
        client = proxy.client(headers={"x-samerun-run": "long"})
        for turn in range(turns):
            client.post(f"https://tool.test/{turn}", content=os.urandom(5_000).hex())
            until(lambda: not (proxy.addon.open_calls or writer.backlog.used))
            proxies.run(tick())
        yield lambda **report: httpx.post(f"{proxy.url}/runs/long/end", json=report, trust_env=False).json()


def test_a_conversation_that_takes_most_of_the_room_is_one_exact_cassette(proxies, tmp_path):
    with conversation(proxies, tmp_path, 15) as report:
        assert report(failed=True) == {"run": "long", "kept": True, "failed": True, "dropped": False}
    (run,) = runs_in(tmp_path / "store")
    assert ([one.request.path for one in run.calls], run.caveats) == ([f"/{turn}" for turn in range(15)], [])


@pytest.mark.parametrize("turns", [19, 30])
def test_of_a_run_that_outgrows_the_room_each_call_is_stored_or_reported_lost(proxies, tmp_path, turns):
    with conversation(proxies, tmp_path, turns) as report:
        receipt = report(failed=True)
    runs = runs_in(tmp_path / "store")
    assert receipt["kept"] and all(run.caveats for run in runs)
    assert sum(len(run.calls) for run in runs) + receipt.get("lost", 0) == turns


@pytest.mark.parametrize(("tier", "calls", "lost"), [("full", 11, 0), ("full", 83, 3), ("shape", 11, 6)])
def test_a_run_past_the_calls_of_one_file_is_read_as_one(tmp_path, monkeypatch, tier, calls, lost):
    monkeypatch.setattr(limits, "CALLS", 5)
    with keeping(tmp_path / "store", tmp_path, config.parse({"store": {"tier": tier}})) as writer:
        draft = writer.begin("long")
        for step in range(1, calls + 1):
            draft.add(step, call(answer=str(step)))
        receipt = draft.end(Outcome(failed=True), "test", {}).result(10)
    (run,) = runs_in(tmp_path / "store")
    assert (receipt.kept, receipt.lost, run.outcome.lost, len(run.calls)) == (True, lost, lost, calls - lost)
    if tier == "full":
        assert [int(one.response.body) for one in run.calls] == list(range(1, calls - lost + 1))
        next((tmp_path / "store/shared").iterdir()).unlink()
        assert runs_in(tmp_path / "store")[0].outcome.lost > lost


def test_no_report_is_answered_before_the_run_is_safe(tmp_path, monkeypatch):
    release, encode = threading.Event(), Encoder._encode
    monkeypatch.setattr(Encoder, "_encode", lambda *given: release.wait(30) and encode(*given))
    with keeping(tmp_path / "store", tmp_path, IN_MEMORY) as writer:
        receipts = [record(writer), writer.revise("one", True, False), writer.revise("one", None, False, {"a": "b"})]
        until(lambda: not writer.backlog.used)
        early = [receipt.done() for receipt in receipts]
        release.set()
        assert (early, [receipt.result(10).kept for receipt in receipts]) == ([False] * 3, [True] * 3)


def test_a_report_that_comes_too_late_to_be_stored_is_told_so(tmp_path, monkeypatch):
    with keeping(tmp_path / "store", tmp_path) as writer:
        record(writer).result(10)
        until(lambda: len(writer.held))
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 700)
        assert [writer.revise("one", True, False, new).result(10).dropped for new in ({}, {"a": "b"})] == [False, True]


def test_a_drain_spares_a_skipped_stream_says_503_and_keeps_what_it_cuts(serve, services):
    release = threading.Event()

    def stream(handler):
        handler.start(), handler.piece(b"first ")
        release.wait(30)
        handler.piece(b"last"), handler.end()

    services.routes["/stream"] = stream
    services.routes["/endless"] = lambda handler: (handler.start(), handler.piece(b"some"), handler.hold())
    skipping = {"hosts": {"skipped.test": {"skip": True}}, "store": {"sample": 0}}
    patient, hasty = serve("--drain=30", config=skipping), serve("--drain=0.2")
    with ThreadPoolExecutor() as pool:
        skipped = pool.submit(patient.get, "", "https://skipped.test/stream")
        cut = pool.submit(hasty.get, "cut", "https://tool.test/endless")
        until(lambda: len(services.seen) == 2)
        patient.process.terminate()
        until(lambda: "draining 1 open" in patient.log())
        (run,) = hasty.stop()
        assert patient.direct.get("/health").status_code == 503
        release.set()
        assert (skipped.result().text, patient.process.wait(20)) == ("first last", 0)
        assert isinstance(cut.exception(), httpx.TransportError)
    assert (run.outcome.kept, run.outcome.failed, run.calls[0].response.body) == ("unfinished", None, b"some")


def test_a_run_reported_well_passes_though_its_last_call_was_a_handled_404(serve, services, samerun):
    services.routes["/gone"] = lambda handler: handler.reply(b"no", 404)
    proxy = serve("--sample=0")
    url, agent = f"http://127.0.0.1:{services.port}/gone", ["curl", "-s", "--noproxy", ""]
    subprocess.run([*agent, "-x", proxy.url, "-U", "well:x", url], check=True, capture_output=True)
    assert proxy.end("well", failed=False).json() == {"run": "well", "kept": True, "failed": False, "dropped": False}
    proxy.stop()
    done = samerun("test", proxy.store, "--", *agent, url)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "samerun: 1 cassette: 1 passed")
