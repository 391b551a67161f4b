import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import httpx
import pyrage
import pytest
import zstandard

from tests.harness.commands import fetch, free_ports, until

BROKEN = "https://tool.test/broken"
KEY = "fake-key-0123456789abcdef"
TRACE = "0af7651916cd43dd8448eb211c80319c"


def by_id(cassettes):
    return {cassette.run.id: cassette for cassette in cassettes}


def paths(cassette):
    return [call.request.path for call in cassette.calls]


def on_disk(*folders):
    """Every byte in these folders, decompressed."""
    found = [path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()]
    expand = lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data)  # noqa: E731
    return b"".join(expand(data) if data.startswith(zstandard.FRAME_HEADER) else data for data in found)


def test_failed_runs_are_kept_with_their_own_calls_and_passing_ones_are_not(serve, services, store, samerun):
    proxy = serve(
        "--sample=0", "--label=fleet=a", store=store, config={"store": {"keep_if": [{"host": "*.sentry.test"}]}}
    )
    for run in ("ends-badly", "recovers", "reported", "tracked", "../../escape"):
        proxy.get(run, f"https://tool.test/first/{quote(run, safe='')}")
    proxy.get("ends-badly", BROKEN)
    proxy.get("ends-badly", "https://other.test/fine")
    proxy.get("recovers", BROKEN)
    proxy.get("recovers")
    proxy.get("tracked", "https://o1.sentry.test/envelope")
    proxy.client("by-user").get(BROKEN)
    assert proxy.end("recovers", failed=False).json()["kept"] is False
    assert proxy.end("reported", failed=True, labels={"claim": "CLM-1"}).json()["kept"] is True
    assert proxy.end("..%2F..%2Fescape", failed=True).json()["kept"] is True
    assert proxy.end("never-seen", failed=True).status_code == 404
    assert proxy.end("tracked", failed="yes").status_code == 400
    assert proxy.metric('runs_total{outcome="failed"}') == 2
    runs = by_id(proxy.stop())

    failures = {"ends-badly": True, "reported": True, "tracked": None, "by-user": True, "../../escape": True}
    assert {name: run.outcome.failed for name, run in runs.items()} == failures
    assert paths(runs["ends-badly"]) == ["/first/ends-badly", "/broken", "/fine"]
    assert not any(run.outcome.inexact for run in runs.values())
    assert not any("x-samerun-run" in seen.headers for seen in services.seen)
    assert proxy.log().count("run='recovers'") == 1 and "/first" not in proxy.log()
    (row,) = json.loads(samerun("ls", store, "--json", "--label=claim=CLM-1", "--outcome=failed", "--since=1h").stdout)
    assert (row["run"], row["tier"], row["labels"]) == ("reported", "full", {"fleet": "a", "claim": "CLM-1"})
    assert json.loads(samerun("show", row["shape"], "--json").stdout)["tier"] == "shape"
    assert samerun("replay", row["path"], "--", *fetch("https://tool.test/first/reported")).returncode == 0


def test_a_run_ends_when_idle_but_not_while_a_call_is_open_and_a_late_call_is_inexact(serve, services):
    release = threading.Event()
    services.routes["/slow"] = lambda handler: release.wait(30) and handler.reply()
    proxy = serve("--sample=1", "--run-by=traceparent", "--run-by=header", config={"store": {"idle": "200ms"}})
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(proxy.get, "slow", "https://tool.test/slow")
        until(lambda: services.seen)
        proxy.get("", traceparent=f"00-{TRACE}-b7ad6b7169203331-01")
        until(lambda: f"run='{TRACE}'" in proxy.log())
        assert "run='slow'" not in proxy.log()
        release.set()
        assert slow.result().status_code == 200
    proxy.get(TRACE, "https://tool.test/late")
    runs = sorted((run.run.id, bool(run.outcome.inexact), run.outcome.failed, paths(run)) for run in proxy.stop())
    assert runs == [(TRACE, False, None, ["/"]), (TRACE, True, None, ["/late"]), ("slow", False, None, ["/slow"])]


