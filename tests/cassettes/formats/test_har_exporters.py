"""HAR 1.2 field by field, and what the exporters of Chrome, Firefox and mitmproxy make of it."""

import base64
import gzip
import io
import json

import pytest
from mitmproxy import http
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.test import tflow

from samerun_cassettes.formats import files, har
from samerun_cassettes.model import Call, Cassette, Request, Response, Run
from samerun_cassettes.wire import forms
from tests.cassettes.formats.test_har import BINARY, START, URL, call, entry, pairs, read

MULTIPART = "multipart/form-data; boundary=x"
DISPOSITION = 'form-data; name="f"; filename="a.txt"'
UPLOAD = f"--x\r\nContent-Disposition: {DISPOSITION}\r\nContent-Type: text/csv\r\n\r\n1,2\r\n--x--\r\n"


@pytest.mark.parametrize("pack", [False, True], ids=["plain", "gzip"])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", '{"a": "é😀"}'.encode()),
        ("text/event-stream", "data: é, and more\n\n".encode()),
        ("text/csv", "name,town\nRené,Orléans\n".encode("utf-8-sig")),
        ("text/html", '<meta charset="windows-1251"><p>Да</p>'.encode("cp1251")),
        ("text/xml", '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'.encode("latin-1")),
        ("text/css", '@charset "iso-8859-1"; /* é */'.encode("latin-1")),
        ("text/plain; charset=gb2312", "a name that is rare: 镕".encode("gbk")),
        ("image/png", BINARY),
    ],
    ids=["JSON", "events", "BOM", "HTML", "XML", "CSS", "GBK", "binary"],
)
def test_what_mitmproxy_exports_reads_as_the_bytes_that_it_saw(kind, body, pack):
    flow = tflow.tflow(resp=True)
    flow.response.headers = http.Headers(content_type=kind, **{"content_encoding": "gzip"} if pack else {})
    flow.response.raw_content = gzip.compress(body) if pack else body
    cassette = har.read(json.loads(json.dumps(SaveHar().make_har([flow]))))
    assert cassette.calls[0].response.body == body


@pytest.mark.parametrize(
    ("kind", "text", "size", "charset"),
    [
        ("text/html; charset=ISO-8859-1", "5 €", 3, "cp1252"),
        ("text/html; charset=ISO-8859-1", "é", 2, "utf-8"),
        ("text/html; charset=ISO-8859-1", "é", 9, "latin-1"),
        ("text/html", "<meta charset=koi8-r>Да", 23, "koi8-r"),
        ("text/html", "<meta charset=koi8-r>Да", 25, "utf-8"),
        ("text/html; charset=punycode", "é", 9, "utf-8"),
        ("application/json", '"charset=latin1 é"', 18, "utf-8"),
    ],
)
def test_the_size_tells_which_charset_a_browser_decoded(kind, text, size, charset):
    answer = call(None, {"headers": pairs(content_type=kind), "content": {"text": text, "size": size}}).response
    assert answer.body == text.encode(charset)


@pytest.mark.parametrize(
    ("creator", "sent", "answer"),
    [
        ("Firefox", None, {"content": {"size": 2 << 20, "text": "the first mebibyte"}}),
        ("Firefox", None, {"content": {"size": -1, "comment": "Response bodies are not included."}}),
        ("Firefox", {"headers": pairs(Content_Length="2000000"), "postData": {"text": "the start"}}, None),
        ("mitmproxy", None, {"headers": pairs(content_length="9"), "content": {"size": 0, "text": ""}}),
        ("WebInspector", {"headers": pairs(content_length="9"), "bodySize": 0}, None),
        (
            "WebInspector",
            {"headers": pairs(content_length="900"), "postData": {"mimeType": MULTIPART, "text": UPLOAD}},
            None,
        ),
        ("other", {"postData": {"mimeType": MULTIPART, "params": [{"name": "f", "fileName": "a.pdf"}]}}, None),
        ("other", {"postData": {"mimeType": "multipart/form-data", "params": pairs(a="1")}}, None),
    ],
    ids=["cut", "not included", "cut upload", "streamed", "blob", "file in a form", "file in params", "no boundary"],
)
def test_a_body_that_the_exporter_left_out_or_cut_short_is_a_caveat(creator, sent, answer):
    [caveat] = read(entry(), entry(sent, answer), creator=creator).caveats
    assert caveat.endswith("(entry 2)")


