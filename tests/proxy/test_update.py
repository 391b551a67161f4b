"""`samerun test --update`."""

import json
import re

import pytest
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files, rewriting
from samerun_cassettes.model import Call, Cassette, Outcome, Request, Response, Run
from samerun_cassettes.revision import Made, revised

AGENT = 'curl -fsS -d "$PROMPT" https://model.test/ask && curl -fsS https://tool.test/$1 && exit ${CODE:-0}'


def run_of(claim, prompt="old", exit_code=0):
    asked = {"request": {"method": "POST", "url": "https://model.test/ask", "body": prompt}, "response": {"body": "hm"}}
    fields = {"labels": {"claim": claim}, "time": "2026-01-02T03:04:05Z", "outcome": {"exit_code": exit_code}}
    return [asked, f"https://tool.test/{claim}"], fields


@pytest.fixture
def suite(samerun):
    def add(claim, **options):
        calls, fields = run_of(claim, **options)
        return samerun.folder / samerun.cassette(*calls, name=f"suite/{claim}.yaml", **fields)

    def run(*flags, agent=AGENT, **env):
        done = samerun(
            "test", "suite", *flags, "--report=report.json", "--", "sh", "-c", agent, "sh", "{claim}", env=env
        )
        done.verdicts = [entry["verdict"] for entry in samerun.json("report.json")["cassettes"]]
        return done

    run.add = add
    return run


def test_one_command_renews_what_differs_and_a_second_does_nothing(suite, services):
    stale, fresh = suite.add("a"), suite.add("b", prompt="new")
    before = fresh.read_bytes()
    done = suite("--update", "--live=model.test", PROMPT="new")
    assert (done.returncode, done.verdicts) == (0, ["updated", "passed"]), done.stderr
    assert "about 1 call of 1 cassette will go live to model.test" in done.stderr
    assert ([one.host for one in services.seen], fresh.read_bytes()) == (["model.test"], before)
    run = files.read(stale, None).run
    assert (run.labels, run.time, run.defaults) == ({"claim": "a"}, "2026-01-02T03:04:05Z", 2)
    written = stale.stat().st_mtime_ns
    assert suite("--update", "--live=model.test", PROMPT="new").verdicts == ["passed", "passed"]
    assert (len(services.seen), stale.stat().st_mtime_ns) == (1, written)


def test_a_fixed_incident_becomes_a_test_that_fails_when_the_fix_is_reverted(suite):
    suite.add("a", exit_code=3)
    fixed = "curl -fsS -d old https://model.test/ask"
    assert suite("--update", agent=fixed).verdicts == ["updated"]
    assert suite(agent=fixed).verdicts == ["passed"]
    assert suite(PROMPT="old", CODE="3").returncode == 99


def test_a_cassette_stays_as_it_was_if_the_new_run_is_worse_or_its_live_host_fails(suite, services):
    paths = [suite.add("a"), suite.add("b", exit_code=3)]
    before = [path.read_bytes() for path in paths]
    done = suite("--update", agent="true")
    assert (done.verdicts, "made only 0 of 2" in done.stderr) == (["not-updated"] * 2, True)
    done = suite("--update", PROMPT="old", CODE="3")
    assert (done.verdicts, "had passed, and fails now" in done.stderr) == (["not-updated", "passed"], True)
    services.routes["/ask"] = lambda handler: handler.reply(status=503)
    done = suite("--update", "--live=model.test", PROMPT="new")
    assert (done.returncode, done.verdicts, "model.test answered 503" in done.stderr) == (99, ["not-updated"] * 2, True)
    assert [path.read_bytes() for path in paths] == before


