"""`serve record` is two processes. Either may die or hang."""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from benchmarks.proxies import family
from samerun.spool.draft import Bounds
from samerun.spool.monitor import Monitor
from samerun.spool.worker_link import WorkerLink
from samerun_cassettes.model import Outcome
from tests.harness.calls import call
from tests.harness.commands import until
from tests.proxy.production.test_serve_record import KEY, by_id, on_disk, paths
from tests.proxy.production.test_spool import CONFIG, stored

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="the worker is found in /proc")


def worker_of(proxy):
    _, worker = family(proxy.process.pid)
    return worker


def has_ended(pid):
    with suppress(OSError):
        return ") Z " in Path(f"/proc/{pid}/stat").read_text() and len(os.listdir(f"/proc/{pid}/task")) == 1
    return True


def test_killing_either_process_under_load_loses_no_run_that_was_reported_kept(serve):
    proxy, kept, numbers, is_up = serve("--sample=0"), [], itertools.count(), threading.Event()

    def agent():
        """Gives whether it was served until the proxy itself was killed."""
        with suppress(httpx.TransportError):
            for run in map(str, numbers):
                assert [proxy.get(run, f"https://tool.test/{n}").json()["path"] for n in "ab"] == ["/a", "/b"]
                if proxy.end(run, failed=True).json().get("kept"):
                    kept.append(run)
        return not is_up.is_set()

    is_up.set()
    with ThreadPoolExecutor() as pool:
        agents = [pool.submit(agent) for _ in range(4)]
        try:
            until(lambda: len(kept) >= 5)
            os.kill(worker_of(proxy), signal.SIGKILL)
            enough = len(kept) + 10
            until(lambda: len(kept) >= enough)
            second = worker_of(proxy)
        finally:
            is_up.clear()
            proxy.process.kill()
    assert all(one.result() for one in agents)
    until(lambda: has_ended(second))
    runs = {run.run.id: paths(run) for run in serve().stop() if run.complete}
    assert {run: runs.get(run) for run in kept} == {run: ["/a", "/b"] for run in kept}


def test_a_dead_worker_is_counted_and_replaced_and_what_it_knew_to_be_secret_stays_off_the_disk(serve, tmp_path):
    proxy = serve("--sample=0")
    proxy.get("held"), proxy.end("held")
    proxy.get("cut-off", "https://tool.test/first", authorization=f"Bearer {KEY}")
    until(lambda: proxy.metric("calls_total") == 2)
    worker = worker_of(proxy)
    os.kill(worker, signal.SIGSTOP)
    assert proxy.get("cut-off", "https://tool.test/unread").status_code == 200
    assert proxy.metric("calls_total") == 2  # the last that it said
    os.kill(worker, signal.SIGKILL)
    assert proxy.get("cut-off", f"https://tool.test/{KEY}").status_code == 200
    until(lambda: proxy.metric('errors_total{where="worker"}') and proxy.metric("worker_up"))
    assert proxy.end("cut-off", failed=True).json() == {
        "run": "cut-off",
        "kept": False,
        "failed": True,
        "dropped": True,
    }
    proxy.get("later")
    assert proxy.end("later", failed=True).json()["kept"]
    dropped = [proxy.metric(f'dropped_total{{what="{what}"}}') for what in ("call", "held run", "kept run")]
    assert (dropped, proxy.metric("calls_total")) == ([2, 1, 1], 3)
    runs = by_id(proxy.stop())
    assert {name: (paths(run), run.complete) for name, run in runs.items()} == {
        "cut-off": (["/first"], False),
        "later": (["/"], True),
    }
    assert KEY.encode() not in on_disk(tmp_path / "store", tmp_path / "spool")
    assert proxy.log().count("the worker process was killed by signal 9") == 1


def test_a_tier_outlives_the_worker_and_a_signal_to_the_whole_group_still_stores(serve, tmp_path):
    proxy = serve("--sample=1", config={"hosts": {"letters.test": {"tier": "none", "skip": True}}})
    proxy.get("private", "https://letters.test/")
    os.kill(worker_of(proxy), signal.SIGKILL)
    until(lambda: proxy.metric('errors_total{where="worker"}'))
    proxy.get("private", "https://tool.test/MARKER")
    proxy.get("public")
    os.killpg(proxy.process.pid, signal.SIGTERM)
    assert list(by_id(proxy.stop())) == ["public"]
    assert b"MARKER" not in on_disk(tmp_path / "store", tmp_path / "spool")


def test_a_worker_that_hangs_costs_calls_and_bounded_memory(tmp_path):
    (tmp_path / "store").mkdir()
    link = WorkerLink(str(tmp_path / "store"), CONFIG, Monitor(), {}, tmp_path / "spool", Bounds(queue=1_000_000))
    try:
        link.started.result(60)
        os.kill(link.pid, signal.SIGSTOP)
        draft = link.begin("one")
        for step in range(1, 11):
            draft.add(step, call(answer=bytes(300_000)))
        receipt = draft.end(Outcome(failed=True), "test", {})
        assert link.backlog.used < 1_400_000
        os.kill(link.pid, signal.SIGCONT)
        assert receipt.result(30) == (True, True, False, 6)
    finally:
        link.close(10)
        link.monitor.close()
    assert [(len(run.calls), run.outcome.lost) for run in stored(tmp_path / "store")] == [(4, 6)]


def test_a_worker_that_cannot_start_stops_the_command_with_its_reason(samerun, tmp_path):
    (tmp_path / "samerun.yaml").write_text("store: {recipients: [nobody]}")
    done = samerun("serve", "record", "--store=store", "--listen=127.0.0.1:0")
    assert (done.returncode, "recipients" in done.stderr) == (125, True), done.stderr
