"""The way from a call to the store, with the clock moved and with each operation failing in turn."""

import builtins
import errno
import io
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from samerun.cli import samerun as cli
from samerun.spool import directory, encoder, uploader
from samerun.spool.monitor import Monitor
from samerun.spool.writer import Bounds, SpoolWriter
from samerun_cassettes import config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.model import Outcome
from samerun_cassettes.store import sources
from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.encoding import FileEncoder
from samerun_cassettes.store.opening import store_at
from tests.harness.calls import call, request
from tests.harness.commands import until

KEY = "fake-key-0123456789abcdef"
HOUR, DAY = 3600, 86400
CONFIG = config.parse({"store": {"sample": 0}})


@contextmanager
def keeping(store, folder, settings=CONFIG, **bounds):
    monitor = Monitor()
    writer = SpoolWriter(store_at(str(store)), settings, monitor, {}, folder / "spool", Bounds(**bounds))
    try:
        yield writer
    finally:
        writer.close(10)
        monitor.close()


def record(writer, run_id="one", failed=True, size=2):
    """A run whose second call shows that the first held a credential."""
    draft = writer.begin(run_id)
    draft.add(1, call(f"https://tool.test/{KEY}", os.urandom(size)))
    draft.add(2, call(request(authorization=f"Bearer {KEY}")))
    return draft.end(Outcome(failed=failed), "test", {})


def stored(store):
    """Every run in the store. Every file of it is read, so a damaged one raises."""
    opened = store_at(str(store))
    runs = [sources.read(opened.name(entry), CONFIG, None, as_saved=True) for entry in opened.entries()]
    return [run for run in runs if run.run.tier == "full"]


def is_encoded(writer):
    """Whether the spool has no journal but those of held runs."""
    return writer.room.used == sum(written.journal.size for written in writer.held)


def move_clock(monkeypatch, seconds, real=time.time):
    monkeypatch.setattr(time, "time", lambda: real() + seconds)


def test_a_full_cassette_goes_after_72_hours_and_its_shape_after_90_days(store, tmp_path, monkeypatch):
    with keeping(store, tmp_path) as writer:
        record(writer)
    opened = store_at(store)
    full, shape = map(opened.name, opened.entries())
    for age, alive, refused, left in [
        (71.9 * HOUR, [full], None, ["full", "shape"]),
        (72.1 * HOUR, [shape], full, ["shape"]),
        (89.9 * DAY, [shape], None, ["shape"]),
        (90.1 * DAY, [], shape, []),
    ]:
        move_clock(monkeypatch, age)
        assert sources.find([store], CONFIG) == alive
        assert [sources.read(name, CONFIG, None).run.id for name in alive] == ["one"] * len(alive)
        listed = CliRunner().invoke(cli, ["ls", store]).output
        assert [name for name in (full, shape) if name in listed] == alive
        if refused:
            with pytest.raises(CassetteError, match="expired"):
                sources.read(refused, CONFIG, None)
        assert CliRunner().invoke(cli, ["gc", store]).exit_code == 0
        assert [entry.tier for entry in opened.entries()] == left


def test_a_running_recorder_deletes_what_expires(tmp_path, monkeypatch):
    with keeping(tmp_path / "store", tmp_path) as writer:
        record(writer)
        until(lambda: writer.monitor.counts["stored", "full"])
        move_clock(monkeypatch, 73 * HOUR)
        until(lambda: writer.monitor.counts["expired", "full"])
    assert [entry.tier for entry in store_at(str(tmp_path / "store")).entries()] == ["shape"]


def test_what_a_dead_recorder_left_in_the_spool_expires(tmp_path, monkeypatch):
    with keeping(tmp_path / "store", tmp_path) as writer:
        writer.begin("unfinished").add(1, call())
    home = writer.spool.folder.parent
    assert directory.collect(home, CONFIG) == 0
    move_clock(monkeypatch, 73 * HOUR)
    assert directory.collect(home, CONFIG) == 1 and not list(home.iterdir())


def test_a_stored_file_is_never_overwritten(store, tmp_path):
    with keeping(store, tmp_path) as writer:
        record(writer), record(writer)
    opened = store_at(store)
    opened.put(opened.entries()[0], b"other")
    assert len(stored(store)) == 2


