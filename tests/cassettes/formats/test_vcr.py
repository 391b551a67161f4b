import base64
import copy
import gzip
import io
import json
from contextlib import suppress

import brotli
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files, vcr
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Request, Response, Run, header
from samerun_cassettes.syntax import yamltext

URL = "https://api.test/v1/chat"
EVENTS = b'event: ping\ndata: {"n": 1}\n\n'
BINARY = bytes(range(256))
HIDDEN = "**REDACTED**"


def interaction(request=None, response=None):
    return {
        "request": {"method": "POST", "uri": URL, "body": None, "headers": {}} | (request or {}),
        "response": {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": ""}}
        | (response or {}),
    }


def call(request=None, response=None):
    [only] = vcr.read({"interactions": [interaction(request, response)], "version": 1}).calls
    return only


def test_a_plain_interaction_is_a_call_with_no_time():
    request = {"body": "é", "headers": {"Accept": ["*/*"]}}
    response = {"body": {"string": "hi"}, "headers": {"Set-Cookie": ["a=", "b="], "Content-Length": ["99"]}}
    answer = Response(200, (("Set-Cookie", "a="), ("Set-Cookie", "b="), ("Content-Length", "2")), b"hi", "OK")
    assert call(request, response) == Call(Request("POST", URL, (("Accept", "*/*"),), "é".encode()), answer)


@pytest.mark.parametrize(
    "response",
    [
        {"parsed_body": {"a": [1.5, None]}, "body": None},
        {"status": None, "body": None, "status_code": 200, "content": '{"a": [1.5, null]}'},
        {"status": 200, "body": {"type": "json", "content": {"a": [1.5, None]}}},
        {"status": 200, "body": {"type": "binary", "content": b'{"a": [1.5, null]}'.hex()}},
        {"body": {"encoding": "UTF-8", "string": "", "base64_string": "eyJhIjogWzEuNSwgbnVsbF19\n"}},
        {"body": '{"a": [1.5, null]}', "headers": [["X-Tornado", ["1"]]]},
    ],
)
def test_every_spelling_of_an_answer_gives_the_same_json(response):
    answer = call(response=response).response
    assert (answer.status, json.loads(answer.body)) == (200, {"a": [1.5, None]})
    assert header(answer.headers, "content-type") == "application/json"


def test_every_layout_gives_the_same_calls():
    one = interaction()
    layouts = [{"http_interactions": [one]}, {"requests": [one["request"]], "responses": [one["response"]]}, [one]]
    assert [vcr.read(layout).calls for layout in layouts] == [(call(),)] * 3


def test_the_first_layout_has_its_url_in_parts_and_its_headers_as_lines():
    request = {"uri": "", "protocol": "https", "host": "api.test", "port": 443, "path": "/a?b=1"}
    read = call(request, {"headers": ["date: Mon, 1 Jan 2024 10:00:00 GMT\r\n"]})
    assert (read.request.host, read.request.path) == ("api.test", "/a")
    assert read.response.headers == (("date", "Mon, 1 Jan 2024 10:00:00 GMT"),)


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(EVENTS)),
        ("br", brotli.compress(EVENTS)),
        ("gzip", EVENTS.decode()),
        (HIDDEN, gzip.compress(EVENTS)),
        (HIDDEN, brotli.compress(EVENTS)),
        (None, brotli.compress(EVENTS)),
    ],
    ids=["gzip", "br", "already decoded", "hidden gzip", "hidden br", "removed br"],
)
def test_a_body_is_decoded_whatever_its_coding_header_says(coding, body):
    headers = {"Content-Encoding": [coding], "Content-Type": ["text/event-stream"]}
    answer = call(response={"headers": headers, "body": {"string": body}}).response
    assert (answer.headers, answer.body) == ((("Content-Type", "text/event-stream"),), EVENTS)


def test_a_downloaded_archive_stays_compressed():
    archive = gzip.compress(EVENTS)
    answer = call(response={"headers": {"Content-Type": "application/gzip"}, "body": {"string": archive}}).response
    assert answer.body == archive


