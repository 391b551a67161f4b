import json

import pytest
from msgspec.structs import replace

from samerun_cassettes import config
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Outcome, Run
from tests.harness.calls import call, matcher, request

CONFIG = "https://config.test/"


def answer(playing, asked):
    hit = playing.ask(asked)
    assert isinstance(hit, Hit), hit
    return playing.answer(hit.step).response.body.decode()


def test_a_process_call_may_come_at_any_time_again_or_never():
    playing = matcher(
        "https://a.test/", call(CONFIG, "v1", shared="process"), call("https://b.test/", shared="process")
    )
    assert [answer(playing, request(url)) for url in (CONFIG, "https://a.test/", CONFIG)] == ["v1", "ok", "v1"]
    assert (playing.unused(), playing.recorded) == (None, 2)
    assert playing.ask(request(f"{CONFIG}?other")).kind == "changed"


def test_a_starting_service_gets_the_start_up_answer_and_the_run_its_own():
    playing = matcher(call(CONFIG, "new", at=1.0), call(CONFIG, "old", at=0.0, shared="process"))
    playing.is_starting = True
    assert answer(playing, request(CONFIG)) == "old"
    playing.is_starting = False
    assert answer(playing, request(CONFIG)) == "new"


def session(number, opening, stock):
    """Asks the model, then a tool that every session asks alike, and then the model again with that answer."""
    start, reply = number / 100, {"id": f"msg_{number * 7919:08}"}
    first = request("https://model.test/", {"messages": [opening]})
    second = request("https://model.test/", {"messages": [opening, reply, json.dumps({"stock": stock}), "in 7 days"]})
    return [
        call(first, reply, at=start, took=0.5, shared="overlap"),
        call(
            request("https://stock.test/", x_session=str(number)),
            {"stock": stock},
            at=1 + start,
            took=0.5,
            shared="overlap",
        ),
        call(second, f"ticket T{number * 31}", at=2 + start, took=0.5, shared="overlap"),
    ]


def overlapped(sessions, own, opening):
    ingress = call(request("http://desk.test/", {"text": opening}), sessions[own][2].response.body, at=0.0, took=4)
    calls = sorted((one for calls in sessions for one in calls), key=lambda one: one.at)
    return Matcher(Cassette(Run("run"), calls, Outcome(inexact="overlap", ingress=ingress)), config.Config())


@pytest.mark.parametrize("opening", ["where is order O-{}", "where is my order"])
@pytest.mark.parametrize("own", [0, 7, 23, 39])
def test_of_equal_requests_the_one_that_the_runs_later_traffic_quotes_is_played(own, opening):
    sessions = [session(number, opening.format(number), number % 9) for number in range(40)]
    playing = overlapped(sessions, own, opening.format(own))
    for one in sessions[own]:
        assert answer(playing, one.request) == one.response.body.decode()
    assert "9 different answers" in playing.notes[-1] and "later traffic quotes" in playing.notes[-1]

    played = playing.as_played()
    assert [replace(one, at=None) for one in played.calls] == [
        replace(one, at=None, shared="") for one in sessions[own]
    ]
    assert "equal requests" in played.outcome.inexact


def test_a_session_is_no_nearer_for_being_like_a_start_up_call():
    words = [f"capability{number}" for number in range(50)]
    sessions = [session(number, f"where is order O-{number}", number) for number in range(3)]
    handshake = call(request("https://tool.test/", {"hello": words}), at=0.0, shared="process")
    like_it = call(request("https://tool.test/", {"ticket": "T62", "meta": words}), at=3.0, shared="overlap")
    playing = overlapped([*sessions, [handshake, like_it]], 1, "where is order O-1")
    for one in (handshake, *sessions[1]):
        assert answer(playing, one.request) == one.response.body.decode()


def test_a_changed_request_among_overlap_calls_is_compared_with_its_own_session():
    sessions = [session(number, f"where is order O-{number}", 1) for number in range(40)]
    playing = overlapped(sessions, 30, "where is order O-30")
    found = playing.ask(request("https://model.test/", {"messages": ["where was order O-30"]}))
    assert (found.kind, found.differences[0].recorded) == ("changed", "where is order O-30")
    answer(playing, sessions[30][0].request)
    assert not isinstance(playing.ask(sessions[30][0].request), Hit)
    assert playing.as_played().outcome.inexact == ""
