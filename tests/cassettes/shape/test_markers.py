"""Markers planted in every position of a run, none of which may be in its shape."""

import base64
import json
import re
from urllib.parse import quote, urlencode

import pytest
import zstandard

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Cassette, Message, Outcome, Parent, Piece, Request, Response, Run
from samerun_cassettes.shape import shaped
from samerun_cassettes.wire import events

WORD, NUMBER = "quokka", 735918264  # a word that would pass for a key or a protocol value, if it stood in their place
MARKS = (WORD.encode(), b"7359", b"1987")
VALUES = {
    "word": WORD,
    "prose": f"Dear {WORD}, you owe {NUMBER}.",
    "numbers": [NUMBER, -NUMBER, 7359.25, 7.359e-30, str(NUMBER), "$7,359.00", "7359.10"],
    "id": NUMBER,
    "owner_id": f"{WORD}-1",
    "uuid": "73591826-0000-4000-8000-000000007359",
    "dates": ["1987-06-05", "1987-06-05T04:03:02.7359+01:00", "5/6/1987", "June 5, 1987", "19870605"],
    "addresses": [f"{WORD}@{WORD}.test", f"https://{WORD}.test/{WORD}?{WORD}=1", f"/{WORD}/1", f"s3://{WORD}/a"],
    "links": [f"https://tool.test/items/{WORD}?page={NUMBER}#{WORD}", f"https://tool.test/{WORD}/1"],
    "keys": {
        f"{WORD}@a.test": 1,
        f"Jane {WORD}": 2,
        str(NUMBER): 3,
        f"cus_{NUMBER}": 4,
        f"{WORD}-x": 5,
        "1987-06-05": 6,
    },
    "table": {"Jane Doe": 1, "John Doe": 2, WORD: 3},
    "fenced": f'{WORD}:\n```json\n{{"a": "{WORD}"}}\n```\n{WORD}',
    "cut": f'{{"{WORD}": "{WORD}',
    **dict.fromkeys(("type", "role", "name", "model", "status", "method", "stop_reason"), WORD),
    "content": [{"type": WORD, "name": WORD}],
    "error": {"type": WORD, "code": NUMBER},
}
TREE = VALUES | {"inner": json.dumps(VALUES | {"again": json.dumps(VALUES)})}
TEXT = json.dumps(TREE)
DATA = TEXT.encode()
BINARY = b"\xff\xfe" + WORD.encode()
FRAGMENTS = [TEXT[at : at + 61] for at in range(0, len(TEXT), 61)]
PROTO = b"\x0a\x06quokka\x10\x99\x01\x1a\x08\x0a\x06quokka\x25" + b"7359"
HEADERS = (
    *[(name, WORD) for name in ("x-user", "etag", "accept", "authorization", "anthropic-beta", "x-amz-target")],
    ("cookie", f"{WORD}={WORD}"),
    ("set-cookie", f"{WORD}=1; Domain={WORD}.test"),
    (f"x-{NUMBER}", "1"),
    (":path", f"/{WORD}"),
    ("location", f"/items/{WORD}"),
    ("link", f'<https://tool.test/items/{WORD}>; rel="next"; title="{WORD}"'),
    ("date", "Fri, 05 Jun 1987 04:03:02 GMT"),
    ("retry-after", "7359"),
    ("content-length", "7359"),
    ("content-disposition", f'attachment; filename="{WORD}.pdf"'),
    ("sec-websocket-protocol", f"json, {WORD}"),
)
MULTIPART = (
    b'--quokka\r\nContent-Disposition: form-data; name="note"\r\nX-Note: quokka\r\n\r\n%s\r\n'
    b'--quokka\r\nContent-Disposition: form-data; name="Jane quokka"; filename="quokka.pdf"\r\n'
    b"Content-Type: application/quokka\r\n\r\n%s\r\n--quokka--\r\n"
) % (DATA, BINARY)


def both_ways(body, kind="application/json"):
    headers = (("content-type", kind),)
    return Call(Request("POST", "https://tool.test/items/1", headers, body), Response(200, headers, body))


def asking(path, request, answer):
    body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
    pieces = (Piece(0.1, 30), Piece(0.2, len(body) - 30))
    return Call(
        Request("POST", f"https://gateway.test{path}", (), json.dumps(request).encode()),
        Response(200, (), body, pieces=pieces),
    )


def sse(trees):
    return "".join(f"data: {json.dumps(tree)}\n\n" for tree in trees).encode()


