"""What the page shows of real commands' runs, and of calls that are not simply the run's own."""

import pytest

from samerun.reports.page import Section, render
from samerun.reports.report import CassetteReport
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call, Cassette, Outcome, Request, Response, Run
from samerun_cassettes.protocols import stdio
from tests.harness.calls import call, request
from tests.harness.commands import fetch, python
from tests.harness.pages import Page

KEY = "sk-test-0123456789abcdef"
CRASH = """
import os, urllib.request as web
web.urlopen(web.Request("https://tool.test/", headers={"x-api-key": os.environ["KEY"]}))
print("with the key", os.environ["KEY"], flush=True)
raise KeyError("RATE" + "S")
"""


def post(url, body):
    return {"request": {"method": "POST", "url": url, "body": body}, "response": {"body": "as recorded"}}


@pytest.mark.parametrize("report", ["report.html", "report.json"])
def test_the_report_of_a_crash_has_the_agents_output_without_its_key(samerun, report):
    agent = python(CRASH)
    cassette = samerun.cassette("https://tool.test/", outcome={"exit_code": 0})
    done = samerun("test", cassette, "--report", report, "--", *agent, env={"KEY": KEY})
    assert KEY not in (samerun.folder / report).read_text()
    assert ("--report gives them" in done.stderr, "RATES" in done.stderr) == (True, False)
    if report.endswith("html"):
        (output,) = Page(samerun.folder / report).texts("output")
    else:
        output = samerun.json(report)["cassettes"][0]["agents"][0]["output"][-1]
    assert output.endswith("KeyError: 'RATES'")


def test_live_and_stubbed_calls_are_shown_as_they_went_beside_their_change(samerun, services):
    services.routes["/ask"] = lambda handler: handler.reply({"said": "a live answer", "access_token": KEY})
    ask, pay = "https://model.test/ask", "https://pay.test/refund"
    cassette = samerun.cassette(post(ask, "old"), "https://tool.test/", post(ask, "old"), post(pay, "10"))
    agent = fetch(f"{ask} new", "https://tool.test/", f"{ask} new", f"{pay} 20")
    flags = ["--live=model.test", "--stub=POST pay.test/refund", "--report=report.html"]
    assert samerun("replay", cassette, *flags, "--", *agent).returncode == 98
    page = Page(samerun.folder / "report.html")
    assert page.texts("tag") == ["sent live", "sent live", "stubbed, and not sent"]
    assert page.texts("step unplayed") == []
    first, again, stubbed = [" ".join(text.split()) for text in page.texts("step live")]
    assert "Recorded old Replayed new" in first
    assert ("a live answer" in first, KEY in first) == (True, False)
    assert ("as in step 1" in again, "Recorded old" in again) == (True, False)
    assert "Recorded 10 Replayed 20" in stubbed
    assert "Step 4 was stubbed" in page.texts("finding")[0]


def test_an_update_shows_what_it_changed_and_marks_the_new_calls(samerun):
    ask = "https://model.test/ask"
    cassette = samerun.cassette(post(ask, "old"), "https://tool.test/")
    agent = fetch(f"{ask} new", "https://tool.test/")
    samerun("test", cassette, "--update", "--live=model.test", "--report=report.html", "--", *agent)
    page = Page(samerun.folder / "report.html")
    assert (page.texts("pill"), page.texts("tag"), len(page.texts("step"))) == (["updated"], ["updated"], 2)
    assert "Recorded old Now new" in " ".join(page.texts("finding")[0].split())


def test_earlier_turns_shared_calls_and_commands_each_have_their_place():
    git = Request("POST", "stdio://git/run", stdio.JSON, b'{"arguments": ["git", "show", "a b"]}')
    events = stdio.framed(b'{"error_output": "no such commit"}') + stdio.framed(b'{"exit": 128}')
    calls = [
        call(turn=1),
        Call(git, Response(200, stdio.STREAM, events)),
        call("https://auth.test/token", shared="process"),
        call("https://other.test/", shared="overlap"),
    ]
    earlier, own = (call(request("http://desk.test/chat", said)) for said in ("Hello.", "Refund me."))
    cassette = Cassette(Run(), calls, Outcome(ingress=own, earlier=(earlier,)))
    page = Page(render("run", [], [Section(CassetteReport("run", "", True), cassette)], Config()))
    assert page.texts("chapter") == [
        *("Earlier turn 1", "This turn", "Shared by its process", "With no run id: this run's and others' (1 call)")
    ]
    assert page.texts("number") == ["in", "1", "in", "2", "3", "4"]
    (command,) = page.texts("step command failed")
    assert all(text in command for text in ("$ git show 'a b'", "no such commit", "exit 128"))
