import pytest
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.forking import Branch, Setting
from samerun_cassettes.model import Run
from tests.harness.calls import call, request, run

PARENT = run(
    call(request("https://a.test/", {"model": "m"}), {"area": 1}, at=0.0, took=2.0),
    call("https://b.test/", 'data: {"area":2}\n\ndata: [DONE]\n\n', at=1.0, took=2.0),
    call("https://c.test/", at=9.0, took=1.0),
)
AREA, MODEL = Setting("$.area", 5), Setting("$.model", "other")


def test_either_side_of_a_setting_may_hold_an_equals_sign():
    assert Setting.parse('$[?@.a==1].b = "x=y"') == ("$[?@.a==1].b", "x=y")


@pytest.mark.parametrize("text", ["$.a", "$.a=word", "a=1", "$.a=1,2"])
def test_a_setting_that_is_not_a_path_and_one_value_is_refused(text):
    with pytest.raises(ValueError, match="is not PATH=JSON"):
        Setting.parse(text)


def test_a_changed_answer_ends_the_trunk():
    first, second = Branch(PARENT, 2, [AREA], []).trunk.calls
    assert (first, second.response.body) == (PARENT.calls[0], b'data: {"area":5}\n\ndata: [DONE]\n\n')


def test_only_a_request_that_has_the_place_is_changed():
    branch = Branch(PARENT, 1, [], [MODEL])
    assert [branch.changed_body(one.request) for one in PARENT.calls] == [b'{"model":"other"}', None, None]


def test_a_later_call_that_overlapped_the_trunk_may_come_alongside_it():
    assert [host for host, _ in Branch(PARENT, 2, [], []).alongside(Config())] == ["b.test"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((replace(PARENT, run=Run(tier="shape")), 1, [], []), "fork a full cassette"),
        ((PARENT, 4, [AREA], []), "there is no step 4"),
        ((PARENT, 3, [AREA], []), "the answer at step 3 has no"),
        ((PARENT, 1, [], [AREA]), "no request in the run has"),
    ],
)
def test_a_fork_that_cannot_be_made_says_why(arguments, message):
    with pytest.raises(SamerunError, match=message):
        Branch(*arguments)
