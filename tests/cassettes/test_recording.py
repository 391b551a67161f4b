"""A recording under faults: the good file that was there before is never lost."""

import errno
import itertools
import os

import pytest

from samerun_cassettes import config
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import atomic, files
from samerun_cassettes.model import Outcome
from samerun_cassettes.recording import Recording, new_run
from tests.harness.calls import call, request, run

KEY = "test-key-0123456789abcdef"
OLD = run("https://old.test/")


@pytest.fixture(params=["run.cassette", "run.yaml"])
def target(request, tmp_path):
    files.write(tmp_path / request.param, OLD, Config())
    return tmp_path / request.param


def record(target, *calls, settings=None):
    recording = Recording(target, new_run({}), settings or Config())
    for step, one in enumerate(calls, 1):
        recording.add(step, one)
    return recording


def test_a_second_recording_replaces_the_first_whole(target):
    assert record(target, call()).finish(Outcome(0))
    assert (list(files.read(target, None).calls), os.listdir(target.parent)) == ([call()], [target.name])


def test_until_it_is_finished_a_recording_lies_beside_its_target_and_can_be_read(tmp_path):
    recording = record(tmp_path / "run.cassette", call(), call())
    (beside,) = tmp_path.iterdir()
    assert (len(files.read(beside, None).calls), files.read(beside, None).complete) == (2, False)
    with pytest.raises(CassetteError, match=f"an unfinished recording lies beside it: {beside}"):
        files.read(tmp_path / "run.cassette", None)
    recording.discard()


def test_a_key_that_is_seen_late_goes_from_earlier_calls(target):
    record(target, call(answer=KEY), call(request(x_api_key=KEY))).finish(Outcome(0))
    assert files.read(target, None).calls[0].response.body == b"samerun-redacted"


def test_an_empty_recording_replaces_nothing(target):
    assert not record(target).finish(Outcome(0))
    assert (files.read(target, None), os.listdir(target.parent)) == (OLD, [target.name])


def test_a_recording_that_lost_a_call_replaces_nothing(target):
    recording = record(target, call())
    recording.lose("too large")
    with pytest.raises(CassetteError, match=r"left as it was.*too large.*\.unfinished"):
        recording.finish(Outcome(0))
    assert files.read(target, None) == OLD


def test_a_run_that_calls_a_host_of_tier_none_leaves_nothing(tmp_path):
    settings = config.parse({"hosts": {"letters.test": {"tier": "none"}}})
    recording = record(tmp_path / "run.cassette", call(), call("https://letters.test/"), call(), settings=settings)
    assert (recording.finish(Outcome(0)), os.listdir(tmp_path)) == (False, [])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [errno.ENOSPC, errno.EIO, errno.EACCES, Killed])
def test_each_file_operation_may_fail_in_turn(target, monkeypatch, fault):
    calls = [call(answer=KEY), call(request(x_api_key=KEY)), call()]  # the late key makes it write the file twice
    real_create = atomic.create_beside
    for failing in itertools.count():
        count = itertools.count()

        def faulty(operation, count=count, failing=failing):
            def attempt(*arguments):
                if next(count) == failing:
                    raise Killed if fault is Killed else OSError(fault, os.strerror(fault))
                return operation(*arguments)

            return attempt

        def create(*arguments, faulty=faulty):
            path, file = faulty(real_create)(*arguments)
            file.write = faulty(file.write)
            return path, file

        with monkeypatch.context() as patch:
            patch.setattr(atomic, "create_beside", create)
            patch.setattr(os, "fsync", faulty(os.fsync))
            patch.setattr(os, "replace", faulty(os.replace))
            try:
                record(target, *calls).finish(Outcome(0))
            except CassetteError as error:
                assert os.strerror(fault) in str(error)
            except Killed:
                pass
            else:
                break
        assert files.read(target, None) == OLD
    assert failing > 15
    assert next(count) <= failing, "a fault went unreported"
    assert len(files.read(target, None).calls) == 3


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_a_finished_conversation_is_packed_tighter_if_the_disk_allows(tmp_path, monkeypatch, disk_is_full):
    def refuse(target):
        raise OSError(errno.ENOSPC, "No space left on device")

    history = itertools.accumulate(str(number**60) for number in range(100, 300))
    calls = [call(request(body=text.encode())) for text in history]
    recording = record(tmp_path / "run.cassette", *calls)
    flushed = next(tmp_path.iterdir()).stat().st_size
    if disk_is_full:
        monkeypatch.setattr(atomic, "replacing", refuse)
    assert recording.finish(Outcome(0))
    assert list(files.read(tmp_path / "run.cassette", None).calls) == calls
    assert [path.stat().st_size < flushed for path in tmp_path.iterdir()] == [not disk_is_full]