def amazon(payload):
    return events.amazon_frame(b"\x0b:event-type\x07\x00\x05chunk\x04user\x07\x00\x06quokka", payload)


def grpc(message, flags=b"\0"):
    return flags + len(message).to_bytes(4) + message


def socket(*messages):
    return Call(Request("GET", "wss://tool.test/live"), Response(101), messages=messages)


ASK = {"model": "m", "messages": [{"role": "user", "name": WORD, "content": TEXT}], "metadata": VALUES, "user": WORD}
USE = {"type": "tool_use", "id": WORD, "name": "find", "input": TREE}
SCHEMA = {"type": "object", "properties": {"a": {"enum": [WORD], "default": VALUES, "description": WORD}}}
CALLS = {
    "url": Call(
        Request(
            WORD.upper(),
            f"https://{WORD}:{WORD}@tool.test/items/{WORD}/{NUMBER};{WORD}"
            f"?q={WORD}&{WORD}&{NUMBER}=1&filter={quote(TEXT)}#{WORD}",
        ),
        Response(404, reason=WORD),
    ),
    "id first in a path": Call(Request("GET", f"https://tool.test/{NUMBER}/{WORD}"), Response(200)),
    "headers": Call(Request("GET", "https://tool.test/", HEADERS), Response(200, HEADERS, trailers=HEADERS)),
    "error": Call(Request("GET", "https://tool.test/"), None, "dropped", f"refused by {WORD}"),
    "json": both_ways(DATA, f"application/vnd.{WORD}+json; note={WORD}"),
    "json with a byte order mark": both_ways(b"\xef\xbb\xbf" + DATA),
    "json with one key twice": both_ways(b'{"a": "quokka", "a": 7359}'),
    "json labelled as grpc": both_ways(DATA, "application/grpc"),
    "json too deep": both_ways(b"[" * 500 + DATA + b"]" * 500),
    "one json value": both_ways(b"7359.5"),
    "text": both_ways(f"<{WORD}>{NUMBER}</{WORD}>".encode(), f"text/{WORD}"),
    "binary": both_ways(BINARY, "application/pdf"),
    "form": both_ways(urlencode({"a": TEXT, f"{WORD} x": NUMBER}).encode(), "application/x-www-form-urlencoded"),
    "multipart": both_ways(MULTIPART, "multipart/form-data; boundary=quokka"),
    "broken multipart": both_ways(MULTIPART[:-20], "multipart/form-data; boundary=quokka"),
    "ndjson": both_ways(DATA + b"\n" + DATA + b"\nquokka\n", "application/x-ndjson"),
    "events": both_ways(
        b': quokka\nevent: quokka\nid: 7359\nretry: 7359\nquokka: 1\ndata: {"a":\ndata: "quokka"}\r\n\r\ndata: quokka',
        "text/event-stream",
    ),
    "amazon events": both_ways(amazon(DATA) + amazon(b'{"bytes":"%s","p":"quokka"}' % base64.b64encode(DATA)) + BINARY),
    "protobuf": both_ways(PROTO, "application/x-protobuf"),
    "grpc": Call(
        Request("POST", "https://tool.test/shop.Items/Find", (("content-type", "application/grpc"),), grpc(PROTO)),
        Response(
            200,
            (("content-type", "application/grpc"),),
            grpc(PROTO) + grpc(BINARY, b"\1") + grpc(b"grpc-message: quokka\r\n", b"\x80") + grpc(PROTO)[:-3],
            trailers=(("grpc-status", "5"), ("grpc-message", WORD), ("grpc-status-details-bin", WORD)),
        ),
        messages=(Message("agent", "binary", grpc(PROTO)),),
    ),
    "websocket": socket(
        Message("agent", "text", DATA),
        Message("service", "text", WORD.encode()),
        Message("agent", "binary", BINARY),
        Message("service", "close", b"1008 quokka"),
    ),
    "json-rpc that is not mcp": asking(
        "/rpc", {"jsonrpc": "2.0", "id": NUMBER, "method": WORD, "params": TREE}, {"jsonrpc": "2.0", "result": TREE}
    ),
    "a tool on a model's path": asking("/v1/messages", {"to": WORD, "type": WORD}, TREE),
    "a model's body on a tool's path": asking("/items", ASK | {"model": WORD}, TREE),
    "anthropic": asking(
        f"/accounts/{WORD}/v1/messages",
        ASK | {"tools": [{"name": "find", "description": WORD, "input_schema": SCHEMA}]},
        {"id": WORD, "content": [USE, {"type": "text", "text": WORD}], "usage": {"input_tokens": NUMBER}},
    ),
    "anthropic fragments": asking(
        "/v1/messages", ASK, sse({"index": 0, "delta": {"partial_json": part}} for part in FRAGMENTS)
    ),
    "chat fragments": asking(
        "/v1/chat/completions",
        ASK | {"model": f"ft:gpt:{WORD}::a"},
        sse({"choices": [{"delta": {"tool_calls": [{"function": {"arguments": part}}]}}]} for part in FRAGMENTS),
    ),
    "responses fragments": asking(
        "/v1/responses", {"model": "m", "input": WORD}, sse({"output_index": 1, "delta": part} for part in FRAGMENTS)
    ),
    "gemini": asking(
        f"/v1/projects/{WORD}/models/m:generateContent",
        {"contents": [{"parts": [{"text": WORD}]}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "find", "args": TREE}}]}}]},
    ),
    "bedrock fragments": asking(
        f"/model/arn:aws:bedrock:x:{NUMBER}:profile/{WORD}/converse-stream",
        ASK,
        b"".join(amazon(json.dumps({"delta": {"toolUse": {"input": part}}}).encode()) for part in FRAGMENTS),
    ),
    "mcp": asking(
        "/mcp",
        {"jsonrpc": "2.0", "id": NUMBER, "method": "tools/call", "params": {"name": "find", "arguments": TREE}},
        {"jsonrpc": "2.0", "id": NUMBER, "result": {"content": [{"text": TEXT}], "structuredContent": TREE}},
    ),
}
RUNS = {name: Cassette(Run(), [call]) for name, call in CALLS.items()} | {
    "run id": Cassette(Run(id=f"{WORD}-{NUMBER}", time=WORD, parent=Parent(WORD, 1)), []),
    "labels": Cassette(Run(labels={"command": f"agent {WORD}", "user": WORD, f"{WORD}@a.test": TEXT}), []),
    "outcome": Cassette(Run(), [], Outcome(inexact=f"the client {WORD}", ingress=CALLS["json"])),
    "everything": Cassette(Run(), list(CALLS.values())),
}


