"""A divergence names its cause, and offers only the remedy that follows from it."""

import re
from pathlib import Path
from typing import get_args

import pytest
import yaml

from samerun_cassettes.config import Config
from samerun_cassettes.diff.causes import Cause
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Outcome, Run
from tests.harness.calls import call, matcher, request

MODEL, PAY = "https://model.test/v1/messages", "https://pay.test/refunds"


def ask(*turns, system="Be brief.", **more):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return request(MODEL, {"model": "m", "max_tokens": 9, "system": system, "messages": messages, **more})


def rules_in(found):
    return yaml.safe_load(found.remedy.partition("\n")[2])["hosts"]


@pytest.mark.parametrize(
    ("recorded", "replayed", "options"),
    [
        ([request(PAY, {"amount": 10})], request(PAY, {"amount": 90}), ("--stub", "POST pay.test/refunds")),
        (
            [request(PAY, {"model": "Civic", "input": "a"})],
            request(PAY, {"model": "Civic", "input": "b"}),
            ("--stub", "POST pay.test/refunds"),
        ),
        (
            [request(f"{PAY}/a", method="DELETE")],
            request(f"{PAY}/b", method="DELETE"),
            ("--stub", "DELETE pay.test/refunds/*"),
        ),
        ([ask("a")], request(PAY, {"amount": 90}), ("--stub", "POST pay.test/refunds")),
        ([request("wss://pay.test/a?q=a")], request("wss://pay.test/a?q=b"), ("--stub", "GET pay.test/a")),
        ([ask("a")], ask("b"), ("--live", "model.test")),
        ([request(f"{PAY}?q=a")], request(f"{PAY}?q=b"), ("--live", "pay.test")),
        # `--live` covers every method, so it must not reach as far as the refund.
        (
            [request("https://pay.test/a?q=a"), request(PAY, "1")],
            request("https://pay.test/a?q=b"),
            ("--live", "pay.test/a"),
        ),
        ([request(f"{PAY}?q=a"), request(PAY, "1")], request(f"{PAY}?q=b"), ("--stub", "GET pay.test/refunds")),
        ([ask("a")], request("https://pay.test/*"), ("--live", "pay.test/[*]")),
    ],
)
def test_live_is_offered_only_for_a_model_or_a_get(recorded, replayed, options):
    found = matcher(*map(call, recorded)).ask(replayed)
    assert [one.options for one in found.commands if one.name == "replay"] == [options]
    assert ("--live" in found.remedy, "--stub" in found.remedy) == (options[0] == "--live", options[0] == "--stub")


def test_a_stub_for_another_method_comes_with_a_rule_for_its_answer():
    found = matcher(call(request(f"{PAY}/a", {"amount": 10}))).ask(request(f"{PAY}/b", method="DELETE"))
    assert found.commands[0].options == ("--stub", "DELETE pay.test/refunds/b")
    assert rules_in(found) == {"pay.test/refunds/b": {"answer": {"status": 200, "json": {}}}}


def test_an_update_check_that_was_cached_is_made_optional():
    calls = [call(ask("a")), call("https://tool.test/cli/latest")]
    replay = matcher(*calls)
    replay.ask(ask("a"))
    found = replay.unused()
    assert (found.cause, "--allow-unused" in found.remedy, found.commands) == ("cached", False, ())
    mended = matcher(*calls, rules=rules_in(found))
    assert (mended.ask(ask("a")), mended.unused()) == (Hit(1), None)
    assert matcher(*calls).unused().cause == "content"  # the model call is unmade too


def test_another_working_folder_is_named_and_its_rule_matches():
    old, new = (ask(f"Read {at}/a.py", system=f"You work in {at}.") for at in ("/srv/app (1)", "/home/me/app"))
    replay = matcher(call(old))
    replay.working_folder = "/home/me/app"
    found = replay.ask(new)
    assert (found.cause, "ran in /srv/app (1), and now" in found.remedy) == ("working-folder", True)
    assert matcher(call(old), rules=rules_in(found)).ask(new) == Hit(1)
    assert replay.ask(ask("Delete /home/me/app/a.py", system="You work in /home/me/app.")).cause == "prompt"


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (Outcome(), "--before"),
        (Outcome(ingress=call(), missing_turns=1), "no longer held 1 earlier turn"),
        (Outcome(ingress=call()), "`ingress.session`"),
    ],
)
def test_missing_earlier_turns_are_named(outcome, words):
    replay = Matcher(Cassette(Run("run-1"), [call(ask("hi", "hello", "refund it"))], outcome), Config())
    found = replay.ask(ask("refund it"))
    assert (found.cause, words in found.remedy, "record again" in found.remedy) == ("earlier-turns", True, False)
    assert replay.ask(ask("cancel it")).cause == "prompt"


def test_an_agent_that_drops_turns_of_this_run_has_changed():
    replay = matcher(call(ask("hi")), call(ask("hi", "hello", "refund it")))
    replay.ask(ask("hi"))
    assert replay.ask(ask("refund it")).cause == "prompt"


def test_a_list_that_only_changed_its_order_gets_a_rule():
    old, new = (ask("a", tools=[{"name": name} for name in names]) for names in ("xyz", "zxy"))
    found = matcher(call(old)).ask(new)
    assert (found.cause, matcher(call(old), rules=rules_in(found)).ask(new)) == ("order", Hit(1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Tags: red, green, blue.", "Tags: blue, red, green."),
        ("Files:\nnotes.py\nmain.py", "Files:\nmain.py\nnotes.py"),
    ],
)
def test_items_of_a_text_that_only_changed_their_order_get_a_rule(old, new):
    found = matcher(call(ask(old))).ask(ask(new))
    assert (found.cause, matcher(call(ask(old)), rules=rules_in(found)).ask(ask(new))) == ("order", Hit(1))


def test_an_order_that_no_rule_fits_is_to_be_sorted_and_one_of_words_is_a_change():
    found = matcher(call(f"{PAY}?fields=name,date")).ask(request(f"{PAY}?fields=date,name"))
    assert (found.cause, "sort them" in found.remedy) == ("order", True)
    assert matcher(call(ask("Ann pays Bob."))).ask(ask("Bob pays Ann.")).cause == "prompt"


def test_the_manual_lists_every_cause_and_no_other():
    manual = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    table = manual.partition("| `cause` |")[2].partition("\n\n")[0]
    listed = [name for cell in re.findall(r"^\| (.*?) \|", table, re.MULTILINE) for name in re.findall("`(.*?)`", cell)]
    assert sorted(listed) == sorted(get_args(Cause))