def test_a_placeholder_goes_only_where_it_would_be_acted_on():
    names = ["Content-Length", "Transfer-Encoding", "anthropic-version", "Retry-After", "X-Request-Id"]
    headers = {name: [[HIDDEN]] for name in names} | {"range": "RANGE-XXX"}
    read = call({"headers": headers}, {"headers": headers})
    assert read.request.headers == read.response.headers == (("X-Request-Id", HIDDEN),)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b'{"a": 1}', "application/json"),
        (EVENTS, "text/event-stream"),
        (b'{"a": 1}\n{"a": 2}\n', "application/x-ndjson"),
        (b"a=1&b=x+y", "application/x-www-form-urlencoded"),
        (b'--b1\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b1--', "multipart/form-data; boundary=b1"),
        (BINARY, ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_filtered_content_type_is_restored_from_the_body(body, kind):
    side = {"headers": {"Content-Type": HIDDEN}, "body": body}
    read = call(side, side)
    assert header(read.request.headers, "content-type") == header(read.response.headers, "content-type") == kind


def test_a_request_that_was_sent_with_no_type_gets_none():
    assert call({"headers": {"Accept": "*/*"}, "body": "a=1"}).request.headers == (("Accept", "*/*"),)


def test_header_values_become_latin_1_whatever_they_were_saved_as():
    headers = {"a": [b"\xff"], "b": [7], "c": "é", "d": ["€"], "e": ["one\r\n two"], "f": None}
    wanted = (("a", "\xff"), ("b", "7"), ("c", "é"), ("d", "\xe2\x82\xac"), ("e", "one two"))
    assert call({"headers": headers}).request.headers == wanted


def test_an_unmarked_base64_upload_is_told_by_its_length():
    text = base64.b64encode(BINARY).decode()
    assert call({"body": text, "headers": {"content-length": ["256"]}}).request.body == BINARY
    assert call({"body": text, "headers": {"content-length": [str(len(text))]}}).request.body == text.encode()


def test_a_body_saved_as_a_mapping_becomes_what_aiohttp_sent():
    body = {"string": "a b", "n": [1, 2]}
    form = {"Content-Type": ["application/x-www-form-urlencoded"]}
    assert call({"body": body, "headers": form}).request.body == b"string=a+b&n=1&n=2"
    assert json.loads(call({"body": body}).request.body) == body


def test_the_python_tags_that_vcrpy_writes_are_read_as_their_contents():
    text = yaml.dump({"interactions": [interaction({"body": io.BytesIO(BINARY), "headers": {"NAME": ["1"]}})]})
    text = text.replace("NAME:", "? !!python/object/new:multidict._multidict.istr [X-Tenant]\n      :")
    assert "BytesIO" in text
    assert vcr.read(yamltext.load(text.encode())).calls[0].request == Request("POST", URL, (("X-Tenant", "1"),), BINARY)


def test_a_head_answer_keeps_the_length_of_the_body_that_it_describes():
    assert call({"method": "HEAD"}, {"headers": {"content-length": ["9"]}}).response.headers == (
        ("content-length", "9"),
    )


@pytest.mark.parametrize(
    ("tree", "fault"),
    [
        ({"version": 1}, "missing the key `interactions`"),
        ({"requests": [{}], "responses": []}, "1 requests but 0 responses"),
        ({"interactions": [], "ws_interactions": [{}]}, "WebSocket"),
        ([interaction(), {"request": interaction()["request"]}], "interaction 2: missing the key `response`"),
        ([interaction({"uri": HIDDEN})], "interaction 1: the URL was filtered out"),
        ([interaction({"uri": "/v1/chat"})], "not a whole http"),
        ([interaction({"method": "GET /"})], "not an HTTP method"),
        ([interaction({"headers": {"a\r\nb": "1"}})], "not a header name"),
        ([interaction(response={"status": None})], "no status"),
        ([interaction(response={"status": 20})], "20 is not an HTTP status"),
        ([interaction(response={"body": {"string": 42}})], "put it in quotes"),
    ],
)
def test_a_fault_is_named_with_its_place(tree, fault):
    with pytest.raises(ValueError, match=fault):
        vcr.read(tree)


KEYS = ["method", "uri", "body", "headers", "parsed_body", "status", "content", "string", "code", "type", "port"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS, None, 1]), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["request", "response"]), st.sampled_from(KEYS), ANYTHING)
def test_any_tree_is_read_or_refused_with_a_value_error(side, key, value):
    changed = copy.deepcopy(interaction())
    changed[side][key] = value
    for tree in (value, {"interactions": value}, [changed]):
        with suppress(ValueError):
            assert all(type(one.request.body) is type(one.response.body) is bytes for one in vcr.read(tree).calls)


def test_a_request_matches_though_the_recorder_deleted_its_key_and_its_version_header(tmp_path):
    url = "https://generativelanguage.googleapis.com/v1/chat?alt=sse"
    path = tmp_path / "filtered.yaml"
    saved = interaction({"uri": url, "body": '{"q": 1}', "headers": {"accept": ["*/*"]}})
    path.write_text(yaml.dump({"http_interactions": [saved]}))
    imported = files.read(path, Config())
    sent = Request("POST", url + "&key=test", (("anthropic-version", "2023-06-01"),), b'{"q": 1, "api_key": "test"}')
    assert Matcher(imported, Config()).ask(sent) == Hit(1)
    assert Matcher(imported, Config()).ask(replace(sent, url=url + "&page=2")).kind == "changed"
    recorded_here = replace(imported, run=Run(id="r1"))
    assert len(Matcher(recorded_here, Config()).ask(sent).differences) == 3
