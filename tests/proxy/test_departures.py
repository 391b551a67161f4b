"""`--stub`, `--live` with real credentials, and `-o` with either."""

import json
import shlex

import pytest

from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Request, Response
from samerun_cassettes.privacy import going_live
from tests.harness.commands import fetch, python

TOKEN = "real-0fKq83hZpLw2Xc7Vb1Nm"
WITH_TOKEN = """
import json, sys, urllib.request as web
token = json.load(web.urlopen("https://auth.test/token", b"grant_type=client_credentials"))["access_token"]
for path in sys.argv[1:]:
    web.urlopen(web.Request(f"https://tool.test/{path}", headers={"authorization": f"Bearer {token}"})).read()
"""


def post(url, body, answer):
    return {"request": {"method": "POST", "url": url, "json": body}, "response": {"body": answer}}


@pytest.fixture
def refund(samerun):
    calls = [post("https://pay.test/refunds", {"amount": 5}, "paid"), "https://tool.test/done"]
    return samerun.cassette(*calls, outcome={"exit_code": 0})


def test_a_stub_gives_the_recorded_answer_and_sends_nothing_even_to_a_live_host(samerun, services, refund):
    agent = fetch('https://pay.test/refunds {"amount":7}', "https://tool.test/done")
    flags = ["--stub=POST pay.test/refunds", "--live=*", "--report=report.json", "-o", "new.yaml"]
    done = samerun("replay", refund, *flags, "--", *agent)
    report = samerun.json("report.json")
    assert (done.returncode, report["verdict"], done.stdout) == (98, "stubbed", "200 paid\n200 ok\n"), done.stderr
    assert report["departures"][0]["differences"] == [{"path": "$.amount", "recorded": 5, "replayed": 7}]
    assert "$.amount was 5, is now 7" in done.stderr
    assert (samerun("replay", "new.yaml", "--", *agent).returncode, services.connections) == (0, 0)


def test_a_stub_prefers_the_hosts_rule_and_leaves_the_rest_strict(samerun, refund):
    (samerun.folder / "samerun.yaml").write_text("hosts: {pay.test: {answer: {status: 201, body: ruled}}}")
    agent = fetch('https://pay.test/refunds {"amount":7}', 'https://pay.test/refunds {"amount":8}')
    done = samerun("replay", refund, "--stub=POST pay.test/*", "--", *agent)
    assert (done.returncode, done.stdout) == (99, "201 ruled\n" * 2)
    assert "tool.test #1): unused" in done.stderr


def test_a_stub_with_no_answer_to_give_says_how_to_give_one(samerun, refund):
    done = samerun("replay", refund, "--stub=* pay.test/*", "--", *fetch("https://pay.test/other"))
    assert (done.returncode, "answer: {status" in done.stderr) == (99, True)


def test_compare_shows_what_a_stub_was_asked_and_that_it_was_not_strict(samerun, services):
    cassette = samerun.cassette(post("https://pay.test/refunds", {"amount": 5}, "paid"), outcome={"exit_code": 1})
    arms = [f"curl -sS -d {shlex.quote(json.dumps({'amount': amount}))} https://pay.test/refunds" for amount in (5, 7)]
    baseline = shlex.join(["sh", "-c", f"{arms[0]}; exit 1"])
    flags = ["--stub=POST pay.test/*", "--repeat=1", "--report=report.json"]
    done = samerun("compare", cassette, "--baseline", baseline, "--candidate", arms[1], *flags)
    (entry,) = samerun.json("report.json")["cassettes"]
    assert (done.returncode, entry["verdict"], entry["strict"], services.connections) == (98, "fixed", False, 0)
    assert "not a strict replay: the candidate had a stub answer POST pay.test with $.amount = 7" in done.stderr


def test_a_live_call_has_a_real_credential_or_is_not_sent(samerun, services):
    def sent():
        seen, services.seen = services.seen, []
        return [(one.host, one.headers["authorization"]) for one in seen]

    services.routes["/token"] = lambda handler: handler.reply({"access_token": TOKEN})
    samerun("record", "--", *python(WITH_TOKEN, "a", "b"))
    token_call, tool_call, _ = sent()
    agent = python(WITH_TOKEN, "a", "new")
    stopped = samerun("replay", "run.cassette", "--live=tool.test", "--", *agent)
    assert (stopped.returncode, sent(), "Add --live auth.test" in stopped.stderr) == (99, [], True), stopped.stderr
    done = samerun("replay", "run.cassette", "--live=tool.test", "--live=auth.test", "-o", "new.yaml", "--", *agent)
    assert (done.returncode, sent()) == (98, [token_call, tool_call]), done.stderr
    assert TOKEN not in (samerun.folder / "new.yaml").read_text()
    assert [call.request.path for call in files.read(samerun.folder / "new.yaml", None).calls] == [
        "/token",
        "/a",
        "/new",
    ]

    assert samerun("fork", "run.cassette", "--at=3", "-o", "fork.cassette", "--", *agent).returncode == 0
    assert sent() == [token_call, tool_call]
    agent = python(WITH_TOKEN, "a", "b")
    assert "--allow 'POST auth.test/token'" in samerun("drift", "run.cassette", "--", *agent).stderr
    assert sent() == []
    samerun("drift", "run.cassette", "--allow=POST auth.test/token", "--", *agent)
    assert sent().count(tool_call) == 2


@pytest.mark.parametrize(
    ("method", "path", "body", "fetches"),
    [
        ("POST", "/oauth", b"grant_type=x", True),
        ("POST", "/v1/login", b"", True),
        ("POST", "/", b"Action=AssumeRole&Version=1", True),
        ("GET", "/config", b"", True),
        ("POST", "/v1/payment_intents", b"amount=5", False),
        ("POST", "/v2/payments/authorizations/7/capture", b"", False),
    ],
)
def test_only_a_call_that_is_for_a_credential_is_made_again(method, path, body, fetches):
    answer = Response(200, (("set-cookie", "id=samerun-redacted"),), b'{"client_secret": "samerun-redacted"}')
    assert going_live.fetches_credential(Call(Request(method, f"https://a.test{path}", (), body), answer)) == fetches


def test_a_stand_in_is_found_in_a_login_and_left_out_of_cookies():
    assert going_live.has_stand_in(
        Request("GET", "https://a.test/", (("Authorization", "Basic bWU6c2FtZXJ1bi1yZWRhY3RlZA=="),))
    )
    cookies = (("Cookie", "a=1; id=samerun-redacted"), ("cookie", "b=samerun-redacted"))
    assert not going_live.has_stand_in(Request("GET", "https://a.test/", cookies))
    assert going_live.without_stand_in_cookies(cookies) == (("Cookie", "a=1"),)