@pytest.mark.s3
def test_a_bucket_that_refuses_gives_a_short_error_and_loses_nothing(bucket, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(StoreError, match=r"\A[^\n<]*SignatureDoesNotMatch\Z"):
            store_at(bucket).entries()
        with keeping(bucket, tmp_path) as writer:
            record(writer)
    with keeping(bucket, tmp_path):
        pass
    assert len(stored(bucket)) == 1


def test_replicas_share_a_spool_without_taking_each_others_runs(tmp_path):
    with keeping(tmp_path / "store", tmp_path) as first:
        draft = first.begin("one")
        draft.add(1, call())
        until(lambda: first.monitor.counts["calls", ""])
        with keeping(tmp_path / "store", tmp_path):
            pass
        draft.end(Outcome(failed=True), "test", {})
    assert [(run.complete, len(run.calls)) for run in stored(tmp_path / "store")] == [(True, 1)]


def test_a_recorder_whose_spool_cannot_be_made_still_stores_runs(tmp_path, capfd):
    (tmp_path / "spool").write_text("in the way")
    with keeping(tmp_path / "store", tmp_path) as writer:
        assert record(writer).result(10).kept
    assert len(stored(tmp_path / "store")) == 1 and "--spool DIR" in capfd.readouterr().err


def test_a_torn_journal_gives_its_whole_calls_under_todays_tier(tmp_path):
    with keeping(tmp_path / "store", tmp_path) as writer:
        draft = writer.begin("one")
        draft.add(1, call()), draft.add(2, call())
    (journal,) = (tmp_path / "spool").rglob("*.run")
    journal.write_bytes(journal.read_bytes()[:-3])
    with keeping(tmp_path / "store", tmp_path, config.parse({"store": {"tier": "shape"}})):
        pass
    (run,) = [sources.read(name, CONFIG, None) for name in sources.find([str(tmp_path / "store")], CONFIG)]
    assert (run.run.tier, run.outcome, len(run.calls)) == ("shape", None, 1)


@pytest.mark.parametrize("policy", [{"tier": "full"}, {"tier": "shape"}])
def test_a_full_spool_gives_up_held_runs_first_and_then_calls(tmp_path, policy):
    settings = config.parse({"store": policy | {"sample": 0}})
    with keeping(tmp_path / "store", tmp_path, settings, spool=200_000, memory=100_000) as writer:
        for number in range(5):
            record(writer, f"passed-{number}", failed=False, size=30_000)
        assert record(writer, "too-large", size=150_000).result(10).kept
        assert writer.room.used <= 100_000
        assert [bool(writer.revise(f"passed-{n}", None, False).result(10)) for n in (1, 2)] == [False, True]
    assert (writer.monitor.counts["dropped", "held run"], writer.monitor.counts["dropped", "call"]) == (2, 1)
    (name,) = sources.find([str(tmp_path / "store")], CONFIG)
    assert sources.read(name, CONFIG, None).outcome.lost == 1
    assert writer.room.used == 0


def test_a_disk_that_hangs_stalls_nobody_and_takes_bounded_memory(tmp_path, capfd):
    release = threading.Event()
    with keeping(tmp_path / "store", tmp_path, queue=100_000) as writer:
        writer.submit(release.wait)
        draft = writer.begin("one")
        for step in range(1, 11):
            draft.add(step, call(answer=bytes(30_000)))
        draft.end(Outcome(failed=True), "test", {})
        release.set()
    assert [(len(run.calls), run.outcome.lost) for run in stored(tmp_path / "store")] == [(4, 6)]
    assert "dropped a call: the spool is not keeping up (6 so far)" in capfd.readouterr().err


def test_a_store_that_hangs_fills_only_the_outbox(tmp_path, monkeypatch):
    release, put = threading.Event(), uploader.Uploader._put
    monkeypatch.setattr(uploader.Uploader, "_put", lambda *given: release.wait() and put(*given))
    with keeping(tmp_path / "store", tmp_path, spool=200_000) as writer:
        for number in range(4):
            receipt = record(writer, str(number), size=40_000).result(10)
            assert (receipt.kept, receipt.dropped) == (number < 2, number >= 2)
            until(lambda: is_encoded(writer))
        assert writer.uploader.room.used <= 100_000
        release.set()
    assert (len(stored(tmp_path / "store")), writer.monitor.counts["dropped", "cassette"]) == (2, 2)


def test_a_run_that_cannot_be_shaped_is_still_stored_in_full(tmp_path, monkeypatch):
    data = FileEncoder.data
    monkeypatch.setattr(FileEncoder, "data", lambda self, run, tier: data(self, run, tier) if tier == "full" else 1 / 0)
    with keeping(tmp_path / "store", tmp_path) as writer:
        record(writer)
    assert (len(stored(tmp_path / "store")), writer.monitor.counts["dropped", "cassette"]) == (1, 1)


def at_operation(patch, number, act):
    """Calls `act` in place of the file operation with this number, counted over the recorder's threads."""
    counter = itertools.count()

    def wrapped(real):
        def operation(*given, **named):
            if threading.current_thread() is not threading.main_thread() and next(counter) == number:
                act()
            return real(*given, **named)

        return operation

    for name in ("open", "pwrite", "fsync", "replace", "unlink", "mkdir", "listdir"):
        patch.setattr(os, name, wrapped(getattr(os, name)))
    for module in (builtins, io):
        patch.setattr(module, "open", wrapped(module.open))
    return counter


def held_and_then_kept(writer):
    record(writer, failed=None)
    return writer.revise("one", True, False).result(10)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO, errno.EACCES])
