"""What a reader does with the page, in Chromium and in Firefox."""

import json

import pytest

from samerun.reports.findings import findings_of
from samerun.reports.page import Section, render, sections_of
from samerun.reports.report import CassetteReport
from samerun_cassettes.config import Config
from samerun_cassettes.model import Call
from tests.harness import browsers
from tests.harness.calls import call, request, run
from tests.harness.commands import until

FOCUSED = "document.activeElement.closest('[id]').id"


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, tmp_path_factory):
    with getattr(browsers, request.param)(tmp_path_factory.mktemp(request.param)) as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    def visit(page, fragment=""):
        (tmp_path / "page.html").write_bytes(page)
        browser.open((tmp_path / "page.html").as_uri() + fragment)
        return browser

    yield visit
    trouble, browser.trouble[:] = [*browser.trouble], []
    assert trouble == []


def page_of(*calls):
    return render("run", [], [Section(CassetteReport("run", "", True), run(*calls))], Config())


def ask(turns, answer):
    messages = [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]
    asked = request("https://model.test/v1/messages", {"model": "m", "messages": messages})
    return call(asked, {"content": answer, "stop_reason": "end_turn"})


def streamed(*pieces):
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}) for piece in pieces]
    asked = request("https://model.test/v1/chat/completions", {"messages": [{"role": "user", "content": "Go."}]})
    return call(asked, "".join(f"data: {one}\n\n" for one in events), headers=[("content-type", "text/event-stream")])


def search(browser, text):
    """Types it, and gives where it was found."""
    browser.type(f"/{text}")
    until(lambda: "hit" in browser.texts("#count")[0])
    return browser.texts(".hit .label")


def scroll_to(browser, selector):
    """As a wheel does, which leaves the focus where it was."""
    for _ in range(5):
        if abs(distance := browser.box(selector)["top"] - 70) < 5:
            return
        browser.value(f"scrollBy(0, {distance})")
    raise AssertionError(f"{selector} does not stay in place")


def test_a_search_finds_a_word_however_deep_and_however_it_was_spelled(visit):
    browser = visit(
        page_of(
            *[call()] * 20,
            call(answer="hay " * 1250 + "needle " + "hay " * 9000 + "thimble"),
            call(request(body={"city": "Zürich"})),
            call("https://tool.test/?city=Z%C3%BCrich"),
            streamed("a kanga", "roo"),
            ask(["a (wombat)"], "Yes."),
            ask(["a (wombat)", "Yes.", "More."], "No."),
        )
    )
    assert search(browser, "kangaroo") == ["step 24, answer"]
    for text, hits in {"(wombat": ["step 25, request"], "nowhere": [], "needle": ["step 21, answer"]}.items():
        browser.value("document.activeElement.blur()")
        assert search(browser, text) == hits
    browser.type("\n")
    assert browser.sees("#step21 .answer mark")
    assert search(browser, "thimble") == ["step 21, answer"]
    browser.click(".hit")
    until(lambda: browser.texts("main mark") == ["thimble"])
    assert browser.sees("main mark")
    assert search(browser, "zürich") == ["step 22, request", "step 23, request"]
    assert browser.texts(".hit mark")[0] == "Zürich"
    browser.type("\n")
    assert browser.sees("#step22 mark")
    browser.type("n")
    assert browser.sees("#step23 mark")
    assert browser.texts("#count") == ["2 of 2"]


def test_a_search_finds_each_cassettes_own_prompt_and_a_word_that_returns_after_a_trimmed_history(visit):
    first, rest = "Tell me all about the wombat.", ["It lives in Australia, and digs.", "And what does it eat there?"]
    again = [*rest, "Mostly grass, and some roots.", "Is a wombat fast?"]
    cassette = run(ask([first], rest[0]), ask([first, *rest], again[2]), ask(["Summed up.", *again], "Yes."))
    sections = [Section(CassetteReport(name, "passed", True), cassette) for name in "ab"]
    browser = visit(render("Suite", [], sections, Config()))
    assert search(browser, "wombat") == [f"{name}, step {step}, request" for name in "ab" for step in (1, 3)]


def test_keys_act_on_the_step_in_view(visit):
    browser = visit(page_of(*[call()] * 60), "#step4")
    browser.type("r")
    assert browser.sees("#step4 .wire")
    browser.type("j")
    assert browser.value(FOCUSED) == "step5"
    scroll_to(browser, "#step40")
    browser.type("r")
    assert browser.sees("#step40 .wire")
    scroll_to(browser, "#step20")
    browser.type("j")
    assert browser.value(FOCUSED) == "step21"
    browser.type("kk")
    assert browser.value(FOCUSED) == "step19"


def test_a_timeout_and_a_tools_error_among_a_thousand_calls_are_marked_and_found(visit):
    use = [{"type": "tool_use", "id": "1", "name": "find", "input": {}}]
    error = [{"type": "tool_result", "tool_use_id": "1", "content": "gone", "is_error": True}]
    calls = [call()] * 1000
    calls[699] = Call(request(), None, "open", took=30)
    calls[899:901] = [ask(["Go."], use), ask(["Go.", use, error], "Sorry.")]
    browser = visit(page_of(*calls))
    assert browser.texts(".step.failed .number") == ["700", "900"]
    assert browser.texts(".glance .bad") == ["no answer", "find gave an error"]
    for step in ("step700", "step900", "step700"):
        browser.type("f")
        assert (browser.value(FOCUSED), browser.sees(f"#{step}")) == (step, True)


def test_a_suite_too_large_for_the_page_says_so_and_each_finding_leads_to_its_cassettes(visit):
    reports = [CassetteReport(f"{number}.yaml", "wrong-outcome", False, "it exited 1") for number in range(58)]
    reports.append(CassetteReport("last.yaml", "timed-out", False, "it was killed"))
    browser = visit(render("Suite", [], sections_of(reports, lambda _: run(call())), Config(), findings_of(reports)))
    assert "9 more cassettes below" in browser.texts("main > .caveat")[0]
    assert len(browser.texts(".run:has(.step)")) == 50
    left_out = browser.texts(".run:not(:has(.step)) .caveat code")
    assert left_out == [f"samerun show {number}.yaml" for number in range(49, 58)]
    led_to = "[...document.querySelectorAll('td a')].map((a) => document.querySelector(`${a.hash} h2`).textContent)"
    assert browser.value(led_to) == browser.texts("td a") == [report.path for report in reports]
    browser.click("tr:last-child a")
    assert browser.sees("#run59-step1")


def test_the_theme_switches_and_only_the_pages_own_script_runs(visit):
    browser = visit(page_of(call()).replace(b"<main>", b"<script>ran = 1</script><main>"))
    shade = "getComputedStyle(document.body).backgroundColor"
    light = browser.value(shade)
    browser.type("t")
    assert (light, browser.value(shade)) == ("rgb(245, 246, 248)", "rgb(16, 19, 24)")
    assert browser.value("window.ran") is None
    browser.trouble.clear()
