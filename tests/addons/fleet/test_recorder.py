import pytest

from samerun.spool.monitor import Monitor
from samerun.spool.writer import Bounds, SpoolWriter
from samerun_addons.fleet import recorder
from samerun_addons.fleet.recorder import FleetRecorder
from samerun_cassettes.config import Config
from samerun_cassettes.store.folder import Folder
from tests.harness.commands import until


@pytest.fixture
def fleet(tmp_path, proxies):
    writer = SpoolWriter(Folder(tmp_path), Config(), Monitor(), {}, tmp_path / "spool", Bounds())
    with proxies.serving(FleetRecorder(writer, Config(), ["header"], "", 0, None)) as proxy:
        proxy.writer = writer
        yield proxy
    writer.close(10)
    writer.monitor.close()


@pytest.mark.parametrize(
    "broken", ["fleet.recorder.id_of", "recording.tee.RawTee.request_data", "recording.raw_call.RawCall._answer"]
)
def test_a_bug_in_recording_costs_the_call_and_not_the_request(fleet, monkeypatch, broken):
    monkeypatch.setattr(f"samerun_addons.{broken}", lambda *given: 1 / 0)
    assert fleet.client().post("https://tool.test/", content="asked").json()["body"] == "asked"
    assert until(lambda: fleet.writer.monitor.counts["dropped", "call"]) == 1


def test_open_calls_share_a_bound_on_memory(fleet):
    fleet.addon._meter.limit = 10_000
    for size in (4_000, 20_000, 4_000):
        assert len(fleet.client().post("https://tool.test/", content="x" * size).json()["body"]) == size
        until(lambda: not fleet.addon._meter.used)
    until(lambda: fleet.writer.monitor.counts["calls", ""] == 2)
    assert fleet.writer.monitor.counts["dropped", "call"] == 1


def test_past_the_limit_on_runs_new_ones_flow_unrecorded(fleet, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_RUNS", 1)
    for run in ("one", "two", "one"):
        assert fleet.client().get("https://tool.test/", headers={"x-samerun-run": run}).status_code == 200
    assert [(run.id, live.draft.tally.calls) for run, live in fleet.addon.runs.items()] == [("one", 2)]
    assert fleet.writer.monitor.counts["dropped", "call"] == 1