@pytest.mark.parametrize(
    "answer",
    [
        {"content": {"size": 5, "text": "ok"}},
        {"status": 302, "headers": pairs(content_length="9"), "content": {"size": -1}},
        {"status": 204, "content": {"size": -1}},
        {"headers": pairs(content_length="0"), "content": {"size": -1}},
        {"headers": pairs(content_length="20", content_encoding="gzip"), "content": {"size": 20, "text": ""}},
        {"headers": pairs(content_length="9"), "_error": "net::ERR_CONNECTION_RESET"},
    ],
    ids=["BOM", "redirect", "no content", "empty", "empty and packed", "dropped"],
)
def test_a_body_that_is_all_there_is_no_caveat(answer):
    assert read(entry(None, answer), creator="Firefox").caveats == []


@pytest.mark.parametrize("sent", [{"headers": pairs(content_type=MULTIPART)}, {}], ids=["header", "mimeType"])
def test_a_multipart_form_that_was_saved_as_fields_is_put_together(sent):
    params = [{"name": "n", "value": 0}, {"name": "f", "value": "1,2", "fileName": "a.txt", "contentType": "text/csv"}]
    cassette = read(entry(sent | {"postData": {"mimeType": "" if sent else MULTIPART, "params": params}}))
    request = cassette.calls[0].request
    assert [part.content for part in forms.parts(request.headers, request.body)] == [b"0", b"1,2"]
    assert request.body.endswith(UPLOAD.encode()) and not cassette.caveats


@pytest.mark.parametrize(
    ("text", "added"),
    [
        (UPLOAD, pairs(Content_Disposition=DISPOSITION, Content_Type="text/csv")),
        ("Dear Sir: hello\r\n\r\nBye", [{"name": "Dear Sir", "value": "hello"}]),
    ],
)
def test_lines_of_a_body_that_firefox_lists_as_headers_are_left_out(text, added):
    sent = {"headers": pairs(content_type=MULTIPART) + added, "postData": {"text": text}}
    assert call(sent, creator="Firefox").request.headers == (("content-type", MULTIPART),)


def test_a_websocket_on_which_chrome_saw_an_error_is_dropped():
    frames = [{"type": "send", "opcode": 1, "data": "hi"}, {"type": "error", "opcode": -1, "data": "Invalid frame"}]
    socket = call({"method": "GET", "url": "wss://api.test/live"}, {"status": 101}, _webSocketMessages=frames)
    assert (socket.end, socket.error, len(socket.messages)) == ("dropped", "Invalid frame", 1)


def test_a_websocket_with_no_messages_stays_open():
    socket = call({"method": "GET", "url": "wss://api.test/live"}, {"status": 101}, _webSocketMessages=[])
    assert (socket.end, socket.messages) == ("open", ())


@pytest.mark.parametrize("timings", [{}, {"send": -1, "wait": -1, "receive": -1}, None])
def test_timings_that_are_unknown_count_as_none(timings):
    unknown = call(time=-1, timings=timings)
    assert (unknown.took, unknown.response.at) == (0, 0)


@pytest.mark.parametrize(
    "start", ["2026-01-02T04:04:05.0+01:00", "2026-01-01T22:04:05.0000000-0500", "2026-01-02T03:04:05"]
)
def test_a_time_is_read_in_any_zone_and_precision(start):
    assert read(entry(startedDateTime=start)).run.time == START


def test_a_bom_is_passed_over():
    data = json.dumps({"log": {"entries": [entry()]}}).encode("utf-8-sig")
    assert len(files.load(io.BytesIO(data), "a.har", None).calls) == 1


def written(request, response):
    cassette = Cassette(Run(), (Call(request, response),), None)
    tree = json.loads(har.dump(cassette))
    assert har.read(tree) == cassette
    return tree["log"]["entries"][0]


@pytest.mark.parametrize(
    ("charset", "body", "is_text"),
    [
        ("utf-8", "é".encode(), True),
        ("unheard-of", "é".encode(), True),
        ("iso-8859-1", b"plain", True),
        ("iso-8859-1", "é".encode(), False),
        ("utf-16le", "hi".encode("utf-16le"), False),
    ],
)
def test_written_text_is_what_the_body_says_in_its_charset(charset, body, is_text):
    answer = Response(200, (("content-type", f"text/plain; charset={charset}"),), body)
    content = written(Request("GET", URL), answer)["response"]["content"]
    spelled = (body.decode(), None) if is_text else (base64.b64encode(body).decode(), "base64")
    assert (content["text"], content.get("encoding")) == spelled


def test_written_cookies_are_those_of_the_headers():
    one = written(Request("GET", URL, (("Cookie", "a=1; b=2=;"),)), Response(200, (("Set-Cookie", "c=; Path=/"),)))
    assert (one["request"]["cookies"], one["response"]["cookies"]) == (pairs(a="1", b="2="), pairs(c=""))
