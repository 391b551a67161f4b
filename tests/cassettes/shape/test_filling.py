import base64
import json
import uuid
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun_cassettes import config
from samerun_cassettes.config import Config
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Cassette, Request, Response, Run, header
from samerun_cassettes.privacy.credentials import exportable
from samerun_cassettes.shape import names, protobuf, shaped
from samerun_cassettes.wire import events


def get(url, answer=None, headers=()):
    return Call(Request("GET", url), Response(200, headers, json.dumps(answer).encode()))


def shape_of(*calls, labels=None, **settings):
    return shaped(Cassette(Run(labels=labels or {}), calls), config.parse(settings))


def filled(value, **settings):
    return json.loads(shape_of(get("https://tool.test/", value), **settings).calls[0].response.body)


def test_a_number_keeps_its_sign_and_form_and_a_boolean_is_false():
    shape = shape_of(get("https://tool.test/", [205, -7, 0, 40.0, 0.38, -1608.25, True, False, None]))
    assert shape.calls[0].response.body == b"[1,-1,0,1.0,0.9,-0.9,false,false,null]"


def test_text_keeps_its_length_and_whether_it_equals_other_text():
    assert filled(["hail", "wind", "hail", "é", "", "naïve text"]) == ["xxx1", "xxx2", "xxx1", "x", "", "xxxxxxxxx1"]


def test_text_that_an_agent_parses_stays_valid():
    day, moment, sent, amount, key, image = filled(
        [
            "1987-06-05",
            "1987-06-05T04:03:02.123-08:00",
            "Fri, 05 Jun 1987 04:03:02 GMT",
            "-1,608.25",
            "9f1c2a34-77aa-4bcd-9e01-0123456789ab",
            base64.b64encode(b"sixteen bytes ok").decode(),
        ]
    )
    assert datetime.fromisoformat(day).year == parsedate_to_datetime(sent).year == 2099
    assert datetime.fromisoformat(moment).tzinfo
    assert amount == "-1,000.00"
    assert uuid.UUID(key).version == 4
    assert len(base64.b64decode(image, validate=True)) == 16


def test_an_id_links_up_as_a_label_a_number_a_key_a_segment_and_inside_a_string():
    answer = {"ids": [4711, 4712], "by_id": {"4712": "a"}, "raw": '{"id": "CLM-7"}'}
    calls = get("https://tool.test/claims/CLM-7", answer), get("https://tool.test/documents/4712?claim=CLM-7")
    shape = shape_of(*calls, labels={"claim": "CLM-7"})
    assert shape.run.labels == {"claim": "xxxx1"}
    assert json.loads(shape.calls[0].response.body) == {
        "ids": [1000, 1001],
        "by_id": {"1001": "x"},
        "raw": '{"id":"xxxx1"}',
    }
    assert [call.request.url for call in shape.calls] == [
        "https://tool.test/claims/xxxx1",
        "https://tool.test/documents/1001?claim=xxxx1",
    ]


def test_no_two_keys_get_one_stand_in():
    keys = [f"{one}-{other}" for one in "abcdefgh" for other in "abcdefgh"] + [str(number) for number in range(120)]
    assert len(filled(dict.fromkeys(keys))) == len(keys)


def test_a_link_to_a_later_call_can_be_followed():
    after = "https://tool.test/items/77?cursor=abc"
    headers = (("location", "/items/77?cursor=abc"), ("link", f'<{after}>; rel="next"'))
    first, second = shape_of(get("https://tool.test/items", {"next": after}, headers), get(after)).calls
    assert json.loads(first.response.body)["next"] == second.request.url == "https://tool.test/items/10?cursor=xx1"
    assert first.response.headers == (
        ("location", "/items/10?cursor=xx1"),
        ("link", f'<{second.request.url}>; rel="next"'),
    )


def test_a_token_has_not_expired():
    assert filled({"expires_in": 3600})["expires_in"] > 3600


def test_json_in_a_markdown_block_is_still_there():
    assert filled(['Here:\n```json\n{"pay": 12.5}\n```']) == ['xxxxx\n```json\n{"pay":0.9}\n```']


@pytest.mark.parametrize(
    ("path", "settings", "expected"),
    [
        ("/claims/CLM-7/documents", {}, "/claims/xxxx1/xxxxxxxx1"),
        ("/v2/damage-reports/jane/", {}, "/v2/damage-reports/xxx1/"),
        ("/claims/CLM-7/documents", {"shape": {"routes": ["/claims/*/documents"]}}, "/claims/xxxx1/documents"),
        ("/claims/CLM-7/jane", {"shape": {"routes": ["/claims/*/documents"]}}, "/claims/xxxx1/xxx1"),
        ("/jane/orders", {"shape": {"routes": ["/*/orders"]}}, "/xxx1/orders"),
        ("/a/models/jane", {"hosts": {"tool.test/a/models/*": {"optional": True}}}, "/a/models/xxx1"),
    ],
)
def test_a_path_keeps_its_first_name_or_its_route(path, settings, expected):
    assert shape_of(get(f"https://tool.test{path}"), **settings).calls[0].request.path == expected


def test_a_cached_download_is_still_optional():
    shape = shape_of(get("https://huggingface.co/org/acme/resolve/main/tokenizer.json"))
    assert "acme" not in shape.calls[0].request.url
    assert Matcher(shape, Config()).unused() is None


def test_keep_names_values_but_not_the_ids_on_the_way_to_them():
    value = {"status": "open", "raw": '{"status": true}', "by": {"a@b.test": {"age": 41}}, "first-name": "Jane"}
    assert filled(value, shape={"keep": ["$.status", "$.by.*.age", "$['first-name']"]}) == {
        "status": "open",
        "raw": '{"status":true}',
        "by": {"xx1@example.com": {"age": 41}},
        "first-name": "Jane",
    }


