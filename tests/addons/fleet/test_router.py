import itertools

import pytest

from samerun_addons.fleet import ids
from samerun_addons.fleet.router import ANYWHERE, CUT, LATE, NO_CALLS, NO_ID, OVERLAP, SHARED, RunRouter


@pytest.fixture
def router():
    return RunRouter(map(str, itertools.count()).__next__)


def test_calls_with_no_id_make_one_inexact_run_for_each_address(router):
    one, again, other = (router.join("", "", address).run for address in ("a", "a", "b"))
    assert one is again is not other and one.inexact == other.inexact == NO_ID


def test_a_call_with_no_id_joins_its_addresss_one_run_as_a_guess(router):
    named = router.join("x", "", "a").run
    assert not named.inexact
    assert router.join("", "", "a").run is named and named.inexact == NO_ID


def test_a_call_with_no_id_joins_none_of_several_runs(router):
    one, other, elsewhere = (
        router.join("x", "", "a").run,
        router.join("y", "", "a").run,
        router.join("z", "", "b").run,
    )
    routed = router.join("", "", "a")
    assert (routed.run.kind, routed.shared) == ("stray", "overlap") and router.join("", "", "a") == routed
    assert (one.inexact, other.inexact, elsewhere.inexact) == (OVERLAP, OVERLAP, "")
    assert (one.overlapped, other.overlapped, elsewhere.overlapped) == (2, 2, 0)


@pytest.mark.parametrize(("run_id", "address"), [("", "elsewhere"), ("its-own-name", "a")])
def test_a_run_with_no_calls_is_not_exact_beside_calls_that_named_no_request(router, run_id, address):
    alone, beside = router.ingress("", "", "a"), router.ingress("x", "", "a")
    router.join("x", "", "a")
    router.end(alone)
    empty = router.ingress("", "", "a")
    router.join(run_id, "", address)
    router.end(empty), router.end(beside)
    assert (alone.inexact, empty.inexact, beside.inexact) == ("", NO_CALLS, "")


def test_the_one_ingress_run_takes_the_calls_of_its_service_exactly(router):
    run = router.ingress("", "", "a")
    assert router.join("", "", "b").run is not run
    assert router.join("", "", "a").run is run and not run.inexact
    assert router.ingress("", "", ANYWHERE) is router.join("", "", "c").run


def test_a_late_call_of_one_ingress_run_does_not_join_the_next(router):
    router.end(router.ingress("x", "trace", "a"))
    following = router.ingress("", "", "a")
    late = router.join("", "trace", "a").run
    assert (late.id, late.inexact, following.inexact) == ("x", LATE, "")


def test_two_ingress_requests_with_one_id_are_both_inexact(router):
    one, other = router.ingress("x", "", "a"), router.ingress("x", "", "a")
    router.end(one)
    assert one.inexact == other.inexact == SHARED and router.named("x") is other


def test_a_run_that_was_cut_takes_no_more_calls_and_ends_when_idle(router):
    first = router.join("x", "", "a").run
    router.cut(first)
    assert (first.inexact, router.join("x", "", "a").run.inexact) == (CUT, LATE)
    first.quiet_since = 10
    assert (router.idle(69, 60), router.idle(70, 60)) == ([], [first])


def test_long_ids_are_bounded_and_stay_distinct():
    one, other = (ids.bounded("x" * 5000 + end) for end in "ab")
    assert one != other and len(one) == ids.LONGEST and ids.bounded(one) == one