def marks_in(cassette):
    """Looks in the fields as they are held, in base64 that streams carry, and in fragments put together."""
    data = repr((cassette.run, list(cassette.calls), cassette.outcome)).encode()
    for call in cassette.calls:
        if call.response:
            payloads = b"".join(events.payloads(call.response))
            data += payloads + b"".join(re.findall(rb'"(?:partial_json|arguments|delta|input)": ?"(.*?)"\}', payloads))
    return [mark for mark in MARKS if mark in data.lower()]


@pytest.mark.parametrize("position", RUNS)
def test_no_marker_survives(position):
    assert marks_in(RUNS[position])
    assert marks_in(shaped(RUNS[position], Config())) == []


@pytest.mark.parametrize("position", RUNS)
def test_shaping_twice_changes_nothing(position):
    shape = shaped(RUNS[position], Config())
    assert shaped(shape, Config()) == shape


@pytest.mark.parametrize("position", CALLS)
def test_the_original_request_and_the_shaped_one_both_match(position):
    shape = shaped(RUNS[position], Config())
    for call in (CALLS[position], shape.calls[0]):
        matcher = Matcher(shape, Config())
        assert matcher.ask(call.request) == Hit(1)
        said = [message for message in call.messages if message.sender == "agent"]
        assert [matcher.hear(1, message) for message in said] == list(range(1, len(said) + 1))


def test_the_file_holds_the_shape_and_no_marker(tmp_path):
    shape = shaped(RUNS["everything"], Config())
    files.write(tmp_path / "run.cassette", shape, Config())
    assert files.read(tmp_path / "run.cassette", Config()) == shape
    with zstandard.open(tmp_path / "run.cassette") as file:
        assert WORD.encode() not in file.read()


def test_runs_that_differ_only_in_content_have_one_shape():
    """So a shape can hold no hash of the content."""

    def run(word, digits):
        url = f"https://tool.test/items/{word}{digits}?q={word}"
        body = DATA.replace(b"quokka", word.encode()).replace(b"7359", digits.encode())
        call = Call(Request("POST", url, (("etag", word),), body), Response(200, body=b"\xff" + body))
        return Cassette(Run(id=word, labels={"user": word}), [call])

    assert shaped(run("quokka", "7359"), Config()) == shaped(run("wombat", "2468"), Config())
