from samerun_cassettes import config
from samerun_cassettes.store.policy import Tally, is_sampled
from tests.harness.calls import call


def test_one_run_in_a_hundred_is_sampled_and_a_higher_rate_includes_those():
    few, more = ({number for number in range(20_000) if is_sampled(f"run-{number}", rate)} for rate in (0.01, 0.1))
    assert 160 < len(few) < 240 and few < more
    assert (is_sampled("run-1", 0), is_sampled("run-1", 1)) == (False, True)


def test_a_hosts_last_call_is_the_last_to_start():
    tally = Tally(config.Config())
    tally.add(2, call())
    tally.add(1, call(status=500))
    assert (tally.failed(None), tally.failed(False), tally.failed(True)) == (None, False, True)
    tally.add(3, call("https://other.test/", status=429))
    assert tally.failed(None) is True


def test_keep_if_needs_both_its_host_and_its_status():
    tally = Tally(config.parse({"store": {"sample": 0, "keep_if": [{"host": "claims.test", "status": 422}]}}))
    tally.add(1, call("https://claims.test/"))
    tally.add(2, call("https://other.test/", status=422))
    assert tally.reason("one", None) == ""
    tally.add(3, call("https://claims.test/", status=422))
    assert tally.reason("one", None) == "keep_if"
