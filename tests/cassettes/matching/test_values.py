"""Made-up values and folders are paired wherever they stand, and no rule for them lets a real change pass."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samerun_cassettes import config
from samerun_cassettes.matching.folders import FolderPair
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Cassette, Message, Response, Run
from samerun_cassettes.wire import events
from tests.harness.calls import call, request

OLD, NEW = "job-aaaa1111", "job-bbbb2222"
TEXTS = {"bind_text": [r"job-\w{8}", r"(?<=session ID )\d+"]}
FOLDERS = [("/home/al/p", '/w/é "x', True), ("/home/al", "/root"), ("/tmp", "/var/t")]


def replay(*calls, folders=(), **rules):
    matcher = Matcher(Cassette(Run("run", defaults=2), calls), config.parse({"hosts": {"*": rules}}))
    matcher.bindings.pair_folders([FolderPair(*pair) for pair in folders])
    return matcher


def matches(old, new, **rules):
    return replay(call(request(body=old)), **rules).ask(request(body=new)) == Hit(1)


def answered(old, new, answer, **rules):
    matcher = replay(call(request(body=old), answer), **rules)
    assert matcher.ask(request(body=new)) == Hit(1)
    return matcher.answer(1).response


DIALECTS = {
    "anthropic": lambda text: {"index": 1, "delta": {"type": "input_json_delta", "partial_json": text}},
    "chat": lambda text: {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": text}}]}}]},
    "responses": lambda text: {"type": "response.function_call_arguments.delta", "item_id": "a", "delta": text},
    "gemini": lambda text: {"candidates": [{"functionCall": {"partialArgs": [{"stringValue": text}]}}]},
    "bedrock": lambda text: {"contentBlockIndex": 1, "delta": {"toolUse": {"input": text}}},
}


def last_leaf(tree):
    return tree if isinstance(tree, str) else last_leaf([*tree.values()][-1] if isinstance(tree, dict) else tree[-1])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("size", [1, 7, 500])
def test_values_are_swapped_across_fragments_and_other_numbers_are_not(dialect, size):
    text = json.dumps({"path": f"/home/al/p/{OLD}", "session_id": 1, "lines": 1})
    payloads = [json.dumps(DIALECTS[dialect](text[at : at + size])).encode() for at in range(0, len(text), size)]
    frame = (lambda data: events.amazon_frame(b"", data)) if dialect == "bedrock" else b"data: %s\n\n".__mod__
    stream = b"".join(map(frame, payloads))
    answer = answered([f"{OLD} session ID 1"], [f"{NEW} session ID 25"], stream, folders=FOLDERS, **TEXTS)
    whole = "".join(last_leaf(json.loads(payload)) for payload in events.payloads(answer))
    assert json.loads(whole) == {"path": f'/w/é "x/{NEW}', "session_id": 25, "lines": 1}


@pytest.mark.parametrize(
    ("said", "polled", "passed", "is_match"), [(9, 9, 7, True), (8, 9, 7, False), (9, 8, 7, False), (9, 9, 9, False)]
)
def test_a_short_value_comes_back_only_as_its_partner(said, polled, passed, is_match):
    def later(said, polled, passed):
        return request(
            body=[f"session ID {said}", {"arguments": json.dumps({"session_id": polled})}, f"{passed} passed"]
        )

    matcher = replay(call(request(body=["session ID 7"])), call(later(7, 7, 7)), **TEXTS)
    matcher.ask(request(body=["session ID 9"]))
    assert (matcher.ask(later(said, polled, passed)) == Hit(2)) == is_match


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_bound_values_match_exactly_when_they_pair_one_to_one(pairs, is_short, in_one_request):
    spell = "session ID {}".format if is_short else "job-0000000{}".format
    sides = [(spell(old), spell(new if is_short else new + 5)) for old, new in pairs]
    bodies = [tuple(zip(*sides, strict=True))] if in_one_request else [([old], [new]) for old, new in sides]
    matcher = replay(*[call(request(body=old)) for old, _ in bodies], **TEXTS)
    is_match = all(matcher.ask(request(body=new)) == Hit(step) for step, (_, new) in enumerate(bodies, 1))
    assert is_match == (len(set(pairs)) == len(dict(pairs)) == len({new for _, new in pairs}))


@settings(max_examples=60)
@given(st.permutations(["a", "b", "b", "c"]), st.sampled_from(["word", "count", "score", "tools", "inner", "path", ""]))
def test_under_all_the_rules_one_real_change_diverges(tools, changed):
    def body(job, home, score, tools, at):
        inner = json.dumps({"at": at, "ok": changed != "inner" or not at})
        return {"word": f"run {job}", "count": 10**9, "score": score, "tools": tools, "inner": inner, "path": home}

    new = body(NEW, "/root/a /tmp/b", 0.5000001, tools, 1)
    real = {"word": f"ran {NEW}", "count": 10**9 + 1, "score": 0.5001, "tools": [*"abcc"], "path": "/root/c /tmp/b"}
    new |= {changed: real[changed]} if changed in real else {}
    rules = {"tolerance": 1e-6, "unordered": ["$.tools"], "ignore": ["$.inner.at"], "folders": FOLDERS, **TEXTS}
    assert matches(body(OLD, "/home/al/a /tmp/b", 0.5, [*"abbc"], 0), new, **rules) == (not changed)


def test_many_excused_differences_do_not_hide_a_real_one():
    for last, is_match in (("a", True), ("b", False)):
        old, new = [0.5, "/tmp/x /home/al"] * 300, [0.5000001, "/tmp/x /root"] * 300
        assert matches([*old, "a"], [*new, last], tolerance=1e-6, folders=FOLDERS) == is_match


@pytest.mark.parametrize("path", ["$.id", "$[*].id", "$..id"])
def test_paths_reach_into_json_lines(path):
    lines = '{{"id": "{}", "n": 1}}\n{{"n": {}}}\n'.format
    assert answered(lines(OLD, 2), lines(NEW, 2), OLD, bind=[path]).body == NEW.encode()
    assert matches(lines(OLD, 2), lines(NEW, 2), ignore=[path])
    assert not matches(lines(OLD, 2), lines(NEW, 3), ignore=[path])


def test_a_value_may_stand_in_the_url_of_the_request_that_makes_it_up():
    def asked(job):
        return request(f"https://tool.test/{job}?of={job}", {"id": job}, x_amz_meta_job=f"is {job}")

    for rules in (TEXTS, {"bind": ["$.id"]}):
        assert replay(call(asked(OLD)), **rules).ask(asked(NEW)) == Hit(1)


def test_values_are_swapped_across_a_sockets_messages():
    parts = [json.dumps(DIALECTS["responses"](text)).encode() for text in (OLD[:5], OLD[5:])]
    said = [Message("agent", "text", OLD.encode()), *[Message("service", "text", part) for part in parts]]
    matcher = replay(Call(request(), Response(101), messages=tuple(said)), **TEXTS)
    matcher.ask(request())
    assert matcher.hear(1, Message("agent", "text", NEW.encode())) == 1
    assert "".join(json.loads(one.data)["delta"] for one in matcher.answer(1).messages[1:]) == NEW


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/home/al/p/a /home/al/pq", '/w/é "x/a /root/pq'),
        ("/home/al/.claude/projects/-home-al-p/a", "/root/.claude/projects/-w----x/a"),
        ("?dir=%2Fhome%2Fal%2Fa", "?dir=%2Froot%2Fa"),
        ("/usr/tmp ./tmp /tmpfs </tmp> /tmp/a", "/usr/tmp ./tmp /tmpfs </tmp> /var/t/a"),
        ("/tmp/written-out /tmp/made", "/tmp/written-out /var/t/made"),
    ],
)
def test_folders_are_bound_both_ways(old, new):
    assert json.loads(answered([old], [new], [old], folders=FOLDERS).body) == [new]


def test_two_folders_may_be_one_on_one_side_only():
    one, two = ["/root/a.py /root/.cache"], ["/w/a.py /home/b/.cache"]
    assert json.loads(answered(one, two, one, folders=[("/root", "/w", True), ("/root", "/home/b")]).body) == two
    assert json.loads(answered(two, one, two, folders=[("/w", "/root", True), ("/home/b", "/root")]).body) == one


def test_an_answer_never_keeps_the_recorded_working_folder_and_the_root_is_not_bound():
    text = ["/real/p/a / /b"]
    answer = answered(text, text, text, folders=[("/real/p", "/copy/p", True), ("/", "/home/b")])
    assert json.loads(answer.body) == ["/copy/p/a / /b"]
