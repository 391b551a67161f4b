"""What is read of a store to find, list or expire a few runs. `python -m benchmarks store` has the times."""

import json
import os
import time

import pytest
from click.testing import CliRunner

from samerun.cli import samerun as cli
from samerun_cassettes.store import catalog, names, tree
from samerun_cassettes.store.opening import store_at
from tests.cassettes.store.test_bucket_faults import CONFIG, HOUR, saved
from tests.harness import buckets

DAY = 24 * HOUR


def entry(age, run_id="one", token="0" * 12, lifetime=365 * DAY):
    return names.StoredFile(int(time.time()) - age, names.digest(run_id), token, "full", "failed", lifetime)


def answer(runs, run_id="one"):
    return runs.load(run_id).calls[0].response.body


@pytest.fixture
def s3(services, monkeypatch):
    """A bucket with 1,000 runs of 60 days ago, which take ten pages."""
    bucket = buckets.FaultyBucket(services, monkeypatch)
    monkeypatch.setattr(buckets, "_PAGE", 100)
    keys = [entry(60 * DAY + number, f"old-{number}").key for number in range(1000)]
    bucket.objects = dict.fromkeys(keys, saved(b"old"))
    return bucket


@pytest.fixture(params=["folder", "bucket"])
def store(request, tmp_path):
    if request.param == "bucket":
        request.getfixturevalue("s3")
    return store_at(buckets.URL if request.param == "bucket" else str(tmp_path))


def later_pages(s3):
    return sum("continuation-token" in path for _, path, _ in s3.requests)


@pytest.mark.parametrize("age", [0, HOUR, 20 * DAY])
def test_a_run_is_found_and_listed_without_the_runs_long_before_it(s3, age):
    s3.objects[entry(age).key] = saved(b"wanted")
    assert answer(catalog.Catalog(buckets.URL, CONFIG, None)) == b"wanted"
    listed = CliRunner().invoke(cli, ["ls", buckets.URL, f"--since={age + 60}s", "--json"]).output
    assert ([row["run"] for row in json.loads(listed)], later_pages(s3)) == (["one"], 0)


def test_unknown_ids_share_one_listing_of_the_old_runs_and_hide_no_new_one(s3, monkeypatch):
    monkeypatch.setattr(catalog, "_FILES_A_SECOND", 10)
    runs = catalog.Catalog(buckets.URL, CONFIG, None)
    assert (runs.load("one"), later_pages(s3)) == (None, 9)
    s3.requests.clear()
    assert (runs.load("other"), answer(runs, "old-7"), later_pages(s3)) == (None, b"old", 0)
    s3.objects[entry(0).key] = saved(b"new")
    assert answer(runs) == b"new"


def test_a_revision_is_served_in_place_of_the_file_that_it_replaced(store):
    first = entry(HOUR)
    store.put(first, saved(b"first"))
    runs = catalog.Catalog(store.location, CONFIG, None)
    assert answer(runs) == b"first"
    store.put(first._replace(token=names.revised(first.token)), saved(b"revised"))
    store.delete(first)
    assert answer(runs) == b"revised"


def test_an_exact_cassette_is_found_far_behind_one_that_is_not(store):
    store.put(entry(0), saved(b"later", "a guess"))
    store.put(entry(90 * DAY), saved(b"exact"))
    assert answer(catalog.Catalog(store.location, CONFIG, None)) == b"exact"


def test_a_listing_begins_with_the_very_second_that_is_asked_for(store):
    before, first = entry(0)._replace(started=2_000_000_000), entry(0)._replace(started=2_000_000_001)
    store.put(before, b""), store.put(first, b"")
    assert store.entries(first.started + 0.5) == [first]
    assert store.entries(-1e30, first.digest) == [before, first]


def test_a_short_collection_takes_all_that_is_older_than_the_living(store):
    expired = [entry(400 * DAY - number) for number in range(5)]
    brief = entry(HOUR, lifetime=60)
    for one in (*expired, entry(DAY), entry(DAY + 1), brief):
        store.put(one, b"")
    assert store.collect(CONFIG, most_living=2) == expired
    assert store.collect(CONFIG) == [brief]


def test_a_short_collection_does_not_list_the_rest(s3):
    assert (store_at(buckets.URL).collect(CONFIG, most_living=50), later_pages(s3)) == ([], 0)


def test_a_folder_is_read_again_only_when_it_has_changed(tmp_path, monkeypatch):
    store, read = store_at(str(tmp_path)), []
    store.put(entry(HOUR), saved(b"first"))
    monkeypatch.setattr(tree, "_COARSEST_CLOCK", 0.02)
    time.sleep(0.05)
    runs = catalog.Catalog(store.location, CONFIG, None)
    monkeypatch.setattr(os, "listdir", lambda path, real=os.listdir: read.append(path) or real(path))
    assert (answer(runs), runs.load("other"), read) == (b"first", None, [])
    store.put(entry(DAY, "other"), saved(b"copied in"))
    assert answer(runs, "other") == b"copied in"
