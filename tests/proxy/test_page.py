"""The page, in a real browser."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from samerun.reports.findings import Finding, findings_of
from samerun.reports.page import Section, render
from samerun.reports.report import AgentRun, CassetteReport, Comparison, NewCall, Probe
from samerun.reports.result import Result
from samerun_cassettes.config import Config
from samerun_cassettes.diff.differences import Difference
from samerun_cassettes.formats import files
from samerun_cassettes.matching.departure import Departure
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Call, Cassette, Message, Outcome, Parent, Request, Response, Run
from tests.harness.browsers import chromium_tab

ROOT = Path(__file__).parents[2]
CLAIM = files.read(ROOT / "examples/claims/cassettes/CLM-10009.yaml", Config())
MARKUP = (
    "</script></title></pre></style>\"'><script>window.ran=1</script><img src=x onerror=window.ran=1>"
    "<a id=planted href=javascript:window.ran=1>{{ 7*7 }}<!--\x1b[2J\x1b]0;title\x07\x9b\x00"
)


@pytest.fixture(scope="module")
def tab():
    with chromium_tab() as tab:
        yield tab


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page from a file. The test fails if any page logs anything, or asks for anything but itself."""
    trouble, opened = [], []
    listeners = {
        "console": lambda message: trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error.message),
        "request": lambda request: request.url in opened or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(page, width=1200, scheme="light"):
        path = tmp_path / f"{len(opened)}.html"
        path.write_bytes(page)
        opened.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(opened[-1])
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


def page_of(cassette=CLAIM, **fields):
    report = CassetteReport("run.yaml", **{"verdict": "", "ok": True} | fields)
    return render("A run.yaml", [], [Section(report, cassette)], Config())


def replayed(step, old=b"", new=b"", request=None):
    """The fields of a replay of the claim in which one request is changed."""
    matcher = Matcher(CLAIM, Config())
    for call in CLAIM.calls[: step - 1]:
        matcher.ask(call.request)
    request = request or replace(
        CLAIM.calls[step - 1].request, body=CLAIM.calls[step - 1].request.body.replace(old, new)
    )
    return {"verdict": "diverged", "ok": False, "divergence": matcher.ask(request), "played": matcher.played}


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def open_all(tab):
    """Opens everything that folds, and gives the number of raw calls once they are all filled in."""
    return tab.evaluate(
        """async () => {
          const count = (selector) => document.querySelectorAll(selector).length;
          for (const details of document.querySelectorAll("details")) details.open = true;
          for (let tries = 0; tries < 4000 && count(".wire .answer") < count(".raw"); tries++)
            await new Promise((wake) => setTimeout(wake, 5));
          return count(".wire .answer");
        }"""
    )


def raw(tab, step, side):
    tab.click(f"#step{step} .open")
    return tab.text_content(f"#step{step} .{side} .body")


def overflows(tab):
    boxes = "[...document.querySelectorAll('html, .step, .text')]"
    return tab.evaluate(f"{boxes}.some((box) => box.scrollWidth > box.clientWidth + 1)")


def test_a_divergence_opens_first_side_by_side_with_its_words_marked_and_its_remedy(visit):
    tab = visit(page_of(**replayed(5, b"Read each", b"Skim each")))
    assert texts(tab, ".finding h3") == ["Replay diverged at step 5: the prompt changed"]
    assert (texts(tab, "del"), texts(tab, "ins")) == (["Read"], ["Skim"])
    old, new, timeline = (tab.locator(one).bounding_box() for one in (".side.del", ".side.ins", ".timeline"))
    assert old["y"] == new["y"] < timeline["y"] < timeline["y"] + timeline["height"] < 800
    assert old["x"] + old["width"] <= new["x"]
    assert "--live provider.test" in tab.text_content(".remedy")
    assert texts(tab, ".step.unplayed .number") == ["5", "6", "7"]
    assert texts(tab, ".departure + .step .number") == ["5"]


def test_a_call_past_the_end_to_a_new_host_gets_a_lane_and_a_rule_to_paste(visit):
    tab = visit(page_of(**replayed(8, request=Request("GET", "https://new.test/x"))))
    assert texts(tab, ".host") == ["provider.test", "claims.test", "ocr.test", "estimates.test", "new.test"]
    assert texts(tab, "ins") == ["GET https://new.test/x"]
    assert tab.text_content(".rule") == 'hosts:\n  "new.test": {skip: true}'
    assert tab.locator("#step7 + .departure").count() == 1


def test_unused_and_reordered_calls_say_what_was_expected(visit):
    matcher = Matcher(CLAIM, Config())
    matcher.ask(CLAIM.calls[0].request)
    tab = visit(page_of(divergence=matcher.unused()))
    assert texts(tab, ".finding h3") == ["Replay diverged at step 2: the agent stopped early"]
    assert (texts(tab, "del"), texts(tab, "ins")) == (["GET https://claims.test/claims/CLM-10009"], [])
    tab = visit(page_of(divergence=matcher.out_of_order(5, 3)))
    assert "was recorded as step 5" in tab.text_content(".finding")
    assert "order: any" in tab.text_content(".rule")


