import base64
import gzip
import json
from contextlib import suppress
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samerun_cassettes.formats import har
from samerun_cassettes.model import Call, Cassette, Message, Outcome, Parent, Piece, Request, Response, Run, header

URL = "https://api.test/v1/chat"
BINARY = bytes(range(256))
START = "2026-01-02T03:04:05.000Z"


def pairs(**headers):
    return [{"name": name.replace("_", "-"), "value": value} for name, value in headers.items()]


def entry(request=None, response=None, **fields):
    return {
        "startedDateTime": START,
        "time": 100,
        "timings": {"send": 0, "wait": 75, "receive": 25},
        "request": {"method": "POST", "url": URL, "headers": []} | (request or {}),
        "response": {"status": 200, "statusText": "OK", "headers": [], "content": {}} | (response or {}),
    } | fields


def read(*entries, creator="WebInspector"):
    return har.read({"log": {"version": "1.2", "creator": {"name": creator}, "entries": list(entries)}})


def call(*sides, creator="WebInspector", **fields):
    [only] = read(entry(*sides, **fields), creator=creator).calls
    return only


def test_calls_are_in_order_of_start_and_keep_their_overlap():
    late = entry({"url": URL + "/late"}, startedDateTime="2026-01-02T04:04:05.050+01:00")
    cassette = read(late, entry())
    assert [(one.request.url, one.at, one.response.at, one.took) for one in cassette.calls] == [
        (URL, 0, 0.075, 0.1),
        (URL + "/late", 0.05, 0.075, 0.1),
    ]
    assert cassette.run.time == START


@pytest.mark.parametrize("unknown", [None, "1970-01-01T00:00:00.000Z"])
def test_entries_with_no_times_follow_one_another(unknown):
    assert [one.at for one in read(entry(), entry(startedDateTime=unknown)).calls] == [None, None]


def test_what_is_not_an_http_call_is_left_out():
    urls = ["data:text/plain,hi", "blob:https://a.test/1", "chrome-extension://abc/x.js"]
    others = [entry({"url": url}) for url in urls] + [entry({"method": "CONNECT"})]
    assert read(*others, entry()).calls == (call(),)


def test_a_browsers_request_becomes_what_was_on_the_wire():
    headers = [{"name": ":authority", "value": "api.test"}, *pairs(accept="*/*")]
    read = call({"url": URL + "?q=é x#top", "headers": headers}, {"headers": pairs(set_cookie="a=\nb=")})
    assert read.request == Request("POST", URL + "?q=%C3%A9%20x", (("accept", "*/*"),))
    assert read.response.headers == (("set-cookie", "a="), ("set-cookie", "b="))


@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"status": 0, "_error": "net::ERR_FAILED"}, "net::ERR_FAILED"),
        ({"status": -1, "_failureText": "net::ERR_TIMED_OUT"}, "net::ERR_TIMED_OUT"),
        ({"status": 0, "_error": None}, "aborted"),
    ],
)
def test_an_aborted_entry_is_a_dropped_connection(response, error):
    assert call(None, response) == Call(Request("POST", URL), None, "dropped", error, at=0, took=0.1)


def test_an_error_after_the_status_cuts_the_body_short_unless_the_page_stopped_reading():
    ends = [call(None, {"_error": error}).end for error in ("net::ERR_CONNECTION_RESET", "net::ERR_ABORTED")]
    assert ends == ["dropped", "complete"]


def chunked(spell):
    packed = gzip.compress(b'["00"]')
    return json.dumps([spell(packed[:10]), spell(packed[10:])])


@pytest.mark.parametrize(
    "content",
    [
        {"text": '["00"]'},
        {"text": chunked(lambda data: base64.b64encode(data).decode()), "encoding": "base64"},
        {"text": chunked(bytes.hex)},
        {"text": b'["00"]'.hex(), "_isBinary": True},
        {"text": base64.encodebytes(b'["00"]').decode(), "encoding": "base64"},
    ],
    ids=["decoded", "base64 chunks", "hex chunks", "hex", "base64"],
)
def test_every_spelling_of_a_compressed_body_is_decoded(content):
    headers = pairs(content_encoding="gzip", content_length="1", content_type="application/json")
    answer = call(None, {"headers": headers, "content": content}, creator="Polly.JS").response
    assert (answer.body, answer.headers) == (b'["00"]', (("content-length", "6"), ("content-type", "application/json")))


@pytest.mark.parametrize(
    ("creator", "kind", "text", "body"),
    [
        ("Firefox", "text/html; charset=ISO-8859-1", "é", b"\xe9"),
        ("Firefox", "text/html; charset=unheard-of", "é", b"\xc3\xa9"),
        ("Firefox", "text/event-stream", "é", b"\xc3\xa9"),
        ("mitmproxy", "text/event-stream", "Ã©", b"\xc3\xa9"),
        ("mitmproxy", "application/json", "é\udcff", b"\xc3\xa9\xff"),
    ],
)
def test_text_goes_back_to_the_bytes_that_it_was_decoded_from(creator, kind, text, body):
    answer = call(None, {"headers": pairs(content_type=kind), "content": {"text": text}}, creator=creator).response
    assert answer.body == body


def test_a_form_that_was_saved_as_fields_is_put_together():
    form = "application/x-www-form-urlencoded"
    request = call({"postData": {"mimeType": form, "params": pairs(q="a b", n="1")}}).request
    assert (request.body, header(request.headers, "content-type")) == (b"q=a+b&n=1", form)