def test_whichever_operation_fails_the_run_is_stored_or_its_loss_is_counted(tmp_path, monkeypatch, code):
    def fail():
        raise OSError(code, os.strerror(code))

    with keeping(tmp_path / "warm", tmp_path) as writer:  # so that no import is among the operations
        record(writer)
    monkeypatch.setattr(encoder, "_PAUSE", 0)
    whole = 0
    for number in itertools.count():
        folder = tmp_path / str(number)
        (folder / "store").mkdir(parents=True)
        with monkeypatch.context() as patch:
            counter = at_operation(patch, number, fail)
            with keeping(folder / "store", folder) as writer:
                receipt = held_and_then_kept(writer)
                until(lambda: is_encoded(writer))
        with keeping(folder / "store", folder):
            pass
        runs, counts = stored(folder / "store"), writer.monitor.counts
        if receipt is None:
            assert counts["dropped", "held run"] == 1, number
        else:
            (run,) = runs
            assert len(run.calls) == 2 - run.outcome.lost == 2 - counts["dropped", "call"], number
            assert run.outcome.lost or KEY not in repr(list(run.calls)), number
            whole += run.complete
        if next(counter) <= number:
            break
    assert whole > 25


def killed_at_each_operation(folder):
    """In a process of its own, since it forks. Each child marks its receipt with a file."""
    with keeping(folder / "warm", folder) as writer:
        record(writer)
    for number in itertools.count():
        own = folder / str(number)
        (own / "store").mkdir(parents=True)
        if not os.fork():
            at_operation(pytest.MonkeyPatch(), number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            with keeping(own / "store", own) as writer:
                record(writer).result(10)
                (own / "receipt").touch()
            os._exit(0)
        if not os.wait()[1]:
            return


def test_wherever_a_recorder_is_killed_a_run_with_a_receipt_is_stored_whole(tmp_path):
    code = (
        "import runpy, sys, pathlib; runpy.run_path(sys.argv[1])['killed_at_each_operation'](pathlib.Path(sys.argv[2]))"
    )
    subprocess.run([sys.executable, "-c", code, __file__, tmp_path], cwd=Path(__file__).parents[3], check=True)
    endings = set()
    for folder in tmp_path.glob("[0-9]*"):
        with keeping(folder / "store", folder):
            pass
        runs = stored(folder / "store")
        endings.add(runs[0].complete if runs else None)
        assert len([path for path in folder.glob("s*/**/*") if path.is_file()]) == 2 * len(runs) <= 2, folder
        if (folder / "receipt").exists():
            assert (runs[0].complete, len(runs[0].calls)) == (True, 2) and KEY not in repr(list(runs[0].calls))
    assert endings == {None, False, True}
