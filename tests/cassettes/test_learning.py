"""The finder and the weighing of replays, with an agent that is a function of its own random numbers."""

import json
import random
import uuid

import pytest
import yaml

from samerun_cassettes import config as configuration
from samerun_cassettes.config import Config
from samerun_cassettes.learning import choice, editing, evidence
from samerun_cassettes.learning.lenient import LenientMatcher
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Cassette, Run
from samerun_cassettes.noise.rules import Rule, with_rules
from tests.harness.calls import call, matcher, request, run

MODEL = "https://model.test/v1/messages"


def result(text):
    return request(MODEL, {"messages": [{"role": "user", "content": "Fix it"}, {"role": "tool", "content": text}]})


def prompt(text, **fields):
    return request(MODEL, {"messages": [{"role": "user", "content": text}], **fields})


def an_id(chance):
    return str(uuid.UUID(int=chance.getrandbits(128)))


def name(chance, letters="abcdefghijklmnopqrstuvwxyz0123456789"):
    return "".join(chance.choices(letters, k=8))


def learn(cassette, replays):
    """The configuration, the rules and the real changes."""
    seen = []
    for requests in replays:
        lenient = LenientMatcher(cassette, Config())
        for one in requests:
            lenient.ask(one)
        seen.append(lenient.seen)
    owed = range(1, len(cassette.calls) + 1)
    judgement = evidence.judge(cassette, Config(), seen, owed=owed, were_whole=True, clocks=[1772600767])
    rules = choice.without_needless(choice.rules_for([judgement]), Config(), [(cassette, one.sent) for one in seen])
    return with_rules(Config(), choice.by_host(rules)), [rule for _, rule in rules], judgement.real


def matches(cassette, config, requests):
    strict = Matcher(cassette, config)
    return not any(isinstance(strict.ask(one), Divergence) for one in requests) and not strict.unused()


def shuffled(chance, item, between="\n"):
    return between.join(item.format(one) for one in chance.sample(["add", "cut", "join", "sort", "sum"], 5))


NOISE = {
    "an id with a prefix": lambda r: result(f"3 passed as job-{name(r)}"),
    "ids in a list": lambda r: prompt("3 passed", input=[{"id": f"msg_{an_id(r)}"} for _ in range(20)]),
    "a Unix time in a name": lambda r: result(f"3 passed: read_file_{1772600767000 + r.randrange(9999)}_0"),
    "a duration": lambda r: result(f"== 3 passed in {r.random():.2f}s =="),
    "a process id": lambda r: result(f"3 passed\nPGID: {r.randrange(300, 99999)}"),
    "a number alone": lambda r: result(f"3 passed\n{r.randrange(300, 99999)}\n"),
    "a file's time": lambda r: result(f"3 passed\n-rw-r--r-- 1 a a 6 Mar  4 05:{r.randrange(10, 60)} out.txt\n"),
    "a port": lambda r: result(f"3 passed at http://127.0.0.1:{r.randrange(32768, 60000)}/"),
    "a temporary path": lambda r: result(f"3 passed in /tmp/tmp{name(r, 'abcxyz_019')}/out.txt"),
    "JSON in a string": lambda r: result(json.dumps({"out": f"3 passed\nid {an_id(r)}", "pid": r.randrange(9999)})),
    "an order": lambda r: prompt("3 passed", tools=r.sample([{"name": one} for one in "abcdef"], 6)),
    "elements": lambda r: prompt("3 passed\n" + shuffled(r, "<skill>\n <name>{0}</name>\n <at>{0}.md</at>\n</skill>")),
    "quoted items": lambda r: prompt("Use one (of: " + shuffled(r, "'{}'", ", ") + "). Then 3 passed"),
    "bare items": lambda r: prompt("3 passed. Tools: " + shuffled(r, "{}", ", ")),
    "named bullets": lambda r: prompt("3 passed\n" + shuffled(r, "- {0}: does {0}")),
    "hits of a search": lambda r: result("3 passed\n" + shuffled(r, "src/{0}.py:1:def {0}():")),
    "files": lambda r: result("3 passed\n" + shuffled(r, "./{}.py")),
    "lines and a duration": lambda r: result(shuffled(r, "PASSED {}") + f"\n3 passed in {r.random():.2f}s"),
    "last digits": lambda r: prompt("3 passed", score=0.3 + r.random() * 1e-9),
    "last digits in text": lambda r: result(f"3 passed, score {0.3 + r.random() * 1e-9}"),
    "a query": lambda r: request(f"https://tool.test/?nonce={name(r)}", {"q": "3 passed"}),
    "a header": lambda r: request(body={"q": "3 passed"}, openai_session=an_id(r)),
    "a host's port": lambda r: request(f"http://127.0.0.1:{r.randrange(32768, 60000)}/", {"q": "3 passed"}),
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_gets_rules_that_match_later_runs_and_hide_no_change(kind):
    recorded, *runs = (NOISE[kind](random.Random(seed)) for seed in range(12))
    cassette = run(call(recorded))
    config, rules, real = learn(cassette, [[one] for one in runs[:3]])
    assert not real and 1 <= len(rules) <= 2 and all(rule.why for rule in rules)
    assert all(matches(cassette, config, [one]) for one in runs), rules
    for change in (b"4 passed", b"3 failed"):
        changed = type(recorded)(
            recorded.method, runs[0].url, runs[0].headers, runs[0].body.replace(b"3 passed", change)
        )
        assert not matches(cassette, config, [changed])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief", "Be kind"),
        ("Wait 5s", "Wait 10s"),
        ("Due on 2024-01-01", "Due on 2025-01-01"),
        ("Meet at 10:30", "Meet at 11:30"),
        (f"Tenant {uuid.UUID(int=1)}", f"Tenant {uuid.UUID(int=2)}"),
        ("Use port 8000", "Use port 9000"),
        ("Be brief", "Be brief.\nAnd kind"),
        ("Give width, height first", "Give height, width first"),
        ("<step>Test</step>\n<step>Ship</step>", "<step>Ship</step>\n<step>Test</step>"),
    ],
)
def test_an_edit_gets_no_rule_even_where_it_looks_like_noise(old, new):
    _, rules, real = learn(run(call(prompt(old))), [[prompt(new)]] * 3)
    assert real and not rules


