"""`samerun drift`."""

import gzip

import pytest

from tests.harness.commands import python
from tests.harness.pages import Page

KEY = "sk-test-0123456789abcdef"


def post(url, answer, **body):
    return {"request": {"method": "POST", "url": url, "json": body}, "response": {"json": answer}}


def states(samerun):
    return [call["state"] for call in samerun.json("report.json")["cassettes"][0]["calls"]]


def test_only_what_is_allowed_is_sent_and_a_changed_answer_is_found(samerun, services):
    services.routes |= {
        "/claim": lambda handler: handler.reply(gzip.compress(b"ok"), headers=[("content-encoding", "gzip")]),
        "/read": lambda handler: handler.reply({"area": 2050, "n": 1.0}),
        "/moved": lambda handler: handler.reply(status=307, headers=[("location", "https://pay.test/read")]),
    }
    calls = [
        "https://claims.test/claim",
        post("https://ocr.test/read", {"n": 1, "area": 205}),
        post("https://pay.test/read", {}),
    ]
    cassette = samerun.cassette(*calls, post("https://ocr.test/delete", {}), "https://claims.test/moved")
    done = samerun("drift", cassette, "--allow", "POST ocr.test/read", "--report=report.json")
    assert [(seen.host, seen.path) for seen in services.seen] == [
        ("claims.test", "/claim"),
        ("ocr.test", "/read"),
        ("claims.test", "/moved"),
    ]
    assert (done.returncode, states(samerun)) == (99, ["same", "drifted", "not-sent", "not-sent", "drifted"])
    assert "step 2, ocr.test: $.area was 205, is now 2050" in done.stderr
    assert "not sent: step 3, POST pay.test/read" in done.stderr
    assert "step 5, claims.test: status was 200, is now 307" in done.stderr


@pytest.mark.parametrize("has_agent", [False, True])
def test_credentials_come_from_the_agent_and_without_one_a_401_is_not_compared(samerun, services, has_agent):
    services.routes["/"] = lambda handler: handler.reply(
        {"echo": KEY}, 200 if handler.headers["x-api-key"] == KEY else 401
    )
    recorded = {
        "request": {"url": "https://tool.test/", "headers": {"x-api-key": "old"}},
        "response": {"json": {"echo": "old"}},
    }
    agent = f"from urllib.request import *; urlopen(Request('https://tool.test/', None, {{'x-api-key': '{KEY}'}}))"
    done = samerun("drift", samerun.cassette(recorded), "--report=report.json", *["--", *python(agent)] * has_agent)
    assert (done.returncode, states(samerun)) == ((99, ["drifted"]) if has_agent else (0, ["not-compared"]))
    assert KEY not in done.stderr + (samerun.folder / "report.json").read_text()


def message(id, text, tokens):
    content = [{"type": "text", "text": text}, {"type": "tool_use", "id": f"toolu_{id}", "name": "read", "input": {}}]
    return {"id": id, "type": "message", "role": "assistant", "content": content, "usage": {"output_tokens": tokens}}


def test_over_many_cassettes_the_table_says_where_runs_first_drift(samerun, services):
    services.routes["/v1/messages"] = lambda handler: handler.reply(message("new", "Pay.", 9))
    for name, text in (("same", "Pay."), ("a", "Refer."), ("b", "Decline.")):
        call = post(
            "https://model.test/v1/messages",
            message("old", text, 5),
            model="m",
            messages=[{"role": "user", "content": "Go."}],
        )
        samerun.cassette(call, name=f"suite/{name}.yaml")
    samerun.cassette("https://tool.test/", name="suite/tool.yaml")
    samerun.cassette("https://never.test/", name="suite/shape.yaml", tier="shape")
    samerun("drift", "suite", "--allow", "POST model.test/*", "--report=report.json")
    findings = [(found["count"], found["cause"]) for found in samerun.json("report.json")["findings"]]
    assert findings == [(2, "the model"), (1, "a tool's answer")]
    assert "never.test" not in [seen.host for seen in services.seen]


def test_an_agent_that_puts_the_time_in_its_prompt_is_a_volatile_prompt(samerun, services):
    cassette = samerun.cassette(post("https://model.test/", {}, system="2026-01-01T00:00:00Z"))
    agent = python(
        """import urllib.request as u; u.urlopen("https://model.test/", b'{"system": "2026-02-02T00:00:00Z"}')"""
    )
    done = samerun("drift", cassette, "--allow", "* *", "--report=report.json", "--", *agent)
    assert (done.returncode, samerun.json("report.json")["findings"][0]["cause"], services.seen) == (
        99,
        "a volatile prompt",
        [],
    )


def test_differences_that_are_not_listed_are_counted(samerun, services):
    services.routes["/"] = lambda handler: handler.reply(dict.fromkeys("abcdefghijklmnopqrstuvw", 2))
    recorded = post("https://tool.test/", dict.fromkeys("abcdefghijklmnopqrstuvw", 1))
    done = samerun("drift", samerun.cassette(recorded), "--allow=POST tool.test/*", "--report=report.json")
    (probe,) = samerun.json("report.json")["cassettes"][0]["calls"]
    assert (len(probe["differences"]), probe["more_differences"], "and 18 more" in done.stderr) == (20, 3, True)


def test_with_no_allow_each_call_says_whether_it_was_compared_and_nothing_is_green_over_it(samerun, services):
    services.routes["/"] = lambda handler: handler.reply(b"ok")
    done = samerun("drift", samerun.cassette("https://tool.test/", post("https://pay.test/", {})), "--report=a.html")
    page = Page(samerun.folder / "a.html")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "samerun: 1 cassette: 1 same where compared")
    assert (page.texts("pill partial"), page.texts("pill good")) == (["same where compared"], [])
    assert page.texts("tag") == ["same now", "not sent"]
    assert "no --allow covers it" in page.texts("step unplayed")[0]


@pytest.mark.parametrize("report", ["report.json", "report.html"])
def test_a_service_that_is_gone_could_not_be_reached_and_has_not_drifted(samerun, services, report):
    services.routes["/"] = lambda handler: handler.cut()
    done = samerun("drift", samerun.cassette("https://tool.test/"), "--report", report)
    assert (done.returncode, done.stderr.split()[0]) == (99, "unreachable")
    for told in (done.stderr, (samerun.folder / report).read_text()):
        assert "tool.test could not be reached" in told
        assert "answers differently" not in told
        assert "drifted" not in told


def test_the_stream_of_an_mcp_session_is_not_opened_again(samerun, services):
    headers = {"accept": "text/event-stream", "mcp-session-id": "of-the-recording"}
    listening = {"request": {"url": "https://mcp.test/mcp", "headers": headers}, "response": {"body": ": ping\n\n"}}
    done = samerun("drift", samerun.cassette(listening), "--report=report.json")
    assert (done.returncode, states(samerun), services.seen) == (0, ["not-sent"], [])


def test_a_websocket_that_is_told_only_by_its_url_is_not_sent(samerun):
    done = samerun("drift", samerun.cassette("wss://tool.test/"), "--report=report.json")
    assert (done.returncode, states(samerun)) == (0, ["not-sent"])