def test_a_tool_call_stands_beside_its_result_and_the_raw_call_is_one_click_away(visit):
    tab = visit(page_of())
    assert texts(tab, "#step3 .call b") == ["ocr_document"]
    assert '"confidence": 0.48' in tab.text_content("#step3 .result")
    assert texts(tab, ".step .who").count("user") == 1
    assert json.loads(raw(tab, 7, "request")) == json.loads(CLAIM.calls[6].request.body)


def test_bars_follow_the_clock_and_lead_to_their_steps(visit):
    times = [(0, 2), (1, 1), (2, 2)]
    calls = [replace(call, at=at, took=took) for call, (at, took) in zip(CLAIM.calls, times, strict=False)]
    tab = visit(page_of(replace(CLAIM, calls=calls)))
    lane = tab.locator("svg").first.bounding_box()
    bar = tab.locator("svg a[href='#step2'] rect")
    box = bar.bounding_box()
    assert [round(size / lane["width"], 2) for size in (box["x"] - lane["x"], box["width"])] == [0.25, 0.25]
    bar.click(force=True)
    tab.wait_for_selector("#step2 summary:focus")


def test_the_keyboard_reaches_steps_raw_calls_failures_and_the_divergence(visit):
    calls = [*CLAIM.calls[:5], replace(CLAIM.calls[5], response=Response(503)), CLAIM.calls[6]]
    tab = visit(page_of(replace(CLAIM, calls=calls), **replayed(5, b"Read", b"Skim")))

    def after(keys):
        for key in keys:
            tab.keyboard.press(key)
        return tab.evaluate("document.activeElement.closest('[id]').id")

    assert [after(keys) for keys in ("j", "jj", "k", "f", "d", "jr")] == [
        *("step1", "step3", "step2", "step6", "divergence", "step1")
    ]
    assert tab.text_content("#step1 .request .head").startswith("POST https://provider.test/v1/messages")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_system_theme_until_it_is_switched(visit, scheme):
    def is_dark():
        return int(tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    tab = visit(page_of(), scheme=scheme)
    assert is_dark() == (scheme == "dark")
    tab.keyboard.press("t")
    assert is_dark() != (scheme == "dark")


def test_a_narrow_screen_needs_no_sideways_scrolling(visit):
    tab = visit(page_of(**replayed(5, b"Read", b"x" * 300)), width=360)
    open_all(tab)
    assert not overflows(tab)


def test_the_tier_and_the_caveats_are_told(visit):
    tab = visit(page_of(Cassette(Run(tier="shape"), [], None)))
    assert [caveat.split(":")[0] for caveat in texts(tab, ".caveat")] == [
        "The recording is unfinished",
        "The tier is shape",
    ]
    assert "outcome unknown" in tab.text_content(".glance")


def test_a_suite_opens_its_first_failure_and_its_table_leads_to_the_others(visit):
    probe = Probe(4, "ocr.test", "POST ocr.test/read", "drifted", "", (Difference("$.a", 2, "2"),))
    sections = [
        Section(CassetteReport("good.yaml", "passed", True), CLAIM),
        Section(CassetteReport("drifted.yaml", "drifted", False, probes=(probe,)), CLAIM),
        Section(CassetteReport("empty.yaml", "unreadable", False, "it is empty")),
    ]
    tab = visit(render("Suite", ["2 failed"], sections, Config(), findings_of([one.report for one in sections])))
    assert texts(tab, "h2") == ["drifted.yaml", "empty.yaml", "good.yaml"]
    assert texts(tab, ".run[open] :is(del, ins, .flagged .number)") == ["2", '"2"', "4"]
    tab.click("td a:text('empty.yaml')")
    tab.wait_for_selector(".note:text('it is empty')")


def test_a_long_conversation_grows_with_its_turns_and_its_last_request_is_whole(visit):
    messages, calls = [], []
    for turn in range(200):
        messages.append({"role": "user", "content": f"🙂 {turn} " + " ".join(str(turn**3 * n) for n in range(40))})
        request = {"system": f"It is {turn} past.", "model": "m", "messages": messages, "turn": turn}
        answer = {"role": "assistant", "content": [{"type": "text", "text": f"Noted {turn}."}]}
        asked = Request("POST", "https://model.test/v1/messages", body=json.dumps(request, ensure_ascii=False).encode())
        calls.append(Call(asked, Response(200, body=json.dumps(answer).encode())))
        calls += [Call(Request("GET", f"https://tool{n}.test/{turn}"), Response(200, body=b"{}")) for n in range(4)]
        messages = [*messages, answer]
    page = page_of(Cassette(Run(), calls))
    assert len(page) < 1_200_000 < 8_000_000 < sum(len(call.request.body) for call in calls)
    tab = visit(page)
    assert tab.locator(".step").count() == tab.locator("rect").count() == 1000
    tab.click(".glance a[href='#step996']")
    tab.wait_for_selector("#step996 summary:focus")
    assert 0 <= tab.locator("#step996").bounding_box()["y"] < 700
    assert json.loads(raw(tab, 996, "request")) == request


def test_raw_numbers_keep_their_digits_and_what_is_left_out_is_named(visit, monkeypatch):
    monkeypatch.setattr("samerun.reports.page.raw._LONGEST", 20_000)
    bodies = [b'{"id":12345678901234567890,"a":[],"t":"x, \\"y\\": {"}', b"word " * 9000, b"A" * 9000, b"\xff\xfe"]
    calls = [Call(Request("POST", "https://tool.test/", body=body), Response(200, body=body)) for body in bodies]
    tab = visit(page_of(Cassette(Run(), calls)))
    assert raw(tab, 1, "answer") == '{\n  "id": 12345678901234567890,\n  "a": [],\n  "t": "x, \\"y\\": {"\n}'
    assert len(raw(tab, 2, "request")) == 20_000
    assert texts(tab, "#step2 .caveat") == ["Cut here. For all of it: samerun show run.yaml --step 2"] * 2
    assert raw(tab, 3, "answer").endswith("[8,936 more characters are not shown here]")
    assert raw(tab, 4, "answer") == "[2 bytes of binary data]"


def test_markup_and_escape_sequences_stay_text_wherever_they_were_recorded(visit):
    text, headers = MARKUP + "\u202e", ((MARKUP, MARKUP),)
    use = {"type": "tool_use", "id": text, "name": text, "input": {text: text}}
    turns = [use, {"type": "tool_result", "tool_use_id": text, "content": text * 9}, {"type": text, "x": 1}, text]
    request = {"model": text, "system": text, "tools": [use], "messages": [{"role": text, "content": turns}]}
    answer = {"content": [{"type": "text", "text": text}, use], "stop_reason": text}
    plain = Call(
        Request(text, f"https://<b onclick='x'>.test/{text}", headers, text.encode()),
        Response(500, (("content-type", "text/html"), *headers), text.encode(), text, trailers=headers),
        "dropped",
        text,
        (Message("agent", "text", text.encode()),),
    )
    model = Call(
        Request("POST", "https://model.test/v1/messages", headers, json.dumps(request).encode()),
        Response(200, headers, json.dumps(answer).encode()),
    )
    run = Run(text, text, labels={text: text}, parent=Parent(text, 1))
    cassette = Cassette(run, [model, plain], Outcome(inexact=text, ingress=plain))
    difference = Difference(text, text, text + text)
    words = dict.fromkeys(("host", "method", "url", "summary"), text)
    divergence = replace(
        replayed(1, b"Read", b"Skim")["divergence"], differences=(difference,), remedy=f"{text}\n{text}", **words
    )
    departure = Departure("stub", 1, text, text, text, (difference,), text)
    counts = dict.fromkeys(("exit_code", "recorded_exit_code", "played", "recorded"), 1)
    result = Result(
        verdict="stubbed", sealed=True, divergence=None, run=text, tier="full", departures=(departure,) * 2, **counts
    )
    report = CassetteReport(
        *(text, text, False, text + "\udc80", (text,), divergence),
        result=result,
        played={1},
        new_calls=(NewCall(2, departure, plain),),
        order=(1, 2),
        agents=(AgentRun(text, (text,), 1, text, (text,), text, False),),
        comparison=Comparison({}, {}, text, True, True),
        probes=(Probe(1, text, text, "unreachable", text, (difference,)),),
    )
    section = Section(report, cassette)
    for sections in ([section], [section, Section(report, is_left_out=True)]):
        page = render(text, [text], sections, Config(), [Finding(3, text, text, text, text, [text] * 3)])
        # Escaping has to hold by itself, so this page is opened without its policy too.
        for variant in (page, page.replace(b"Content-Security-Policy", b"none")):
            tab = visit(variant)
            open_all(tab)
            tab.fill("#query", "<img src=x")
            tab.wait_for_selector(".hit")
            assert tab.evaluate("window.ran") is None
            assert tab.locator("img, #planted, [onerror], [onclick], a:not([href^='#'])").count() == 0
            assert tab.locator("script").count() == 2
            shown = tab.text_content("main")
            assert not set(shown) & set("\x00\x07\x1b\x9b\u202e")
            spelled = text.encode("unicode_escape").decode()
            assert spelled == tab.text_content("h1") == tab.locator(".wire .answer .body").first.text_content()


def test_every_real_recording_shows_all_its_calls(visit, corpus):
    assert corpus
    for path in corpus:
        cassette = files.read(path, Config())
        tab = visit(page_of(cassette))
        assert open_all(tab) == len(cassette.calls), path.name
        assert not overflows(tab), path.name