def test_keep_saves_a_held_run_until_its_hold_time_is_over(serve, samerun, tmp_path):
    proxy = serve("--sample=0", config={"store": {"hold": "3s"}})
    for run in ("asked", "reported-late", "let-go", "in-flight"):
        proxy.get(run, f"https://tool.test/{KEY}")
        proxy.get(run, authorization=f"Bearer {KEY}")
    for run in ("asked", "reported-late", "let-go"):
        assert not proxy.end(run).json()["kept"]
    assert proxy.end("reported-late", failed=True).json()["kept"]
    assert proxy.direct.post("/runs/asked/keep").json()["kept"]
    assert samerun("keep", "in-flight", "--proxy", proxy.url).returncode == 0
    until(lambda: not proxy.metric("runs_held"))
    refused = samerun("keep", "let-go", "--proxy", proxy.url)
    assert refused.returncode == 125 and "hold time" in refused.stderr
    assert {run.run.id: run.outcome.failed for run in proxy.stop()} == {
        "asked": None,
        "reported-late": True,
        "in-flight": None,
    }
    assert KEY.encode() not in on_disk(tmp_path / "store")
    assert on_disk(tmp_path / "spool") == b""


def test_the_token_guards_the_proxy_and_every_route_but_health(serve):
    proxy = serve(env={"SAMERUN_TOKEN": "sesame"})
    port = proxy.url.rpartition(":")[2]
    assert proxy.direct.get("/health").status_code == 200
    assert proxy.agent.get("http://tool.test/").status_code == 407
    assert proxy.client("one:sesame").get(BROKEN).status_code == 500
    for method, path in (("GET", "/metrics"), ("POST", "/runs/one/end"), ("POST", "/runs/one/keep")):
        assert proxy.direct.request(method, path, headers={"authorization": "Bearer wrong"}).status_code == 401
        assert proxy.agent.request(method, proxy.url + path).status_code == 401
        assert proxy.agent.request(method, f"http://localhost:{port}{path}").status_code == 407
    assert proxy.direct.get("/metrics", headers={"authorization": "Bearer sesame"}).status_code == 200
    assert proxy.client("one:sesame").post(f"http://localhost:{port}/runs/one/end").json()["kept"]
    assert [paths(run) for run in proxy.stop()] == [["/broken"]]
    assert "sesame" not in proxy.log()


def test_a_dash_gives_the_token_and_names_no_run(serve):
    proxy = serve(env={"SAMERUN_TOKEN": "sesame"})
    assert proxy.client("-:sesame").get(BROKEN).status_code == 500
    (stored,) = proxy.stop()
    assert stored.run.id != "-"


def test_encrypted_runs_never_touch_the_disk_in_clear(serve, samerun, tmp_path):
    identity, key = pyrage.x25519.Identity.generate(), tmp_path / "key.txt"
    key.write_text(f"\ufeff# created today\r\n{identity}\r\n")
    (tmp_path / "other.txt").write_text(str(pyrage.x25519.Identity.generate()))
    proxy = serve(config={"store": {"recipients": [str(identity.to_public())]}})
    proxy.get("one", "https://tool.test/claims/MARKER")
    until(lambda: proxy.metric("calls_total"))
    assert on_disk(tmp_path / "spool") == b""
    assert proxy.end("one", failed=True).json()["kept"]
    proxy.process.kill()
    proxy.process.wait()
    assert [paths(run) for run in serve().stop(key)] == [["/claims/MARKER"]]
    assert b"MARKER" not in on_disk(tmp_path / "spool", tmp_path / "store")

    (row,) = json.loads(samerun("ls", "store", "--json").stdout)
    assert (row["run"], row["tier"], row["outcome"], row["encrypted"]) == ("one", "full", "failed", True)
    assert "--identity" in samerun("show", row["path"]).stderr
    assert "another identity" in samerun("show", row["path"], "--identity=other.txt").stderr
    assert "MARKER" in samerun("show", row["path"], env={"SAMERUN_IDENTITY": str(key)}).stdout


def test_a_hosts_tier_governs_every_run_that_calls_it(serve, tmp_path):
    proxy = serve("--sample=1", config={"hosts": {"letters.test": {"tier": "none"}, "hr.test": {"tier": "shape"}}})
    for run, host in (("none", "letters"), ("shape", "hr")):
        proxy.get(run, "https://tool.test/claims/MARKER")
        proxy.get(run, f"https://{host}.test/")
    assert not proxy.direct.post("/runs/none/keep").json()["kept"]
    assert not proxy.end("none", failed=True).json()["kept"]
    proxy.get("none", "https://tool.test/claims/MARKER")
    proxy.get("full")
    assert {run.run.id: run.run.tier for run in proxy.stop()} == {"shape": "shape", "full": "full"}
    assert b"MARKER" not in on_disk(tmp_path / "spool", tmp_path / "store")