def test_a_label_stays_if_it_is_configured_or_is_kept_in_the_calls():
    ask = Request("POST", "https://llm.test/v1/messages", (), b'{"model": "big-1", "messages": []}')
    labels = {"model": "big-1", "team": "claims", "user": "jane"}
    shape = shape_of(Call(ask, Response(200)), labels=labels, shape={"keep": ["$.labels.team"]})
    assert shape.run.labels == labels | {"user": "xxx1"}


@pytest.mark.parametrize("name", ["access-control-allow-credentials", "password", "access_token", "token", "key"])
@pytest.mark.parametrize(
    "value",
    [
        *["true", "1", "0", "${FROM_THE_VAULT}", "It has to be given.", "America/Los_Angeles", "two plain words here"],
        *[
            "jane.doe.the.third@mail.test",
            "c2hvcnQ=",
            "2026-12-29T10:00:00Z",
            "4111111111111111",
            str(uuid.UUID(int=7)),
        ],
        *["https://tool.test/keys/1", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJmYWtlIn0.ZmFrZS1zaWduYXR1cmU"],
    ],
)
def test_filler_is_not_taken_for_a_credential(name, value):
    url = f"https://tool.test/?{urlencode({'page': 7, name: value})}"
    shape = shape_of(get(url, {name: value, "said": value}, ((name, value),)))
    assert shaped(shape, Config()) == exportable(shape, Config()) == shape


def test_a_credential_that_was_put_in_a_shape_is_removed():
    edited = Cassette(Run(tier="shape"), [get("https://tool.test/", {"password": "hunter2"})])
    assert b"hunter2" not in exportable(edited, Config()).calls[0].response.body


def test_a_kept_value_is_never_a_credential():
    assert filled({"api_key": "hunter2"}, shape={"keep": ["$"]}) == {"api_key": "samerun-redacted"}


@pytest.mark.parametrize(
    "key", ["id", "_meta", "toolUseId", "TableName", "CallbackURLs", "line1", "x1", "sha256", "b64_json", "$ref"]
)
def test_a_field_name_is_plain(key):
    assert names.is_plain_key(key)


@pytest.mark.parametrize(
    "key", ["", "42", "user_42", "CLM10005", "cus_NffrFeUfNVqHib", "U02ABCDEF", "Jane Doe", "jane.doe", "@jane", "José"]
)
def test_an_id_a_name_or_an_address_is_not(key):
    assert not names.is_plain_key(key)


def test_fragments_of_two_tool_calls_join_to_the_arguments_that_the_agent_sends_back():
    arguments = ['{"city": "Paris", "days": [3, 4.5]}', '{"city": "Lyon"}']
    deltas = [
        {"choices": [{"delta": {"tool_calls": [{"index": index, "function": {"arguments": text[at : at + 4]}}]}}]}
        for at in range(0, 40, 4)
        for index, text in enumerate(arguments)
    ]
    echo = {"messages": [{"tool_calls": [{"function": {"arguments": text}} for text in arguments]}]}
    request = Request("POST", "https://llm.test/v1/chat/completions", (), json.dumps(echo).encode())
    stream = "".join(f"data: {json.dumps(delta)}\n\n" for delta in deltas).encode()
    (call,) = shape_of(Call(request, Response(200, body=stream))).calls
    parts = [json.loads(data)["choices"][0]["delta"]["tool_calls"][0] for data in events.payloads(call.response)]
    joined = ["".join(part["function"]["arguments"] for part in parts if part["index"] == index) for index in (0, 1)]
    assert len(parts) == len(deltas)
    assert joined == ['{"city":"xxxx1","days":[1,0.9]}', '{"city":"xxx1"}']
    assert [
        one["function"]["arguments"] for one in json.loads(call.request.body)["messages"][0]["tool_calls"]
    ] == joined


def test_a_body_that_was_cut_short_stays_short_of_its_length():
    cut = Response(200, (("content-length", "900"), ("x-amz-crc32", "77")), b"half")
    response = shape_of(Call(Request("GET", "https://tool.test/"), cut, "dropped")).calls[0].response
    assert int(header(response.headers, "content-length")) > len(response.body)
    assert not header(response.headers, "x-amz-crc32")


def test_a_protobuf_field_is_valid_as_text_and_as_a_message():
    assert protobuf.shaped_message(b"\x0a\x05Paris\x10\xcd\x01") == b"\x0a\x05z\x01xxx\x10\x01"
    assert protobuf.shaped_message(b"z\x01xxx") == b"z\x01xx\x01"


STRINGS = st.text('ax1 0-.:/@="{[é\n', max_size=9) | st.sampled_from(["2024-02-29", "/a/7", "https://tool.test/a/7"])
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | STRINGS,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(STRINGS | st.sampled_from(["id", "role", "content", "tool_use_id"]), inner, max_size=4)
        | st.lists(inner, max_size=2).map(json.dumps)
    ),
)


@given(TREES, st.sampled_from(["/a/7", "/v1/messages"]))
def test_any_json_shapes_once_and_matches_its_shape(tree, path):
    body = json.dumps({"model": "m", "messages": [], "metadata": tree}).encode()
    request = Request("POST", f"https://tool.test{path}", (), body)
    shape = shape_of(Call(request, Response(200, body=json.dumps(tree).encode())))
    assert shaped(shape, Config()) == shape
    assert Matcher(shape, Config()).ask(request) == Hit(1)