def listing(links, owner, time, size=25):
    width = len(str(links))
    return (
        f"total 12\ndrwxr-xr-x {links} root root 4096 {time} ..\n"
        f"drwxr-xr-x {8:{width}} {owner} {owner} 4096 {time} .git\n"
        f"-rw-r--r-- {1:{width}} {owner} {owner} {size:4} Mar  4 05:06 calc.py"
    )


def test_a_listing_is_masked_even_if_an_answer_quotes_it_and_a_files_size_still_counts():
    recorded, later = listing(3, "anna", "Mar  4 05:06"), listing(12, "bo", "Mar  9  2026")
    cassette = run(call(result(recorded), {"text": recorded}))
    config, rules, real = learn(cassette, [[result(later)]] * 3)
    assert not real and {rule.name for rule in rules} == {"mask"}
    assert matches(cassette, config, [result(listing(4, "cyrus", "Apr  1 07:08"))])
    assert not matches(cassette, config, [result(listing(12, "bo", "Mar  9  2026", size=26))])


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (listing(3, "anna", "Mar  4 05:06"), listing(12, "bo", "Mar  4 05:06").replace("total 12", "total 8"), True),
        (listing(3, "anna", "Mar  4 05:06"), listing(3, "anna", "Mar  4 05:06", size=26), False),
        ("total 12\nitems", "total 8\nitems", False),
        ("Today's date is 2026-03-04.", "Today's date is 2026-03-09.", True),
    ],
)
def test_claude_code_needs_no_rule_for_a_listing_or_its_date(old, new, is_same):
    recorded, sent = (
        request("https://model.test/v1/messages", {"messages": [text]}, user_agent="claude-cli/2")
        for text in (old, new)
    )
    assert matches(Cassette(Run(defaults=2), [call(recorded)]), Config(), [sent]) == is_same


def test_a_steady_order_in_a_text_is_noise_only_if_a_list_of_the_tools_has_it_too():
    def asked(names, listed):
        tool = {"name": "use", "description": f"One of {names[0]!r}, {names[1]!r}. Loads it", "enum": listed}
        return prompt("\n".join(f"<skill>{one}</skill>" for one in names), tools=[tool])

    old, new = ["cut", "join"], ["join", "cut"]
    cassette = run(call(asked(old, old)), call(asked(old, old)))
    config, _, real = learn(cassette, [[asked(new, new)] * 2] * 2)
    assert not real and matches(cassette, config, [asked(new, new)] * 2)
    assert not matches(cassette, config, [asked(["join", "sum"], new)] * 2)
    _, rules, real = learn(cassette, [[asked(new, old)] * 2] * 2)
    assert real and not rules


def measured(said, seconds=0.0):
    return result(f"Wall time: {seconds:.4f} seconds\nOriginal token count: {len(said)}\nOutput:\n{said}")


@pytest.mark.parametrize("pids", [(463, 464), (1067, 1068)])
def test_a_size_and_a_measured_duration_get_rules_before_they_differ(pids):
    cassette = run(call(measured("Started, pid 462")))
    config, rules, real = learn(cassette, [[measured(f"Started, pid {pid}")] for pid in pids])
    assert not real and len(rules) == 3
    assert matches(cassette, config, [measured("Started, pid 51234", seconds=0.02)])
    assert not matches(cassette, config, [measured("Stopped, pid 462")])