def test_sigterm_lets_an_open_call_finish_and_stores_its_run(serve, services):
    release = threading.Event()
    services.routes["/slow"] = lambda handler: release.wait(30) and handler.reply(b"late", 503)
    proxy = serve()
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(proxy.get, "slow", "https://tool.test/slow")
        until(lambda: services.seen)
        proxy.process.terminate()
        until(lambda: "draining" in proxy.log())
        release.set()
        assert slow.result().text == "late"
    assert [run.calls[0].response.body for run in proxy.stop()] == [b"late"]


def test_runs_wait_on_disk_while_the_store_is_down_and_outlive_a_restart(serve, tmp_path):
    (tmp_path / "store").write_text("in the way")
    proxy = serve()
    assert proxy.get("one", BROKEN).status_code == 500
    assert proxy.end("one").json()["kept"]
    until(lambda: proxy.metric("outbox_cassettes") == 2 and "cannot write" in proxy.log())
    proxy.process.terminate()
    assert proxy.process.wait() == 0 and "2 cassettes wait" in proxy.log()
    proxy = serve()
    (tmp_path / "store").unlink()
    until(lambda: not proxy.metric("outbox_cassettes"))
    assert list(by_id(proxy.stop())) == ["one"]


def test_a_proxy_variable_that_points_at_the_proxy_itself_makes_no_loop(samerun, services):
    url = f"http://localhost:{free_ports(1)[0]}"
    own = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": ""}
    process = samerun.start("serve", "record", "--store=store", f"--listen=:{url.rpartition(':')[2]}", env=own)
    assert "points at this proxy" in process.stderr.readline()
    assert httpx.get(f"http://127.0.0.1:{services.port}/x", proxy=url).json()["path"] == "/x"


def test_record_applies_the_policy_of_a_store_to_one_process(samerun):
    fails = ["sh", "-c", '"$@"; exit 3', "sh", *fetch("https://tool.test/a?api_key=fake-key-0123456789")]
    kept = samerun("record", "--store=store", "--label=claim=CLM-1", "--", *fails)
    assert kept.returncode == 3 and "recorded 1 call to store, with 1 credential removed" in kept.stderr
    let_go = samerun("record", "--store=store", "--sample=0", "--", *fetch("https://tool.test/b"))
    assert let_go.returncode == 0 and "recorded" not in let_go.stderr
    (row,) = json.loads(samerun("ls", "store", "--json").stdout)
    assert (row["outcome"], row["labels"], row["calls"]) == ("failed", {"claim": "CLM-1"}, 1)
    assert row["path"] in samerun("ls", "store").stdout


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["serve", "record", "--store=s", "--sample=nan"], 2, "from 0 to 1"),
        (["serve", "record", "--store=s", "--ingress=8000"], 2, "PORT=URL"),
        (["serve", "record", "--store=s", "--listen=0.0.0.0:0"], 125, "SAMERUN_TOKEN"),
        (["ls", "gs://runs"], 125, "is not a store"),
        (["ls", "missing"], 125, "cannot read the store missing"),
        (["ls", "s3://runs"], 125, "no credentials"),
        (["ls", ".", "--since=soon"], 2, "not a duration"),
        (["keep", "one", "--proxy=http://[bad"], 125, "not a URL"),
    ],
)
def test_bad_input_gets_a_message_that_names_it(samerun, arguments, code, said):
    result = samerun(*arguments)
    assert (result.returncode, said in result.stderr) == (code, True), result.stderr


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="the benchmark reads /proc")
@pytest.mark.parametrize("flags", [["--runs=200", "--alone"], ["--runs=160", "--kill"], ["--runs=150", "--no-ids"]])
def test_a_small_day_of_production_passes_its_checks(flags):
    command = [sys.executable, "-m", "benchmarks.production", "--at-once=30", *flags]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_keep_if_sees_an_error_report_that_is_skipped_with_or_without_a_run_id(serve, services):
    proxy = serve("--sample=0", config={"store": {"keep_if": [{"host": "errors.test"}]}})
    report = "https://errors.test/api/42/envelope/"
    for run in ("quiet", "named"):
        proxy.get(run)
    proxy.client().post(report, headers={"x-samerun-run": "named"})
    assert [proxy.end(run, failed=False).json()["kept"] for run in ("quiet", "named")] == [False, True]
    proxy.get("unnamed")
    proxy.client().post(report)
    runs = by_id(proxy.stop())
    assert {
        name: (run.outcome.kept, len(run.calls), run.outcome.inexact) for name, run in runs.items()
    } == dict.fromkeys(("named", "unnamed"), ("keep_if", 1, ""))
