import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from samerun_cassettes import config
from samerun_cassettes.config import Config, Secrets
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Call, Cassette, Message, Outcome, Piece, Request, Response, Run
from samerun_cassettes.privacy.credentials import Scrubber, scrubbed
from samerun_cassettes.privacy.known_values import PLACEHOLDER, KnownValues
from samerun_cassettes.wire import events
from samerun_cassettes.wire.edits import spliced
from tests.harness.calls import call, request, run

KEY = "sk-test-4f9a/1b7c+2e8d3a6f5b0c"
SHORT = "hunter2"
FORM = "application/x-www-form-urlencoded"


def clean(*calls, secrets=None):
    return scrubbed(run(*calls), Config(secrets=secrets or Secrets()))


def text_of(cassette):
    return repr(list(cassette.calls))


def with_header(name, value):
    return Request("GET", "https://tool.test/", ((name, value),))


PLACES = {
    **{name: lambda key, name=name: with_header(name, key) for name in ("X-Api-Key", "x-goog-api-key", "api-key")},
    "bearer": lambda key: with_header("AUTHORIZATION", f"Bearer {key}"),
    "cookie": lambda key: with_header("Cookie", f"a=1; session={key}"),
    "set-cookie": lambda key: call(headers=[("SET-COOKIE", f"session={key}; Path=/")]),
    "query": lambda key: request(f"https://tool.test/?a=1&API_KEY={key}&b=2"),
    "Google's key": lambda key: request(f"https://generativelanguage.googleapis.com/v1?key={key}"),
    "user info": lambda key: request(f"https://user:{key}@tool.test/"),
    "form": lambda key: request(body=f"client_secret={key}&a=1", content_type=FORM),
    "OAuth code": lambda key: request(body=f"code={key}&grant_type=authorization_code", content_type=FORM),
    "JSON": lambda key: request(body={"a": [{"Password": key}]}),
    "JSON in a string": lambda key: request(body={"content": json.dumps({"x": json.dumps({"api_key": key})})}),
    "answer": lambda key: call(answer={"access_token": key}),
    "XML": lambda key: call(answer=f"<a><SecretAccessKey>{key}</SecretAccessKey></a>"),
    "redirect": lambda key: call(headers=[("location", f"https://b.test/?sv=1&sig={key}")]),
    "presigned URL in JSON": lambda key: call(answer=f'{{"url": "https://b.test/?a=1\\u0026X-Amz-Signature={key}"}}'),
    "fragment": lambda key: call(headers=[("location", f"https://b.test/cb#access_token={key}&state=1")]),
    "form sent as text": lambda key: call(answer=f"access_token={key}&scope=repo"),
    "answer cut short": lambda key: call(answer=f'{{"access_token": "{key}'),
    "event": lambda key: call(answer=f'data: {{"refresh_token": "{key}"}}\n\n'),
    "message": lambda key: Call(
        request(), Response(101), messages=(Message("agent", "text", b'{"api_key":"%s"}' % key.encode()),)
    ),
    "multipart": lambda key: request(
        body=f'--x\r\nContent-Disposition: form-data; name="api_key"\r\n\r\n{key}\r\n--x--',
        content_type="multipart/form-data; boundary=x",
    ),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_credential_is_found_by_its_position_however_short(place):
    assert SHORT in text_of(run(place(SHORT)))
    once = clean(place(SHORT))
    assert SHORT not in text_of(once)
    assert list(scrubbed(once, Config()).calls) == list(once.calls)


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_long_credential_goes_from_earlier_and_later_calls_too(place):
    key = "4f9a1b7c2e8d3a6f5b0c"
    assert key not in text_of(clean(request(body=f"my key is {key}."), place(key), request(f"https://a.test/{key}/x")))


@pytest.mark.parametrize("spelling", [quote(KEY, safe=""), KEY.replace("/", "\\/"), KEY])
def test_a_credential_is_found_in_its_escaped_spellings(spelling):
    basic = with_header("authorization", "Basic " + base64.b64encode(f"user:{KEY}".encode()).decode())
    assert "2e8d3a6f" not in text_of(clean(basic, call(answer=f"bad key {spelling}", headers=[("x-echo", spelling)])))


def test_what_is_no_credential_keeps_its_bytes():
    body = '{"max_tokens":  5, "password": {"type": "string"}, "authorization": "approved", "key": "a", "code": "x"}'
    original = call(
        request("https://tool.test/?key=CLM-1&code=7&sig=1", body), body, headers=[("set-cookie", "gone=; Max-Age=0")]
    )
    assert list(clean(original).calls) == [original]


def test_a_short_key_or_cookie_alters_no_prompt():
    asked = request(body={"prompt": "a test in en"}, x_api_key="test", cookie="lang=en")
    assert clean(asked).calls[0].request.body == asked.body
    assert Matcher(clean(request(body=asked.body, x_api_key=KEY)), Config()).ask(asked) == Hit(1)


def test_a_token_from_an_answer_matches_where_the_agent_sends_it_on():
    token = "ya29.a0AfH6SMBx3vP9"
    cassette = clean(call(answer={"access_token": token}), request(f"https://tool.test/{token}?t={token}"))
    given = json.loads(cassette.calls[0].response.body)["access_token"]
    assert Matcher(cassette, Config()).ask(request(f"https://tool.test/{given}?t={given}")) == Hit(2)


@pytest.mark.parametrize(
    ("sent", "is_match"),
    [
        (f"use {KEY} now", True),
        ("use another-key-0123456789 now", True),
        ("use it now", False),
        (f"use {KEY} later", False),
    ],
)
def test_a_key_that_was_removed_from_an_earlier_call_matches_only_another_key(sent, is_match):
    cassette = clean(request(body=[f"use {KEY} now"]), with_header("x-api-key", KEY))
    assert (Matcher(cassette, Config()).ask(request(body=[sent])) == Hit(1)) == is_match


def test_a_removed_path_segment_does_not_match_a_longer_path():
    cassette = clean(request("https://tool.test/bot/0123456789abcdefgh", x_api_key="0123456789abcdefgh"))
    assert Matcher(cassette, Config()).ask(request("https://tool.test/bot/hgfedcba9876543210/delete")).kind == "changed"


@pytest.mark.parametrize("size", [1, 5, 17])
@pytest.mark.parametrize("frame", [b"data: %s\n\n", b"%s\n", "amazon"])
def test_a_key_that_the_model_repeats_in_fragments_is_removed(size, frame):
    said = f"Your key is {KEY}, I think."
    payloads = [
        json.dumps({"type": "delta", "text": said[at : at + size]}).encode() for at in range(0, len(said), size)
    ]
    chunks = [events.amazon_frame(b"", payload) if frame == "amazon" else frame % payload for payload in payloads]
    stream = Response(200, body=b"".join(chunks), pieces=tuple(Piece(0, len(chunk)) for chunk in chunks))
    answer = clean(Call(with_header("x-api-key", KEY), stream)).calls[0].response
    assert (
        "".join(json.loads(one)["text"] for one in events.payloads(answer)) == "Your key is samerun-redacted, I think."
    )
    assert (len(answer.pieces), sum(piece.size for piece in answer.pieces)) == (len(chunks), len(answer.body))


def test_a_key_in_protobuf_is_overwritten_at_its_own_length():
    asked = request(body=b"\n\x1e" + KEY.encode(), content_type="application/grpc", x_api_key=KEY)
    body = clean(asked).calls[0].request.body
    assert (len(body), KEY.encode() in body) == (len(asked.body), False)


def test_the_configuration_names_more_secrets():
    secrets = config.parse(
        {"secrets": {"headers": ["X-Passcode"], "fields": ["$.pin"], "patterns": ["ACME-[0-9A-F]{4}"]}}
    ).secrets
    cassette = clean(call(request(body={"pin": 9876, "n": 1.5}, x_passcode=SHORT), "see ACME-12AB"), secrets=secrets)
    assert [word for word in ("9876", SHORT, "ACME") if word in text_of(cassette)] == []
    assert json.loads(cassette.calls[0].request.body)["n"] == 1.5


@pytest.mark.parametrize("name", ["out.cassette", "out.yaml", "out.har"])
def test_every_write_removes_a_key_from_calls_labels_and_ingress(tmp_path, name):
    ingress = call(with_header("authorization", f"Bearer {KEY}"))
    leaky = Cassette(
        Run(labels={"note": f"with {KEY}", "password": SHORT}), [call(answer=KEY)], Outcome(ingress=ingress)
    )
    files.write(tmp_path / name, leaky, Config())
    saved = files.read(tmp_path / name, None)
    assert [secret for secret in (KEY, SHORT) if secret in repr((saved.run, list(saved.calls), saved.outcome))] == []


@pytest.mark.parametrize("others", [0, 20])
@given(before=st.binary(max_size=20), value=st.binary(min_size=16, max_size=40), after=st.binary(max_size=20))
def test_a_known_value_is_found_at_any_offset(others, before, value, after):
    assume(PLACEHOLDER not in value)
    values = KnownValues()
    for number in range(others):
        values.add(b"another-known-value-%d" % number)
    values.add(value)
    data = before + value + after
    assert value not in spliced(data, [(start, end, b"<gone>") for start, end in values.spans(data)])


@pytest.mark.parametrize("path", ["$.appid", "$..appid", "$['AppId']"])
def test_a_configured_field_is_a_secret_in_a_query_and_a_form_too_in_any_case(path):
    asked = [request(f"https://a.test/?x=1&APPID={SHORT}"), request(body=f"appId={SHORT}", content_type=FORM)]
    cassette = clean(*asked, request(body={"APPID": SHORT}), secrets=Secrets(fields=(path,)))
    assert (SHORT in text_of(cassette), "?x=1&" in text_of(cassette)) == (False, True)


@pytest.mark.parametrize("prefix", ["openai-insecure-api-key.", "xai-client-secret."])
def test_a_key_in_a_websocket_subprotocol_is_removed(prefix):
    asked = request("https://model.test/v1/realtime", sec_websocket_protocol=f"realtime, {prefix}{KEY}, v1")
    cassette = clean(call(asked, f"bad key {KEY}"))
    assert cassette.calls[0].request.headers == (("sec-websocket-protocol", f"realtime, {prefix}samerun-redacted, v1"),)
    assert KEY not in text_of(cassette)


@pytest.mark.parametrize("source", ["", "copy_source_"])
def test_the_key_that_encrypts_an_s3_object_is_removed(source):
    headers = {f"x_amz_{source}server_side_encryption_customer_key": KEY}
    assert KEY not in text_of(clean(call(request(**headers))))


@pytest.mark.parametrize(
    "text", ["#password=changeme", "password=changeme is the default", 'Type "password": " and go on']
)
def test_prose_that_only_resembles_a_position_is_kept(text):
    assert clean(call(answer=text)).calls[0].response.body == text.encode()


def test_a_head_that_comes_again_keeps_its_own_length_and_loses_what_was_learned_since():
    def head(length):
        fields = (("x-note", KEY), ("x-api-key", SHORT), ("content-length", length))
        return Request("POST", f"https://tool.test/{quote(KEY)}", fields)

    scrubber, removed = Scrubber(Config()), PLACEHOLDER.decode()
    for length in "12":
        assert [value for _, value in scrubber.request(head(length)).headers] == [KEY, removed, length]
    scrubber.request(with_header("authorization", KEY))
    again = scrubber.request(head("2"))
    assert (again.url, again.headers[0][1]) == (f"https://tool.test/{removed}", removed)
