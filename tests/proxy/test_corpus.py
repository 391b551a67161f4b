"""Real recordings from other tools convert, replay, and notice every change."""

import json
from collections import Counter

import httpx
import pytest
from msgspec.structs import replace

from samerun_cassettes import config
from samerun_cassettes.defaults import newest
from samerun_cassettes.defaults.v1 import V1
from samerun_cassettes.formats import files
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import header, without
from samerun_cassettes.privacy.known_values import PLACEHOLDER
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import events, forms

NO_SKIPS = {"hosts": {"*": {"skip": False}}}
CONFIG = config.parse(NO_SKIPS)
FRAMING = ("content-length", "transfer-encoding", "connection", "keep-alive", "proxy-connection")


@pytest.fixture(scope="module")
def cassettes(corpus):
    return {path.name: files.read(path, CONFIG) for path in corpus}


def test_every_interaction_is_read_with_its_body_decoded(cassettes):
    calls = [call for cassette in cassettes.values() for call in cassette.calls]
    assert (len(cassettes), len(calls)) == (49, 143)
    for answer in filter(None, [call.response for call in calls]):
        assert not header(answer.headers, "content-encoding")
        if answer.body and any(kind in header(answer.headers, "content-type") for kind in ("json", "stream")):
            assert jsontext.parse(events.payloads(answer)[0]) is not None


@pytest.mark.parametrize("suffix", [".cassette", ".yaml", ".har"])
def test_every_file_converts_and_reads_back_without_loss(cassettes, tmp_path, suffix):
    for name, cassette in cassettes.items():
        files.write(tmp_path / f"out{suffix}", cassette, CONFIG)
        again = files.read(tmp_path / f"out{suffix}", CONFIG)
        assert (again.run, again.outcome) == (cassette.run, cassette.outcome), name
        assert list(again.calls) == list(cassette.calls), name


def send(client, request):
    headers = [(name, value.encode("latin-1")) for name, value in without(request.headers, *FRAMING)]
    return client.send(httpx.Request(request.method, request.url, headers=headers, content=request.body))


def test_sending_each_files_requests_returns_its_responses(cassettes, proxies):
    for name, cassette in cassettes.items():
        # One call at a time, so an answer that waited for an overlapping call need not wait long.
        with proxies.replaying(cassette, NO_SKIPS, grace=0.1) as proxy:
            client = proxy.client()
            for call in cassette.calls:
                if call.response is None:
                    with pytest.raises(httpx.TransportError):
                        send(client, call.request)
                    continue
                answer = send(client, call.request)
                assert (answer.status_code, answer.content) == (call.response.status, call.response.body), name
                got = tuple((key.decode(), value.decode("latin-1")) for key, value in answer.headers.raw)
                assert without(got, *FRAMING, "retry-after-ms") == without(call.response.headers, *FRAMING), name
        assert proxy.divergence is None and not proxy.addon.matcher.notes, name


def other_trees(tree):
    """The tree with each value that counts changed in turn. It is changed in place, and put back."""
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        if value == PLACEHOLDER.decode() or key == "progressToken" or (key == "id" and "jsonrpc" in tree):
            continue
        if value and isinstance(value, dict | list):
            yield from other_trees(value)
        else:
            tree[key] = other_value(value)
            yield
            tree[key] = value


def other_value(value):
    if isinstance(value, str):
        return value + "~"
    return not value if isinstance(value, bool) else (value or 0) + 1


def other_requests(request):
    address, mark, query = request.url.partition("?")
    yield replace(request, method="PATCH")
    yield replace(request, url=f"{address}{'x' if address.count('/') > 2 else '/x'}{mark}{query}")
    for field in query.split("&"):
        if field and not field.endswith(PLACEHOLDER.decode()):
            yield replace(request, url=f"{address}?{query.replace(field, field + 'x')}")
    for name in V1.counted_headers:
        if value := header(request.headers, name):
            yield replace(request, headers=(*without(request.headers, name), (name, value + "x")))
    if (tree := jsontext.parse(request.body)) is not None:
        yield from (replace(request, body=jsontext.dump(tree)) for _ in other_trees(tree))
    else:
        for start in [part.start for part in forms.parts(request.headers, request.body)] or [0]:
            yield replace(request, body=request.body[:start] + b"x" + request.body[start:])