def test_a_store_and_another_tools_file_are_never_written(samerun, suite):
    samerun("record", "--store=suite", "--sample=1", "--label=claim=a", "--", "curl", "-s", "https://tool.test/a")
    vcr = "interactions: [{request: {method: GET, uri: 'https://tool.test/a'}, response: {status: {code: 200}}}]"
    (samerun.folder / "vcr.yaml").write_text(vcr)
    done = samerun(
        "test", "suite", "vcr.yaml", "--update", "--live=tool.test", "--", "curl", "-s", "https://tool.test/b"
    )
    assert (done.returncode, "lies in a store" in done.stderr, "does not write" in done.stderr) == (99, True, True)
    assert (samerun.folder / "vcr.yaml").read_text() == vcr


def call(name, at=None, took=0.0):
    return Call(Request("GET", f"https://a.test/{name}"), Response(200), at=at, took=took)


def test_a_new_call_takes_the_times_of_the_one_it_replaces_and_moves_only_what_it_must():
    old = Cassette(Run(), [call("a", 0, 1), call("b", 1.1, 1), call("c", 1.2, 2), call("d", 9, 1), call("unused", 11)])
    made = [
        Made(0, 5, None, call("a", 0, 5)),
        Made(5, 7, None, call("new", 5, 2)),
        Made(7, 7.1, 2, None),
        Made(7.2, 7.3, 3, None),  # it came after b in the replay, and beside it in the recording
        Made(8, 8.1, 4, None),
    ]
    new = revised(old, made, Outcome(0, False), Config())
    times = [(one.request.path, one.at, one.took) for one in new.calls]
    assert times == [("/a", 0, 1), ("/new", 1.001, 2), ("/b", 3.002, 1), ("/c", 3.002, 2), ("/d", 9, 1)]


WRITTEN = """# Claim a, by hand.
samerun: 1
labels: {claim: a}  # for the command
calls:
  # The model is asked first.
  - request: {method: POST, url: "https://model.test/ask", body: old}
    response: &fine {body: hm}

  # Then the tool.
  - request: {url: "https://tool.test/a"}
    response:
      body: |
        two
        lines
  - {request: {url: "https://tool.test/b"}, response: *fine}
# The end.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_changes_only_where_the_run_did(tmp_path, newline):
    (path := tmp_path / "run.yaml").write_text(WRITTEN, newline=newline)
    old = files.read(path, Config())
    new = Cassette(replace(old.run, defaults=2), [call("new"), *list(old.calls)[1:]], Outcome(0))
    rewriting.rewrite(path, old, new, Config())
    assert list(files.read(path, None).calls) == new.calls
    gone = set(WRITTEN.split("\n")) - set(path.read_bytes().decode().split(newline))
    assert {line.split(":")[0].strip() for line in gone} == {"samerun", "- request", "response", "- {request"}
    assert len(gone) == 4


def test_the_review_names_each_run_that_answered_otherwise(samerun, services):
    def answer(text):
        return {"content": [{"type": "text", "text": text}], "usage": {"input_tokens": 7, "output_tokens": 2}}

    def asked(system, claim):
        return {"model": "m", "system": system, "messages": [{"role": "user", "content": claim}]}

    for claim in "abcde":
        request = {"method": "POST", "url": "https://model.test/v1/messages", "json": asked("old", claim)}
        samerun.cassette(
            {"request": request, "response": {"json": answer("pay")}}, name=f"s/{claim}.yaml", labels={"c": claim}
        )
    services.routes["/v1/messages"] = lambda handler: handler.reply(
        answer("refuse" if b'"e"' in handler.body else "pay")
    )
    agent = ["curl", "-fsS", "--json", json.dumps(asked("new", "{c}")), "https://model.test/v1/messages"]
    done = samerun("test", "s", "--update", "--live=model.test", "--report=review.html", "--", *agent)
    assert done.returncode == 0, done.stderr
    assert "updated  s/e.yaml: it gave another answer" in done.stderr
    assert re.search(r"\n4 +same-result +model.test +\$.system\n1 +answered-otherwise", done.stderr), done.stderr
    assert 'the last answer was "pay", is now "refuse"' in done.stderr
    assert "tokens in the updated runs: 35" in done.stderr
    assert (samerun.folder / "review.html").read_text().count("What the update changed") == 5
