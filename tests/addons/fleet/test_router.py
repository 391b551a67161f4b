import itertools

import pytest

from samerun_addons.fleet import ids
from samerun_addons.fleet.router import ANYWHERE, CUT, LATE, NO_CALLS, NO_ID, OVERLAP, SHARED, Roster


@pytest.fixture
def roster():
    return Roster(map(str, itertools.count()).__next__)


def test_calls_with_no_id_make_one_inexact_run_for_each_address(roster):
    one, again, other = (roster.join("", "", place).flight for place in ("a", "a", "b"))
    assert one is again is not other and one.inexact == other.inexact == NO_ID


def test_a_call_with_no_id_joins_its_addresss_one_run_as_a_guess(roster):
    named = roster.join("x", "", "a").flight
    assert not named.inexact
    assert roster.join("", "", "a").flight is named and named.inexact == NO_ID


def test_a_call_with_no_id_joins_none_of_several_runs(roster):
    one, other, elsewhere = (
        roster.join("x", "", "a").flight,
        roster.join("y", "", "a").flight,
        roster.join("z", "", "b").flight,
    )
    routed = roster.join("", "", "a")
    assert (routed.flight.kind, routed.shared) == ("stray", "overlap") and roster.join("", "", "a") == routed
    assert (one.inexact, other.inexact, elsewhere.inexact) == (OVERLAP, OVERLAP, "")
    assert (one.overlapped, other.overlapped, elsewhere.overlapped) == (2, 2, 0)


@pytest.mark.parametrize(("run_id", "place"), [("", "elsewhere"), ("its-own-name", "a")])
def test_a_run_with_no_calls_is_not_exact_beside_calls_that_named_no_request(roster, run_id, place):
    alone, beside = roster.ingress("", "", "a"), roster.ingress("x", "", "a")
    roster.join("x", "", "a")
    roster.end(alone)
    empty = roster.ingress("", "", "a")
    roster.join(run_id, "", place)
    roster.end(empty), roster.end(beside)
    assert (alone.inexact, empty.inexact, beside.inexact) == ("", NO_CALLS, "")


def test_the_one_ingress_run_takes_the_calls_of_its_service_exactly(roster):
    flight = roster.ingress("", "", "a")
    assert roster.join("", "", "b").flight is not flight
    assert roster.join("", "", "a").flight is flight and not flight.inexact
    assert roster.ingress("", "", ANYWHERE) is roster.join("", "", "c").flight


def test_a_late_call_of_one_ingress_run_does_not_join_the_next(roster):
    roster.end(roster.ingress("x", "trace", "a"))
    following = roster.ingress("", "", "a")
    late = roster.join("", "trace", "a").flight
    assert (late.id, late.inexact, following.inexact) == ("x", LATE, "")


def test_two_ingress_requests_with_one_id_are_both_inexact(roster):
    one, other = roster.ingress("x", "", "a"), roster.ingress("x", "", "a")
    roster.end(one)
    assert one.inexact == other.inexact == SHARED and roster.named("x") is other


def test_a_run_that_was_cut_takes_no_more_calls_and_ends_when_idle(roster):
    first = roster.join("x", "", "a").flight
    roster.cut(first)
    assert (first.inexact, roster.join("x", "", "a").flight.inexact) == (CUT, LATE)
    first.quiet_since = 10
    assert (roster.idle(69, 60), roster.idle(70, 60)) == ([], [first])


def test_long_ids_are_bounded_and_stay_distinct():
    one, other = (ids.bounded("x" * 5000 + end) for end in "ab")
    assert one != other and len(one) == ids.LONGEST and ids.bounded(one) == one
