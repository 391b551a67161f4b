"""What each release wrote still opens, matches the same requests, and gives the same answers.

`make_samples.py` wrote the samples. If a test here fails, mend the product: a sample is never rewritten.
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness.commands import free_ports, until
from tests.released import agent

CALLS = {"format_1": 10, "format_2": 9}  # of 12 requests, since telemetry is skipped
INHERITED = {"format_1": 0, "format_2": 2}  # a later run also holds the tokens that its process fetched before
CHANGED_STEP = 3


def changed(samerun):
    """The recorded requests with one more message in a model call, which even a shape notices."""
    requests = samerun.json("requests/recorded.json")
    body = json.loads(requests[CHANGED_STEP - 1]["body"])
    body["messages"].append({"role": "user", "content": "And another thing"})
    requests[CHANGED_STEP - 1]["body"] = json.dumps(body)
    return requests


def assert_diverged(answers):
    assert (len(answers), answers[-1]["status"]) == (CHANGED_STEP, 599)
    divergence = json.loads(answers[-1]["body"])["divergence"]
    assert (divergence["kind"], divergence["step"]) == ("changed", CHANGED_STEP)


def replay(samerun, requests, *arguments, port=None):
    """The exit code, and the answers that the agent got."""
    (samerun.folder / "requests.json").write_text(json.dumps(requests))
    command = [sys.executable, agent.__file__, "requests.json", "got.json"]
    if port:
        arguments, command = [*arguments, f"--trigger=http://127.0.0.1:{port}"], [*command, port]
    done = samerun("replay", *arguments, "--", *command)
    print(done.stderr)
    return done.returncode, samerun.json("got.json")


def listed(samerun, *arguments):
    return {row["run"]: row for row in json.loads(samerun("ls", *arguments, "--json").stdout)}


def assert_served(samerun, store, runs, answers):
    server = samerun.serve("replay", store)
    for run in runs:
        for name in ("replayed", "recorded"):
            got = agent.send(samerun.json(f"requests/{name}.json"), server.url, server.certificate, run)
            assert got == samerun.json(f"answers/{answers.format(run=run)}.json")
            assert agent.end(server.url, run)["verdict"] == "matched"
        assert_diverged(agent.send(changed(samerun), server.url, server.certificate, run))


@pytest.fixture(autouse=True, params=CALLS)
def release(request, tmp_path, services):
    """Commands work on copies, and no call of theirs reaches a service."""
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path, dirs_exist_ok=True)
    yield request.param
    assert not services.seen


@pytest.mark.parametrize(("name", "tier"), [("full", "full"), ("shape", "shape"), ("encrypted", "full")])
def test_a_cassette_opens_matches_and_diverges(samerun, release, name, tier):
    file = [f"{name}.cassette", "--identity=identity.txt"] if name == "encrypted" else [f"{name}.cassette"]
    shown = json.loads(samerun("show", *file, "--json").stdout)
    assert (shown["tier"], shown["complete"], shown["exit_code"], len(shown["calls"])) == (
        tier,
        True,
        0,
        CALLS[release],
    )
    assert list(shown["labels"]) == ["order"]
    assert replay(samerun, samerun.json("requests/replayed.json"), *file) == (0, samerun.json(f"answers/{tier}.json"))
    code, answers = replay(samerun, changed(samerun), *file)
    assert code == 99
    assert_diverged(answers)


def test_a_store_is_listed_and_served(samerun, release):
    rows = listed(samerun, "store")
    assert {run: (row["tier"], row["outcome"], row["calls"], row["labels"]) for run, row in rows.items()} == {
        "reported": ("full", "failed", CALLS[release], {"order": "4711"}),
        "ingress": ("full", "failed", CALLS[release] + INHERITED[release], {}),
    }
    assert_served(samerun, "store", rows, "full")


def test_a_store_is_served_from_its_shapes_once_the_full_cassettes_are_gone(samerun):
    shutil.rmtree(samerun.folder / "store" / "full")
    assert_served(samerun, "store", ["reported", "ingress"], "shape-{run}")


@pytest.mark.parametrize(("tier", "answers"), [("full", "full"), ("shape", "shape-ingress")])
def test_an_ingress_run_is_triggered(samerun, tier, answers):
    [file] = samerun.folder.glob(f"store/{tier}/*-{digest('ingress')}-*")
    [port] = free_ports(1)
    assert replay(samerun, samerun.json("requests/replayed.json"), file, port=port) == (
        0,
        samerun.json(f"answers/{answers}.json"),
    )


def digest(text):
    """How a run is named in a store, and a store in a spool."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def test_a_spool_left_by_a_crash_is_recovered(samerun, release):
    store = samerun.folder / "recovered"
    shutil.copytree(samerun.folder / "spool", samerun.folder / "left" / digest(os.path.realpath(store)))
    # A journal has no lifetime in its name: the recorder that finds it applies its own.
    (samerun.folder / "long.yaml").write_text("store: {retain: {full: 365000d, shape: 365000d}}")
    recorder = samerun.serve("record", "--store", store, "--spool=left", "--config=long.yaml")
    until(lambda: len(list(store.glob("*/*.cassette"))) == 6)
    recorder.terminate()
    assert recorder.wait() == 0

    rows = listed(samerun, store)
    assert {run: (row["tier"], row["outcome"], row["calls"], row["labels"]) for run, row in rows.items()} == {
        "sealed": ("full", "failed", CALLS[release], {"order": "4711"}),
        "finished": ("full", "failed", CALLS[release] + INHERITED[release], {"order": "4711"}),
        "in-flight": ("full", "unfinished", CALLS[release], {}),
    }
    full, shape = sorted(samerun.folder.glob("spool/*/*/*.cassette"))
    for sealed in (full, shape):
        assert (store / sealed.parent.name / sealed.name).read_bytes() == sealed.read_bytes()
    assert_served(samerun, store, rows, "full")
