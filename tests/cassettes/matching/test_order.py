"""When answers go, on a clock that the test turns."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from samerun_cassettes import config
from samerun_cassettes.matching import taken
from samerun_cassettes.matching.order import GAP, GRACE, LONGEST_PAUSE, SETTLE, SHORT_LINE, Order, OutOfOrder
from samerun_cassettes.matching.timeline import timeline
from samerun_cassettes.model import Call, Piece, Response
from tests.harness.calls import call, request


def play(calls, arrivals, rules=None, busy=lambda now: False, **options):
    """Each (time, outcome), given each (time, step) at which a request comes."""
    spans = timeline(calls, config.parse({"hosts": rules or {}}))
    order = Order(taken.in_taken_order(spans, calls), **options)
    order.is_agent_busy = lambda: busy(now)
    pending, outcomes = sorted(arrivals), []
    for _ in range(10_000):
        now = min(order.wake_at, pending[0][0] if pending else math.inf)
        if now == math.inf:
            return outcomes
        if pending and pending[0][0] == now:
            order.arrive(pending.pop(0)[1], now)
        outcomes += [(now, outcome) for outcome in order.due(now)]
        if outcomes and isinstance(outcomes[-1][1], OutOfOrder):
            return outcomes
    raise AssertionError("the schedule does not end")


def ends(outcomes):
    return [(round(at, 6), outcome.step) for at, outcome in outcomes if outcome.beat.kind == "end"]


def timed(start, end, host="a"):
    return call(f"https://{host}.test/", at=start, took=end - start)


def test_sequential_calls_are_answered_at_once():
    assert ends(play([timed(0, 9), timed(10, 19, "b"), call()], [(0, 1), (0.001, 2), (0.002, 3)])) == [
        (0, 1),
        (0.001, 2),
        (0.002, 3),
    ]


def test_overlapping_answers_go_in_finishing_order_a_gap_apart_across_hosts():
    calls = [timed(0, 3), timed(0, 1, "b"), timed(0, 2)]
    assert ends(play(calls, [(0, 3), (0, 1), (0.1, 2)])) == [
        (0.1, 2),
        (round(0.1 + GAP, 6), 3),
        (round(0.1 + 2 * GAP, 6), 1),
    ]


@pytest.mark.parametrize(("count", "took"), [(100, 0.3), (300, 0.3), (300, 0.01), (300, 4)])
@pytest.mark.parametrize("apart", [0, 0.002])
def test_the_gaps_before_an_answer_add_up_to_no_more_than_it_took(count, took, apart):
    calls = [timed(number * apart, number * apart + took) for number in range(count)]
    times, steps = zip(*ends(play(calls, [(0, step) for step in range(1, count + 1)])), strict=True)
    assert steps == tuple(range(1, count + 1)) and len(set(times)) == count
    assert times[-1] == pytest.approx(max(took, SHORT_LINE), abs=1e-4)


def test_waiting_for_a_slow_agent_does_not_narrow_the_gaps():
    times = [at for at, _ in ends(play([timed(0, 0.1), timed(0, 0.11), timed(0, 0.12)], [(0, 2), (0, 3), (3, 1)]))]
    assert times == pytest.approx([3, 3 + GAP, 3 + 2 * GAP])


def test_an_agent_that_no_longer_overlaps_its_calls_waits_only_briefly():
    assert ends(play([timed(0, 1), timed(0, 2)], [(0, 1), (1, 2)])) == [(SETTLE, 1), (1, 2)]


def test_a_missing_call_is_waited_for_once():
    calls = [timed(0, 1, "gone"), timed(0, 2), timed(3, 4), timed(5, 6, "b")]
    assert ends(play(calls, [(0, 2), (10, 3), (11, 4)])) == [(GRACE, 2), (10, 3), (11, 4)]


def test_grace_starts_again_with_any_progress():
    calls = [timed(0, 1), timed(2, 3), timed(0, 1, "b")]
    assert play(calls, [(0, 2), (4, 3)], {"b.test": {"order": "any"}})[-1] == (4 + GRACE, OutOfOrder(2, 1))


@pytest.mark.parametrize("host", ["a", "b"])
@pytest.mark.parametrize("pause", [20, 600])
def test_a_worker_that_pauses_beside_anothers_calls_is_waited_for_as_long_as_it_paused(pause, host):
    calls = [timed(0, pause / 2), timed(pause / 2, pause + 1), timed(pause, pause + 2, host), timed(pause + 3, 999)]
    outcomes = play(calls, [(100, 1), (100.1, 2), (101, 4), (100 + pause, 3)])
    assert [step for _, step in ends(outcomes)] == [1, 2, 3, 4]


def test_a_pause_is_waited_for_even_if_its_call_fell_between_the_other_workers():
    outcomes = play([timed(0, 19), timed(20, 20.1), timed(21, 22)], [(0, 1), (2, 3), (20, 2)])
    assert [step for _, step in ends(outcomes)] == [1, 2, 3]


def test_a_call_that_never_comes_is_missed_once_it_is_overdue():
    assert play([timed(0, 21), timed(20, 22), timed(23, 24)], [(0, 1), (1, 3)])[-1] == (
        pytest.approx(20 + GRACE),
        OutOfOrder(3, 2),
    )


def test_a_swap_late_in_a_long_run_of_one_worker_is_not_waited_for_all_that_time():
    calls = [timed(0, 3000), timed(3001, 3002), timed(3003, 3004)]
    assert play(calls, [(0, 1), (0, 3)])[-1] == (LONGEST_PAUSE + GRACE, OutOfOrder(3, 2))


def test_the_time_between_turns_is_no_pause_of_the_agents():
    calls = [replace(timed(0, 1), turn=1), timed(3000, 3001), timed(3002, 3003)]
    assert play(calls, [(0, 1), (0, 3)])[-1] == (GRACE, OutOfOrder(3, 2))


def test_skipped_optional_and_unordered_calls_hold_nothing_up():
    rules = {"s.test": {"skip": True}, "o.test": {"optional": True}, "u.test": {"order": "any"}}
    assert ends(play([timed(0, 1, host) for host in "sou"] + [timed(0, 2)], [(0, 4)], rules)) == [(0, 4)]


def test_a_call_that_was_never_answered_holds_up_no_answer():
    assert ends(play([Call(request(), end="open", at=0, took=1), timed(0, 2)], [(0, 1), (0, 2)])) == [(0, 2)]


def test_a_stream_event_waits_for_the_requests_before_it_and_then_for_grace_at_most():
    stream = Call(request(), Response(200, body=b"ab", pieces=(Piece(1, 1), Piece(3, 1))), "open", at=0, took=9)
    for arrivals, second in (([(0, 1), (1, 2)], 1), ([(0, 1)], GRACE)):
        outcomes = play([stream, timed(2, 2.5)], arrivals)
        assert [at for at, outcome in outcomes if outcome.beat.kind == "piece"] == [0, second]


def test_a_paced_wait_is_not_a_stall():
    assert ends(play([timed(0, 60), timed(0, 61)], [(0, 1), (0, 2)], pace=True)) == [(60, 1), (61, 2)]


@st.composite
def recordings(draw):
    calls, start = [], 0
    for _ in range(draw(st.integers(1, 8))):
        start += draw(st.integers(0, 3))
        times = sorted(draw(st.lists(st.integers(0, 6), max_size=3)))
        response = Response(200, body=b"x" * len(times), pieces=tuple(Piece(at, 1) for at in times))
        url, end = (
            f"https://{draw(st.sampled_from('abc'))}.test/",
            draw(st.sampled_from(["complete", "dropped", "open"])),
        )
        calls.append(Call(request(url), response, end, at=start, took=draw(st.integers(0, 8))))
    return calls


@given(recordings(), st.data(), st.booleans())
def test_every_schedule_of_arrivals_ends_with_each_answer_sent_or_a_call_out_of_order(calls, data, pace):
    steps = data.draw(st.lists(st.integers(1, len(calls)), unique=True))
    outcomes = play(
        calls, [(data.draw(st.integers(0, 12)), step) for step in steps], {"c.test": {"order": "any"}}, pace=pace
    )
    if not (outcomes and isinstance(outcomes[-1][1], OutOfOrder)):
        spans = timeline(calls, config.Config())
        for step in steps:
            assert [outcome.beat for _, outcome in outcomes if outcome.step == step] == spans[step - 1].beats


@given(recordings(), st.data())
def test_when_every_call_comes_in_any_order_answers_keep_the_recorded_one_without_a_stall(calls, data):
    steps = data.draw(st.permutations(range(1, len(calls) + 1)))
    finishes = {span.step: span.finish for span in timeline(calls, config.Config())}
    released = ends(play(calls, [(number / 10, step) for number, step in enumerate(steps)]))
    assert [finishes[step] for _, step in released] == sorted(filter(None, finishes.values()))
    assert all(at < GRACE for at, _ in released)