def test_a_size_that_follows_from_an_edit_gets_no_rule():
    _, rules, real = learn(run(call(result("Token count: 2\n3 passed"))), [[result("Token count: 3\n30 passed")]] * 3)
    assert real and not rules


def test_a_duration_that_agreed_gets_a_rule_only_if_a_local_tool_measured_it():
    ran = result("1 passed in 0.02s")
    config, _, _ = learn(run(call(ran)), [[ran]] * 2)
    assert matches(run(call(ran)), config, [result("1 passed in 0.03s")])
    for steady in (prompt("1 passed in 0.02s"), result("Retry after 0.02s")):
        assert not learn(run(call(steady)), [[steady]] * 2)[1]
    served = call(request("https://ci.test/log"), {"log": "1 passed in 0.02s"})
    assert not learn(run(served, call(ran)), [[served.request, ran]] * 2)[1]


def test_an_edit_of_the_name_before_a_random_value_is_real():
    runs = [[prompt(f"Do task-{name(random.Random(seed))}")] for seed in range(3)]
    _, rules, real = learn(run(call(prompt("Do job-a1b2c3d4"))), runs)
    assert real and not rules


def test_an_echoed_value_is_bound_while_learning_and_never_masked():
    cassette = run(call(result("Started job-a1b2c3d4"), {"text": "Poll job-a1b2c3d4"}))
    lenient = LenientMatcher(cassette, Config())
    lenient.ask(result("Started job-9f8e7d6c"))
    assert b"Poll job-9f8e7d6c" in lenient.answer(1).response.body
    _, rules, _ = learn(cassette, [[result(f"Started job-{one}")] for one in ("9f8e7d6c", "0a0b0c0d")])
    assert [rule.name for rule in rules] == ["bind_text"]
    remedy = matcher(*cassette.calls).ask(result("Started job-9f8e7d6c")).remedy
    assert "bind_text" in remedy and "mask" not in remedy


def test_side_traffic_is_skipped_or_optional_and_a_new_tool_call_is_real():
    cassette = run("https://model.test/flags", call(prompt("Go")))
    report = request("https://model.test/telemetry", {"n": 1})
    config, rules, real = learn(cassette, [[prompt("Go"), report]] * 2)
    assert {(rule.name, rule.path) for rule in rules} == {("optional", "/flags"), ("skip", "/telemetry")}
    assert not real and matches(cassette, config, [prompt("Go"), report])
    _, rules, real = learn(run(call(prompt("Go"))), [[prompt("Go"), request("https://bank.test/pay", {"n": 1})]] * 2)
    assert real and not rules


def test_what_is_asked_of_the_provider_on_a_timer_may_be_asked_more_or_less_often():
    limits = "https://model.test/limits"
    cassette = run(*[call(request(limits), {"most": 1})] * 2, call(prompt("Go")))
    config, rules, real = learn(cassette, [[request(limits), request(limits), prompt("Go")]] * 2)
    assert not real and all(matches(cassette, config, [*[request(limits)] * n, prompt("Go")]) for n in (1, 2, 3))
    assert configuration.parse(yaml.safe_load(editing.with_rules_added("", {"model.test": rules}))) == config
    polled = run(*[call(request(limits), {"done": done}) for done in (False, True)], call(prompt("Go")))
    assert not learn(polled, [[request(limits), request(limits), prompt("Go")]] * 2)[1]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# mine",
        "hosts:  # mine\n",
        "# mine\nsecrets: {headers: [x-pin]}\n",
        "hosts:\n    a.test:\n        mask:\n        - 'old'  # mine\n\n# next\nsecrets: {headers: [x-pin]}\n",
        "hosts:\n  a.test: {mask: ['old'], order: any}  # mine\n  b.test:\n",
        "# mine\nhosts: {}\n",
        "# mine\nhosts:\n  a.test: &same {mask: ['old']}\n  c.test: *same\n",
    ],
)
def test_rules_are_added_to_what_the_user_wrote(text):
    masks = [Rule("mask", value, "content", why=f"why {len(value)}") for value in (r"it's \d+", "(?<=a: )#b")]
    rules = {"a.test": masks, "b.test": [Rule("tolerance", "1.0e-6", "content", why="why")]}
    edited = editing.with_rules_added(text, rules)
    before, after = (configuration.parse(yaml.safe_load(one) or {}) for one in (text, edited))
    assert after == with_rules(before, rules)
    assert (edited.count("why"), edited.count("# mine")) == (3, text.count("# mine"))
