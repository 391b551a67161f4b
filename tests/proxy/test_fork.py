"""`samerun fork` and `samerun diff`."""

import json

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.forking import Branch, Setting
from samerun_cassettes.formats import files
from samerun_cassettes.model import Parent
from tests.harness.calls import call, run
from tests.harness.commands import fetch, python

AGENT = python("""
import json, sys, urllib.request as http
http.urlopen("https://claims.test/")
area = json.load(http.urlopen("https://ocr.test/"))["area"]
asked = http.Request("https://model.test/", json.dumps({"model": "m", "area": area}).encode(), {"x-api-key": "hunter2"})
print(http.urlopen(asked).read())
sys.exit(area < 1000)
""")


@pytest.fixture
def incident(samerun):
    ocr = {"request": {"url": "https://ocr.test/"}, "response": {"json": {"area": 205}}}
    model = {
        "request": {"method": "POST", "url": "https://model.test/", "json": {"model": "m", "area": 205}},
        "response": {},
    }
    return samerun.cassette(
        "https://claims.test/", ocr, model, run="run-1", labels={"a": "b"}, outcome={"exit_code": 1}
    )


def test_a_changed_answer_goes_on_live_and_the_new_cassette_replays(samerun, services, incident):
    done = samerun("fork", incident, "--at=2", "--response", "$.area=2050", "-o", "fork.cassette", "--", *AGENT)
    assert (done.returncode, [(seen.host, json.loads(seen.body)["area"]) for seen in services.seen]) == (
        0,
        [("model.test", 2050)],
    )
    fork = files.read(samerun.folder / "fork.cassette", None)
    assert (fork.run.parent, fork.run.labels, "hunter2" in repr(list(fork.calls))) == (
        Parent("run-1", 2),
        {"a": "b"},
        False,
    )
    replayed = samerun("replay", "fork.cassette", "--", *AGENT)
    assert (replayed.returncode, replayed.stdout, len(services.seen)) == (0, done.stdout, 1)

    diff = samerun("diff", incident, "fork.cassette")
    assert (diff.returncode, diff.stdout.splitlines()[:2]) == (
        99,
        ["step 2, ocr.test  answer", "  $.area was 205, is now 2050"],
    )
    assert "the exit code was 1, is now 0" in diff.stdout
    assert samerun("diff", incident, incident).returncode == 0


def test_changed_requests_reach_the_service_and_the_same_agent_replays_the_fork(samerun, services, incident):
    done = samerun("fork", incident, "--at=3", "--request", '$.model="other"', "-o", "fork.yaml", "--", *AGENT)
    assert [json.loads(seen.body) for seen in services.seen] == [{"model": "other", "area": 205}]
    replayed = samerun("replay", "fork.yaml", "--", *AGENT)
    assert (replayed.returncode, replayed.stdout) == (1, done.stdout)


@pytest.mark.parametrize("urls", [["https://claims.test/other"], ["https://claims.test/"], ["https://model.test/"]])
def test_a_run_that_leaves_the_recording_before_the_fork_stays_offline_and_writes_nothing(
    samerun, services, incident, urls
):
    done = samerun("fork", incident, "--at=3", "-o", "fork.cassette", "--", *fetch(*urls))
    assert (done.returncode, services.connections, list(samerun.folder.glob("fork*"))) == (99, 0, [])


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--at=9"], 125, "no step 9"),
        (["--at=2", "--response=$.aera=1"], 125, "step 2 has no $.aera"),
        (["--at=2", "--request=$.modle=1"], 125, "no request in the run has $.modle"),
        (["--at=2", "--request=$.model=other"], 2, "is not PATH=JSON"),
    ],
)
def test_a_fork_that_would_change_nothing_is_refused_before_the_agent_starts(samerun, incident, flags, code, message):
    done = samerun("fork", incident, *flags, "-o", "fork.cassette", "--", "echo", "ran")
    assert (done.returncode, done.stdout, message in done.stderr) == (code, "", True)


def test_a_setting_may_have_equals_signs_on_both_sides():
    assert Setting.parse('$.a[?@.n==1].b="x=1"') == ("$.a[?@.n==1].b", "x=1")


def test_only_later_calls_that_overlapped_the_trunk_may_go_live_before_it_is_done():
    calls = [call(f"https://{host}.test/", {"n": 1}, at=at, took=2) for host, at in (("a", 0), ("b", 1), ("c", 9))]
    assert [host for host, _ in Branch(run(*calls), 1, [Setting("$.n", 2)], []).alongside(Config())] == ["b.test"]


def test_diff_names_calls_that_only_one_run_has(samerun):
    short, long = (
        samerun.cassette("https://a.test/", name="a.yaml"),
        samerun.cassette("https://a.test/", "https://b.test/x"),
    )
    assert 'the call was absent, is now "GET b.test/x"' in samerun("diff", short, long).stdout


def test_a_fork_does_not_replace_its_parent(samerun, incident):
    done = samerun("fork", incident, "--at=1", "-o", incident, "--", *AGENT)
    assert (done.returncode, "would be lost" in done.stderr) == (2, True)
