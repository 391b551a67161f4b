"""Each request of each operation on a bucket fails in turn, in each way."""

import io
import os
import time
from contextlib import contextmanager

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import lines
from samerun_cassettes.model import Cassette, Outcome, Run
from samerun_cassettes.store import catalog, names, sources
from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.names import StoredFile
from samerun_cassettes.store.opening import store_at
from tests.harness.buckets import FAULTS, REFUSALS, URL, FaultyBucket
from tests.harness.calls import call

CONFIG = Config()
HOUR = 3600
NOW = int(time.time())


def entry(age, run_id="one", tier="full"):
    return StoredFile(NOW - age, names.digest(run_id), f"{age:012x}", tier, "failed", HOUR)


def saved(answer=b"ok", inexact=""):
    file = io.BytesIO()
    lines.write(file, Cassette(Run("one"), [call(answer=answer), call(answer=answer)], Outcome(inexact=inexact)))
    return file.getvalue()


@pytest.fixture
def s3(services, monkeypatch):
    return FaultyBucket(services, monkeypatch)


@pytest.fixture
def store(s3):
    return store_at(URL)


@contextmanager
def done_or_refused(fault, times):
    """A refusal is one line that names the store and S3's reason, and never the key id."""
    try:
        yield
    except SamerunError as error:
        said = str(error)
        assert said.startswith("cannot ") and URL in said and "\n" not in said and "fake-id" not in said
        assert REFUSALS.get(fault, "") in said
        assert times > 1 or fault not in (500, 503, "dropped", "lost"), "a passing fault is tried again"


@pytest.mark.parametrize("fault", [*FAULTS, "200"])
def test_a_write_is_whole_or_refused_and_can_be_repeated(s3, store, fault):
    s3.objects = {entry(2).key: b"older"}
    whole = s3.objects | {entry(1).key: b"data"}
    for _, times in s3.in_turn(fault, 1):
        with done_or_refused(fault, times):
            store.put(entry(1), b"data")
            assert s3.objects == whole
        s3.mend()
        store.put(entry(1), b"data")
        assert s3.objects == whole


def test_a_large_write_is_one_request_which_leaves_no_parts_behind(s3, store):
    store.put(entry(1), bytes(11 << 20))
    assert [method for method, _, _ in s3.requests] == ["PUT"]


@pytest.mark.parametrize("fault", [*FAULTS, "200"])
def test_a_cassette_is_read_whole_or_not_at_all(s3, store, fault):
    answer = os.urandom(3000)
    s3.objects = {entry(1).key: saved(answer)}
    for _, times in s3.in_turn(fault, 1):
        with done_or_refused(fault, times):
            read = sources.read(store.name(entry(1)), CONFIG, None)
            assert (read.complete, [one.response.body for one in read.calls]) == (True, [answer] * 2)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_listing_is_whole_or_refused(s3, store, fault):
    entries = sorted([entry(1), entry(2), entry(3), entry(4, tier="shape")])
    s3.objects = {one.key: b"" for one in entries}
    for _, times in s3.in_turn(fault, 3):
        with done_or_refused(fault, times):
            assert store.entries() == entries


@pytest.mark.parametrize("fault", FAULTS)
def test_collecting_deletes_only_what_has_expired_and_says_if_any_of_that_remains(s3, store, fault):
    expired, living = [entry(3 * HOUR), entry(2 * HOUR)], {entry(1).key: b"good"}
    s3.objects = {one.key: b"" for one in expired} | living
    for number, times in s3.in_turn(fault, 6):
        with done_or_refused(fault, times):
            assert (store.collect(CONFIG), s3.objects) == (expired, living)
        assert living.items() <= s3.objects.items()
        assert number < 4 or len(s3.objects) <= 2, "one refusal does not save the other"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_is_its_newest_cassette_or_an_error_however_often_it_is_asked_for(s3, fault, monkeypatch):
    for _, times in s3.in_turn(fault, 3):
        with s3.mended():
            s3.objects = {entry(2).key: saved(b"old")}
            runs = catalog.Catalog(URL, CONFIG, None)
        s3.objects[entry(1).key] = saved(b"new")
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda real=time.time: real() + 60)
            for _ in range(2):
                with done_or_refused(fault, times):
                    assert runs.load("one").calls[0].response.body == b"new"


def test_an_exact_cassette_is_preferred_to_a_newer_one_that_is_not(s3):
    s3.objects = {entry(2).key: saved(b"exact"), entry(1).key: saved(b"later", "a guess")}
    runs = catalog.Catalog(URL, CONFIG, None)
    assert (runs.load("one").calls[0].response.body, runs.load("other")) == (b"exact", None)


def test_a_cassette_that_is_not_there_is_an_error_and_deleting_it_is_none(store):
    with pytest.raises(StoreError, match="NoSuchKey"):
        store.get(entry(1))
    store.delete(entry(1))
    with pytest.raises(SamerunError, match="is a store, not one cassette"):
        sources.read(URL, CONFIG, None)


@pytest.mark.parametrize(
    ("url", "name", "value", "fault"),
    [
        ("s3:///claims", "AWS_REGION", "us-east-1", "names no bucket"),
        ("gs://runs", "AWS_REGION", "us-east-1", "is not a store"),
        (URL, "AWS_ENDPOINT_URL", "s3.example.test", "AWS_ENDPOINT_URL is not a URL"),
    ],
)
def test_a_store_that_is_misspelled_is_refused_before_any_request(s3, monkeypatch, url, name, value, fault):
    monkeypatch.setenv(name, value)
    with pytest.raises(StoreError, match=fault):
        store_at(url)
    assert not s3.requests
