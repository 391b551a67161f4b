import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun_cassettes import config, run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.diff.alignment import aligned
from samerun_cassettes.model import Call, Message
from tests.harness.calls import call, request, run

ASKED = request("https://a.test/v1/messages", {"model": "m", "messages": [{"role": "user", "content": "Hi"}]})


def said(text, id="1"):
    return call(ASKED, {"id": id, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})


def socket(text):
    return call(status=101, messages=(Message("service", "text", text),))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (said("Yes"), said("Yes", id="2"), []),
        (said("Yes"), said("No"), [("$.text", "Yes", "No")]),
        (call(answer={"id": 1}), call(answer={"id": 2}), [("$.id", 1, 2)]),
        (call(answer={"jsonrpc": "2.0", "id": 1}), call(answer={"jsonrpc": "2.0", "id": 2}), []),
        (call(answer="data: a\n\ndata: b\n\n"), call(answer="data: a\n\ndata: c\n\n"), [("$[1]", "b", "c")]),
        (socket(b"a"), socket(b"b"), [("$[0].service", "a", "b")]),
        (call(), call(end="dropped"), [("status", 200, "200, cut short")]),
        (call(), Call(ASKED, end="open"), [("status", 200, "no answer")]),
        (call(), Call(ASKED, end="dropped", error="reset"), [("status", 200, "a dropped connection (reset)")]),
        (Call(ASKED, end="open"), Call(ASKED, end="dropped"), []),
    ],
)
def test_answers_differ_in_what_they_say_and_not_in_fresh_ids(old, new, expected):
    changes = run_diff.between_answers(old, new, Config())
    assert [(change.path, change.recorded, change.replayed) for change in changes] == expected


def test_runs_are_compared_step_by_step_without_their_skipped_calls():
    old = run("https://noise.test/", "https://a.test/", "https://a.test/1", "https://a.test/")
    new = run("https://a.test/", "https://a.test/2", "https://b.test/", "https://c.test/")
    steps = run_diff.between_runs(old, new, config.parse({"hosts": {"noise.test": {"skip": True}}}))
    assert [(step.step, step.request[0].sentence()) for step in steps] == [
        (3, 'path was "/1", is now "/2"'),
        (4, 'the call was "GET a.test/", is now "GET b.test/"'),
        (4, 'the call was absent, is now "GET c.test/"'),
    ]


def test_a_tool_whose_request_has_a_model_and_an_input_differs_in_its_id():
    asked = request("https://cars.test/quote", {"model": "Civic", "input": "2019"})
    (step,) = run_diff.between_runs(run(call(asked, {"id": 1})), run(call(asked, {"id": 2})), Config())
    assert [one.sentence() for one in step.answer] == ["$.id was 1, is now 2"]


def test_one_new_call_does_not_shift_the_rest():
    old = run("https://a.test/1", "https://a.test/2", call("https://b.test/?x=1"), "https://a.test/3")
    new = run(
        "https://a.test/0", "https://a.test/1", "https://a.test/2", call("https://b.test/?x=2"), "https://a.test/3"
    )
    assert [(step.step, step.request[0].sentence()) for step in run_diff.between_runs(old, new, Config())] == [
        (1, 'the call was absent, is now "GET a.test/0"'),
        (3, 'query.x was "1", is now "2"'),
    ]


@given(*[st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)))] * 2)
def test_an_alignment_has_each_item_once_and_in_order(old, new):
    pairs = list(aligned(old, new))
    for side, items in enumerate((old, new)):
        assert [pair[side] for pair in pairs if pair[side] is not None] == list(range(len(items)))