def test_a_304_does_not_carry_the_browsers_cached_copy():
    cassette = read(entry(None, {"status": 304, "content": {"size": 6, "text": "cached"}}))
    assert (cassette.calls[0].response.body, cassette.caveats) == (b"", [])


def test_bodies_that_the_file_lacks_are_a_caveat():
    [caveat] = read(entry(), entry(None, {"content": {"size": 9}}), entry({"bodySize": 4})).caveats
    assert caveat.endswith("without some bodies, or with only a part (entry 2, 3)")


def test_chromes_websocket_frames_become_messages():
    start = datetime.fromisoformat(START).timestamp()
    frames = [
        {"type": "send", "time": start + 1, "opcode": 1, "data": "hi"},
        {"type": "receive", "time": start + 1.5, "opcode": 9, "data": ""},
        {"type": "receive", "time": start + 2, "opcode": 2, "data": "/wA="},
    ]
    socket = call({"method": "GET", "url": "wss://api.test/live"}, {"status": 101}, _webSocketMessages=frames)
    assert socket.messages == (Message("agent", "text", b"hi", 1), Message("service", "binary", b"\xff\0", 2))
    assert (socket.end, socket.took) == ("open", 2)


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        ({"time": 1}, "missing the key `request`"),
        (entry({"url": "/v1/chat"}), "the URL is not a whole"),
        (entry(None, {"status": "fine"}), "expected `int | null`, got `str` - at `response.status`"),
        (entry(None, {"content": {"text": "<p>", "encoding": "base64"}}), "a body that is marked as base64 is not"),
        (entry(None, {"content": {"_file": "1.json"}}), "a body is kept in a file of its own"),
        (entry(startedDateTime="01/02/2026"), "startedDateTime '01/02/2026' is not an ISO 8601 time"),
    ],
)
def test_a_fault_is_named_with_its_entry(broken, fault):
    with pytest.raises(ValueError, match=r"^entry 2: ") as raised:
        read(entry(), broken)
    assert fault in str(raised.value)


UPLOAD = Request("PUT", URL + "?a=1&b", (("X-A", "\xff"), ("x-a", ""), ("content-length", "1")), BINARY)
STREAM = Response(200, (("content-encoding", "odd"),), b"one two", "Fine", 0.1, (Piece(0.2, 4), Piece(0.3, 3)))
TALK = (
    Message("agent", "text", b"\xff", 0.1),
    Message("service", "binary", b"ok"),
    Message("agent", "close", b"1000 "),
)
EVERYTHING = Cassette(
    Run("r1", "2026-01-02T03:04:05.123456Z", "shape", {"claim": "CLM-1"}, Parent("r0", 2)),
    (
        Call(UPLOAD, STREAM, "open", at=2.0000001, took=0.4),
        Call(Request("GET", URL), None, "dropped", "refused", at=1.0),
        Call(Request("GET", "wss://api.test/live"), Response(101), messages=TALK),
        Call(Request("POST", URL), Response(200, body=BINARY, trailers=(("grpc-status", "0"),))),
    ),
    Outcome(1, True, "a guess", 2, Call(UPLOAD, STREAM)),
)


@pytest.mark.parametrize("cassette", [EVERYTHING, Cassette(Run(), (), None)], ids=["everything", "nothing"])
def test_a_written_file_reads_back_without_loss(cassette):
    assert har.read(json.loads(har.dump(cassette))) == cassette


def test_a_written_file_has_the_fields_of_har_1_2_and_marks_its_own():
    def standard(fields):
        return {name for name in fields if not name.startswith("_")}

    log = json.loads(har.dump(EVERYTHING))["log"]
    assert (standard(log), log["version"]) == ({"version", "creator", "entries"}, "1.2")
    side = {"httpVersion", "cookies", "headers", "headersSize", "bodySize"}
    for one in log["entries"]:
        assert standard(one) == {"startedDateTime", "time", "request", "response", "cache", "timings"}
        assert standard(one["request"]) - {"postData"} == side | {"method", "url", "queryString"}
        assert standard(one["response"]) == side | {"status", "statusText", "content", "redirectURL"}
        assert standard(one["response"]["content"]) - {"encoding"} == {"size", "mimeType", "text"}
        assert one["time"] == sum(one["timings"][name] for name in ("send", "wait", "receive"))
    assert standard(log["entries"][0]["request"]["postData"]) == {"mimeType", "text"}


def test_a_body_that_was_edited_loses_its_pieces():
    tree = json.loads(har.dump(EVERYTHING))
    tree["log"]["entries"][0]["response"]["content"]["text"] = "longer than before"
    answer = har.read(tree).calls[0].response
    assert (answer.body, answer.pieces) == (b"longer than before", ())


def places(tree):
    for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(child, dict | list):
            yield from places(child)


ANYTHING = st.none() | st.integers() | st.floats() | st.text() | st.sampled_from([[], {}, [[]], "0001-01-01T00:00+01"])
WRITTEN = har.dump(EVERYTHING)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.booleans(), st.integers(0, 10_000), ANYTHING)
def test_any_tree_is_read_or_refused_with_a_value_error(own, index, value):
    tree = json.loads(WRITTEN if own else WRITTEN.replace(b"_samerun", b"_other"))
    everywhere = list(places(tree))
    parent, key = everywhere[index % len(everywhere)]
    parent[key] = value
    with suppress(ValueError):
        assert all(type(one.request.body) is bytes for one in har.read(tree).calls)
