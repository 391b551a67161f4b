"""A recorder and the commands on a bucket, with each request failing in turn."""

import json

import pytest
from click.testing import CliRunner

from samerun.cli import samerun as cli
from samerun.spool import uploader
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.store import names
from tests.harness.buckets import URL, FaultyBucket
from tests.harness.commands import until
from tests.proxy.production.test_spool import DAY, held_and_then_kept, keeping, move_clock, record, stored

LISTINGS = len(names.KINDS)  # a store is listed with one request for each kind of file


@pytest.fixture
def s3(services, monkeypatch):
    monkeypatch.setattr(uploader, "_LONGEST_PAUSE", 0.01)
    return FaultyBucket(services, monkeypatch)


@pytest.mark.parametrize("number", range(LISTINGS + 2))  # and two uploads
@pytest.mark.parametrize("fault", [403, 503, 507, "dropped", "lost", "cut"])
def test_whichever_request_fails_a_kept_run_is_stored_or_waits_with_a_warning(s3, tmp_path, capfd, fault, number):
    s3.fail(fault, number, 1000)
    with keeping(URL, tmp_path) as writer:
        assert held_and_then_kept(writer).kept
    is_stored, log = len(s3.objects) == 2, []

    def has_said_why():
        log.append(capfd.readouterr().err)
        return is_stored or "the next recorder for this store sends them" in "".join(log)

    until(has_said_why)
    assert s3.failed and not [word for word in ("Traceback", "internal error", "fake-id") if word in "".join(log)]
    s3.mend()
    with keeping(URL, tmp_path):
        pass
    assert [(run.complete, len(run.calls)) for run in stored(URL)] == [(True, 2)]
    assert len(s3.objects) == 2 and not list(tmp_path.rglob("*.cassette"))


@pytest.mark.parametrize("fault", [403, 507, "lost"])
def test_a_running_recorder_sends_a_run_once_when_the_bucket_is_back(s3, tmp_path, fault):
    with keeping(URL, tmp_path) as writer:
        until(lambda: len(s3.requests) == LISTINGS)
        s3.fail(fault, 0, 7)
        record(writer).result(10)
        until(lambda: writer.monitor.counts["stored", "full"] and writer.monitor.counts["stored", "shape"])
    counts = writer.monitor.counts
    assert (counts["stored", "full"], counts["stored", "shape"], len(s3.objects), s3.failed) == (1, 1, 2, 7)
    assert counts["errors", "store"] and not counts["dropped", "cassette"]


def has_failed_clearly(result):
    if result.exception:
        assert result.exit_code == SamerunError.exit_code and URL in result.stderr and not result.stdout, result
    return bool(result.exception)


@pytest.mark.parametrize("fault", [403, 503, "cut"])
def test_ls_and_gc_do_all_their_work_or_say_what_failed(s3, tmp_path, monkeypatch, fault):
    with keeping(URL, tmp_path) as writer:
        record(writer)
    for _ in s3.in_turn(fault, LISTINGS + 1):
        listed = CliRunner().invoke(cli, ["ls", URL, "--json"])
        if not has_failed_clearly(listed):
            (row,) = json.loads(listed.stdout)
            assert row["error"] in listed.stderr if row["error"] else (row["run"], row["calls"]) == ("one", 2)
    move_clock(monkeypatch, 4 * DAY)
    for _ in s3.in_turn(fault, LISTINGS + 1):
        collected = CliRunner().invoke(cli, ["gc", URL, "--spool", str(tmp_path / "spool")])
        tiers = [key.partition("/")[0] for key in s3.objects]
        assert "shape" in tiers and (has_failed_clearly(collected) or tiers == ["shape"])
