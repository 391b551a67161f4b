"""The order in which an agent took its answers, as read from its next request and as kept by a replay."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.matching import taken
from samerun_cassettes.matching.order import GAP, GRACE, HOLD, LULL, QUOTED_LINE, SETTLE, Order
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Call, Piece, Request, Response
from tests.cassettes.matching.test_order import ends, play


def tool(number, end, start=0.0, answer=None):
    body = json.dumps({"status": "open", "text": f"claim c{number}\nis ready"}) if answer is None else answer
    request = Request("GET", f"https://tool.test/claims/{number}")
    return Call(request, Response(200, body=body.encode()), at=start, took=end - start)


def prompt(body, at=9.0):
    request = Request("POST", "https://model.test/ask", (), json.dumps(body).encode())
    return Call(request, Response(200, body=b"done"), at=at, took=0.1)


def results(calls, steps):
    return [calls[step - 1].response.body.decode() for step in steps]


def released(calls):
    """The steps of the tools' answers, with every request there from the start."""
    outcomes = ends(play(calls, [(0, step) for step in range(1, len(calls) + 1)]))
    return [step for _, step in outcomes if calls[step - 1].request.host == "tool.test"]


def burst(count, apart=0.001):
    return [tool(number, 0.3 + number * apart) for number in range(1, count + 1)]


@pytest.mark.parametrize("count", [2, 3, 50, 300])
def test_answers_that_ended_together_go_in_the_order_of_the_next_prompt(count):
    calls, steps = burst(count), [*random.Random(1).sample(range(2, count + 1), count - 1), 1]
    assert released([*calls, prompt(results(calls, steps))]) == steps


@pytest.mark.parametrize(
    "body",
    [
        {"messages": ["Look up c1, c2 and c3", "c2", "c3", "c1"]},
        {"messages": ["claim c2", "claim c3", "claim c1"], "stop": ["x"] * 20 + ["c2"]},
        {"done": [{"claim": 2}, {"claim": 3}, {"claim": 1}]},
    ],
    ids=["listed before", "named again after", "by what was asked"],
)
def test_a_prompt_need_not_have_an_answer_whole_or_only_once(body):
    assert released([*burst(3), prompt(body)]) == [2, 3, 1]


def test_the_prompt_need_not_be_the_very_next_request_or_be_made_alone():
    calls = burst(3)
    background = replace(prompt("log", at=0.0), took=60)
    assert released([*calls, background, prompt("other", 1), prompt(results(calls, [3, 1, 2]))]) == [3, 1, 2]


def test_each_round_has_its_own_order_though_the_answers_are_the_same():
    first = burst(3)
    second = [replace(call, at=10.0) for call in first]
    calls = [*first, prompt(results(first, [2, 1, 3])), *second, prompt(results(first, [2, 1, 3, 3, 1, 2]), 19)]
    assert released(calls) == [2, 1, 3, 7, 5, 6]


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_list_that_goes_against_ends_that_were_clearly_apart_is_not_believed(count):
    """As where the agent lists results in the order of asking, and also tells which came first."""
    calls = [tool(number, 1 - number * GAP) for number in range(count)]
    steps = list(range(1, count + 1))
    assert released([*calls, prompt(results(calls, steps))]) == steps[::-1]


def test_a_long_list_with_the_newest_first_is_read_backwards():
    calls, steps = burst(12), [1, 3, 2, *range(4, 13)]
    assert released([*calls, prompt(results(calls, steps[::-1]))]) == steps


def test_answers_that_nothing_tells_apart_keep_the_order_of_their_ends():
    calls = [tool("same", end, answer="ok") for end in (0.302, 0.3, 0.301)]
    assert released([*calls, prompt(["ok"] * 3)]) == [2, 3, 1]


def test_a_stream_is_moved_with_its_pieces_and_keeps_its_pace():
    stream = Response(200, body=b"claim c2", pieces=(Piece(0.1, 2), Piece(0.302, 3), Piece(0.304, 3)))
    calls = [tool(1, 0.3), replace(tool(2, 0.304), response=stream), prompt(["claim c2", "claim c1"])]
    assert released(calls) == [2, 1]
    assert ends(play(calls, [(0, 1), (0, 2)], pace=True)) == [(0.304, 2), (round(0.304 + GAP, 6), 1)]


