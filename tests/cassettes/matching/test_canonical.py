"""Which requests are the same request."""

import json
from decimal import Decimal

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.config import Config, Rules
from samerun_cassettes.defaults import newest
from samerun_cassettes.diff import differences
from samerun_cassettes.matching.matcher import Hit
from samerun_cassettes.privacy.credentials import Scrubber
from tests.harness.calls import matcher, request

URL = "https://tool.test/"
FORM = {"content_type": "application/x-www-form-urlencoded"}
AWS = {"x_amz_target": "secretsmanager.CreateSecret"}


def upload(boundary, *parts):
    body = b"".join(
        b'--%s\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % (boundary, *part) for part in parts
    )
    return request(
        body=body + b"--%s--\r\n" % boundary, content_type=f"multipart/form-data; boundary={boundary.decode()}"
    )


def rpc(**fields):
    return {"jsonrpc": "2.0", "method": "tools/call", **fields}


SAME = {
    "key order, spacing and number spelling": (request(body='{"a":1,"b":40}'), request(body='{ "b": 40.0, "a": 1 }')),
    "exponents and zeros": (request(body="[1.50,0,100,1e500]"), request(body="[15e-1,-0.0,1E2,10e499]")),
    "escapes": (request(body='["é/\\""]'), request(body='["\\u00e9\\/\\u0022"]')),
    "query order and coding": (request(f"{URL}?a=1&b=x+y"), request(f"{URL}?b=x%20y&a=1")),
    "form order": (request(body="a=1&b=2", **FORM), request(body="b=2&a=1", **FORM)),
    "JSON sent as a form": (request(body='{"a":1}'), request(body='{"a": 1}', **FORM)),
    "boundary": (upload(b"x1", (b"a", b"\xff"), (b"b", b"2")), upload(b"y22", (b"b", b"2"), (b"a", b"\xff"))),
    "case and port of the host": (request("https://Tool.test:443"), request(URL)),
    "a path typed without escapes": (request(f"{URL}é b"), request(f"{URL}%C3%A9%20b")),
    "other headers": (request(user_agent="a", traceparent="1"), request(user_agent="b")),
    "Amazon's signature": tuple(
        request(f"{URL}?X-Amz-Date={n}&X-Amz-Signature={n}&X-Amz-Credential={n}") for n in "12"
    ),
    "Google's signature": tuple(request(f"{URL}?X-Goog-Date={n}&X-Goog-Signature={n}") for n in "12"),
    "Azure's signature": tuple(request(f"{URL}?sv=2024&st={n}&se={n}&sig={n}") for n in "12"),
    "Amazon's old signature": tuple(request(f"{URL}?AWSAccessKeyId={n}&Expires={n}&Signature={n}") for n in "12"),
    "an idempotency token": tuple(request(body={"ClientRequestToken": n}, **AWS) for n in "12"),
    "JSON-RPC ids": (request(body=[rpc(id="k3-1"), rpc(id=2)]), request(body=[rpc(id="z9-1"), rpc(id=7)])),
    "MCP's trace context": (request(body=rpc(params={"_meta": {"traceparent": "1"}})), request(body=rpc())),
}
DIFFERENT = {
    "the last digit of a large integer": (request(body="[9007199254740993]"), request(body="[9007199254740992]")),
    "the last digit of a long fraction": tuple(request(body=f"[0.{'1' * 40}{n}]") for n in "12"),
    "array order": (request(body="[1,2]"), request(body="[2,1]")),
    "a number and its text": (request(body="[1]"), request(body='["1"]')),
    "one and true": (request(body="[1]"), request(body="[true]")),
    "null and absent": (request(body='{"a":null}'), request(body="{}")),
    "broken JSON": (request(body='{"a":'), request(body='{"b":')),
    "a repeated key": (request(body='{"a":1,"a":2}'), request(body='{"a":2}')),
    "spacing of JSON inside a string": (request(body=['{"a":1}']), request(body=['{"a": 1}'])),
    "bytes that are not text": (request(body=b"\xff\x01"), request(body=b"\xff\x02")),
    "a tool's ?key=": (request(f"{URL}?key=CLM-1"), request(f"{URL}?key=CLM-2")),
    "a tool's ?signature= and ?se=": tuple(request(f"{URL}?signature={n}&sig=x&se=1") for n in "12"),
    "max_tokens": (request(body={"max_tokens": 1}), request(body={"max_tokens": 2})),
    "order within one query name": (request(f"{URL}?a=1&a=2"), request(f"{URL}?a=2&a=1")),
    "a form and JSON": (request(body="a=1", **FORM), request(body={"a": "1"})),
    "an uploaded byte": (upload(b"x", (b"a", b"\xff1")), upload(b"x", (b"a", b"\xff2"))),
    "the method": (request(method="GET"), request(method="HEAD")),
    "a range": (request(range="bytes=0-1"), request(range="bytes=0-2")),
    "an added range": (request(), request(range="bytes=0-2")),
    "a beta": (request(anthropic_beta="a"), request(anthropic_beta="b")),
    "a dropped version": (request(anthropic_version="2023-06-01"), request(accept="*/*")),
    "a token outside AWS": tuple(request(body={"ClientToken": n}) for n in "12"),
    "an id outside JSON-RPC": (request(body={"id": 1, "method": "a"}), request(body={"id": 2, "method": "a"})),
    "the id of a reply to the server": tuple(request(body={"jsonrpc": "2.0", "id": n, "result": {}}) for n in (1, 2)),
    "a request and a notification": (request(body=rpc(id=1)), request(body=rpc())),
    "JSON past the depth limit": tuple(request(body="[" * 5000 + n + "]" * 5000) for n in "12"),
}