def test_changing_any_value_that_counts_diverges_at_that_step(cassettes):
    tried = 0
    for name, cassette in cassettes.items():
        matcher = Matcher(cassette, CONFIG)
        for step, call in enumerate(cassette.calls, 1):
            for request in other_requests(call.request):
                miss = matcher.ask(request)
                assert isinstance(miss, Divergence), (name, step, request)
                assert (miss.kind, miss.step) == ("changed", step), (name, miss.message)
                tried += 1
            assert matcher.ask(call.request) == Hit(step), name
    assert tried > 2000


def test_every_file_replays_under_the_newest_defaults_with_no_warning(cassettes):
    for name, cassette in cassettes.items():
        matcher = Matcher(replace(cassette, run=replace(cassette.run, defaults=newest().number)), CONFIG)
        for step, call in enumerate(cassette.calls, 1):
            # As another client would send it.
            headers = (*without(call.request.headers, "host", "user-agent"), ("user-agent", "another"))
            assert matcher.ask(replace(call.request, headers=headers)) == Hit(step), name
        assert not matcher.notes, name


def streams(cassettes, host):
    """Each answered stream from the host, as a run of its own."""
    for cassette in cassettes.values():
        for call in cassette.calls:
            if call.request.host == host and call.response and events.stream_events(call.response):
                yield replace(cassette, calls=[call]), call, json.loads(call.request.body)


def sdk_options(proxy, sdk, call):
    """What an agent would give its SDK, which makes the rest of the request itself."""
    client = sdk.DefaultHttpxClient(proxy=proxy.url, verify=proxy.context)
    proxy.clients.append(client)
    # Today's SDK may name a newer version of the API than the one that was recorded.
    pins = {name: value for name in V1.counted_headers if (value := header(call.request.headers, name))}
    query = dict(httpx.URL(call.request.url).params)
    return {"api_key": "test", "max_retries": 0, "http_client": client, "default_headers": pins, "default_query": query}


def test_the_anthropic_sdk_parses_every_replayed_stream(cassettes, proxies):
    import anthropic

    parsed = 0
    for cassette, call, body in streams(cassettes, "api.anthropic.com"):
        required = {key: body.pop(key) for key in ("model", "max_tokens", "messages")}
        with proxies.replaying(cassette) as proxy:
            client = anthropic.Anthropic(**sdk_options(proxy, anthropic, call))
            with client.messages.stream(**required, extra_body=body) as stream:
                message = stream.get_final_message()
        recorded = [json.loads(payload) for payload in events.payloads(call.response)]
        text = "".join(event.get("delta", {}).get("text", "") for event in recorded)
        assert "".join(block.text for block in message.content if block.type == "text") == text
        assert message.stop_reason and proxy.divergence is None
        parsed += 1
    assert parsed >= 10


def test_the_openai_sdk_parses_every_replayed_stream(cassettes, proxies):
    import openai

    parsed = Counter()
    for cassette, call, body in streams(cassettes, "api.openai.com"):
        with proxies.replaying(cassette) as proxy:
            client = openai.OpenAI(**sdk_options(proxy, openai, call))
            if call.request.path == "/v1/responses":
                got = list(client.responses.create(stream=True, extra_body=body))
                assert got[-1].response.status == "completed"
            else:
                got = list(client.chat.completions.create(model="", messages=[], stream=True, extra_body=body))
                assert any(choice.finish_reason for chunk in got for choice in chunk.choices)
        assert len(got) == sum(payload != b"[DONE]" for payload in events.payloads(call.response))
        assert proxy.divergence is None
        parsed[call.request.path] += 1
    assert parsed.keys() == {"/v1/responses", "/v1/chat/completions"}