def test_the_gaps_of_a_quoted_order_are_wider_but_bounded():
    calls = burst(300, 0)
    outcomes = ends(play([*calls, prompt(results(calls, range(1, 301)))], [(0, step) for step in range(1, 301)]))
    assert outcomes[-1] == (pytest.approx(QUOTED_LINE, abs=1e-4), 300)


def test_the_first_answer_waits_until_the_agent_has_started_the_batch():
    """`as_completed` gives what was done before it was called in any order, here 2 before 1."""
    calls = [tool(1, 0.001), tool(2, 0.012, 0.002), tool(3, 0.02, 0.003), tool(4, 0.03, 0.015)]
    calls.append(prompt(results(calls, [2, 1, 3, 4])))
    times, steps = zip(*ends(play(calls, [(0, 1), (0.1, 2), (0.2, 3), (0.3, 4)])), strict=True)
    assert (steps, times[0]) == ((2, 1, 3, 4), 0.3)
    assert ends(play(calls, [(0, 1), (0, 2), (0, 3)]))[0] == (LULL, 2)


def test_a_quoted_answer_is_held_while_the_agent_is_busy_and_the_next_gap_is_whole():
    calls = [*burst(3), prompt(results(burst(3), [1, 2, 3]))]
    outcomes = ends(play(calls, [(0, 1), (0, 2), (0, 3)], busy=lambda now: 0 < now < 0.1))
    assert [at for at, _ in outcomes] == pytest.approx([0, 0.1, 0.1 + GAP], abs=0.003)


def test_answers_do_not_go_together_when_late_timers_have_used_up_the_gaps():
    calls = [*burst(3), prompt(results(burst(3), [1, 2, 3]))]
    order = Order(taken.in_taken_order(timeline(calls, Config()), calls))
    for step in (1, 2, 3):
        order.arrive(step, 0)
    assert [[one.step for one in order.due(now)] for now in (0, 2, 2.01)] == [[1], [2], [3]]


@pytest.mark.parametrize(("load", "hold"), [(0.5, HOLD), (4, 4 * HOLD), (100, 2.5)])
def test_an_agent_that_is_always_busy_is_waited_for_once_and_keeps_its_gaps(load, hold):
    calls = burst(50, 0)
    calls.append(prompt(results(calls, range(1, 51))))
    times = [at for at, _ in ends(play(calls, [(0, step) for step in range(1, 51)], busy=lambda now: True, load=load))]
    assert (times[0], times[-1]) == pytest.approx((hold, hold + QUOTED_LINE), abs=0.025)
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.99 * GAP


def test_a_long_run_is_read_only_so_far(monkeypatch):
    monkeypatch.setattr(taken, "_READ_OF_RUN", 100)
    first = burst(2)
    calls = [*first, prompt(results(first, [2, 1])), *[replace(call, at=10.0) for call in first]]
    assert released([*calls, prompt(results(first, [2, 1]), 19)]) == [2, 1, 4, 5]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 9)), min_size=2, max_size=8), st.data())
def test_no_order_in_a_prompt_stalls_an_agent_whose_calls_need_every_answer_that_they_followed(times, data):
    calls, start = [], 0.0
    for number, (pause, took) in enumerate(times):
        start += pause / 1000
        calls.append(tool(number, start + took / 1000, start))
    calls.append(prompt(results(calls, data.draw(st.permutations(range(1, len(calls) + 1))))))
    spans = timeline(calls, Config())
    order, unsent, answered, now = Order(taken.in_taken_order(spans, calls)), list(spans), set(), 0.0
    while len(answered) < len(calls):
        for span in list(unsent):
            if {other.step for other in spans if other.end < span.start} <= answered:
                unsent.remove(span)
                order.arrive(span.step, now)
        if outcomes := order.due(now):
            answered |= {outcome.step for outcome in outcomes}
        else:
            assert order.wake_at - now <= SETTLE + 1e-9 < GRACE
            now = order.wake_at
    assert not order.late