def ask(recorded, replayed, rules=None):

    return matcher(Scrubber(Config()).request(recorded), rules=rules).ask(replayed)


@pytest.mark.parametrize(("recorded", "replayed"), SAME.values(), ids=SAME)
def test_a_harmless_difference_matches(recorded, replayed):
    assert ask(recorded, replayed) == Hit(1)


@pytest.mark.parametrize(("recorded", "replayed"), DIFFERENT.values(), ids=DIFFERENT)
def test_a_real_difference_is_a_change(recorded, replayed):
    found = ask(recorded, replayed)
    assert (found.kind, found.hash != found.recorded_hash, bool(found.differences)) == ("changed", True, True)


@pytest.mark.parametrize(
    ("rule", "recorded", "replayed"),
    [
        (
            {"ignore": ["$.metadata.user_id"]},
            request(body={"metadata": {"user_id": 1}}),
            request(body={"metadata": {}}),
        ),
        (
            {"ignore": ["$..at", "$.a[0,1]"]},
            request(body={"a": [1, 2, {"at": 1}]}),
            request(body={"a": [3, 4, {"at": 2}]}),
        ),
        ({"ignore": ["$.nonce"]}, request(body="nonce=1", **FORM), request(body="nonce=2", **FORM)),
        ({"ignore": ["$"]}, request(body=[1]), request(body=[2])),
        ({"mask": [r"\d+ms"]}, request(f"{URL}1ms?a=2ms", ["took 3ms"]), request(f"{URL}11ms?a=22ms", ["took 33ms"])),
        ({"mask": [r"\d+ms"]}, request(body="plain 3ms"), request(body="plain 4ms")),
        ({"ignore_query": ["nonce"]}, request(f"{URL}?nonce=1"), request(URL)),
    ],
)
def test_a_rule_added_after_the_recording_makes_it_match(rule, recorded, replayed):
    assert ask(recorded, replayed).kind == "changed"
    assert ask(recorded, replayed, {"tool.test": rule}) == Hit(1)
    assert ask(recorded, replayed, {"other.test": rule}).kind == "changed"


def test_match_headers_makes_a_header_count():
    found = ask(request(x_tenant="a"), request(X_Tenant="b"), {"*": {"match_headers": ["X-TENANT"]}})
    assert (found.differences[0].recorded, found.differences[0].replayed) == ("a", "b")


def test_as_gives_changing_ports_one_name_whose_rules_apply():
    recorded, replayed = request("http://127.0.0.1:1/?n=1"), request("http://127.0.0.1:2/?n=2")
    assert "as: tools.local" in ask(recorded, replayed).remedy
    assert ask(
        recorded, replayed, {"127.0.0.1:*": {"as": "tools.local"}, "tools.local": {"ignore_query": ["n"]}}
    ) == Hit(1)


def test_a_hand_written_call_need_not_state_the_version_that_an_sdk_always_sends():
    assert ask(request(), request(anthropic_version="2023-06-01")) == Hit(1)


def test_the_hash_of_a_known_request_does_not_change_between_releases():
    assert form_of(request(f"{URL}a?b=c", {"d": 1.5}), Rules(), newest()).digest() == "0ba45dc11a1857fb"


numbers = st.integers(-(10**30), 10**30) | st.decimals(allow_nan=False, allow_infinity=False, places=25)
values = st.recursive(
    st.none() | st.booleans() | numbers | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


def spelled(value, random):
    """One of the many JSON texts of a value."""
    space = random.choice(["", " ", "\n\t"])
    if isinstance(value, dict):
        items = random.sample(list(value.items()), len(value))
        return "{" + ",".join(f"{spelled(key, random)}{space}:{spelled(item, random)}" for key, item in items) + "}"
    if isinstance(value, list):
        return f"[{space}" + ",".join(spelled(item, random) for item in value) + "]"
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        plain = f"{Decimal(value):f}"
        return random.choice([plain, plain + ("0" if "." in plain else ".0"), f"{Decimal(value):e}"])
    return json.dumps(value, ensure_ascii=random.random() < 0.5)


def typed(value):
    if isinstance(value, dict | list):
        return {key: typed(item) for key, item in value.items()} if isinstance(value, dict) else [*map(typed, value)]
    return isinstance(value, bool), value


@given(values, st.randoms(use_true_random=False))
def test_every_spelling_of_a_value_has_one_hash(value, random):
    one, other = (form_of(request(body=spelled([value], random)), Rules(), newest()) for _ in range(2))
    assert one.digest() == other.digest()
    assert not differences.between(one, other)


@given(values, values, values, st.randoms(use_true_random=False))
def test_any_change_of_a_value_alters_the_hash_and_is_found(around, old, new, random):
    assume(typed(old) != typed(new))
    one, other = (
        form_of(request(body=spelled([around, {"x": value}], random)), Rules(), newest()) for value in (old, new)
    )
    assert one.digest() != other.digest()
    assert differences.between(one, other)[0].path.startswith("$[1].x")
