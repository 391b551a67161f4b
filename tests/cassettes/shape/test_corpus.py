"""Real recordings, shaped, and read by the providers' own SDKs over a socket."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Hit, Matcher, Skip
from samerun_cassettes.model import header
from samerun_cassettes.shape import shaped


@pytest.fixture(scope="module")
def runs(corpus):
    originals = {path.name: files.read(path, Config()) for path in corpus}
    return {name: (original, shaped(original, Config())) for name, original in originals.items()}


@pytest.fixture(scope="module")
def server():
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            for name, value in self.server.answer.headers:
                if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("content-length", str(len(self.server.answer.body)))
            self.end_headers()
            self.wfile.write(self.server.answer.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def compare(runs, server, path_ends, read):
    """Has `read` give an outline of each answer and of its shape, and counts the streams and whole answers."""
    seen = Counter()
    for name, (original, shape) in runs.items():
        for before, after in zip(original.calls, shape.calls, strict=True):
            if before.request.path.endswith(path_ends) and before.response and before.response.status == 200:
                kind = header(before.response.headers, "content-type")
                is_stream = "stream" in kind or before.request.path.endswith("stream")
                outlines = []
                for server.answer in (before.response, after.response):
                    outlines.append(read(is_stream, before.request.path))
                assert outlines[0] == outlines[1], name
                seen["stream" if is_stream else "whole"] += 1
    assert min(seen["stream"], seen["whole"]) >= 2


def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else type(value)


def test_every_recording_shapes_once_and_is_read_back_as_written(runs, tmp_path):
    for name, (original, shape) in runs.items():
        assert len(shape.calls) == len(original.calls)
        assert shaped(shape, Config()) == shape, name
        files.write(tmp_path / "run.cassette", shape, Config())
        assert files.read(tmp_path / "run.cassette", Config()) == shape, name


def test_the_original_requests_replay_against_their_shape(runs):
    for name, (original, shape) in runs.items():
        matcher = Matcher(shape, Config())
        for call in original.calls:
            assert isinstance(matcher.ask(call.request), Hit | Skip), name
        assert matcher.unused() is None, name


def test_anthropic_reads_the_same_blocks_tools_and_stop_reasons(runs, server):
    import anthropic

    def read(is_stream, path):
        question = {"model": "m", "max_tokens": 1, "messages": []}
        if is_stream:
            with client.messages.stream(**question) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**question)
        uses = [(block.name, outline(block.input)) for block in message.content if block.type == "tool_use"]
        texts = [len(block.text) for block in message.content if block.type == "text"]
        return message.role, message.model, message.stop_reason, [block.type for block in message.content], uses, texts

    with anthropic.Anthropic(base_url=server.url, api_key="fake", max_retries=0) as client:
        compare(runs, server, "/v1/messages", read)


def test_openai_reads_the_same_choices_items_and_tool_calls(runs, server):
    import openai

    def chat(is_stream, path):
        if is_stream:
            with client.chat.completions.stream(model="m", messages=[]) as stream:
                answer = stream.until_done().current_completion_snapshot
        else:
            answer = client.chat.completions.with_raw_response.create(model="m", messages=[]).parse()
            if isinstance(answer, str):  # one recording has the wrong content type
                return outline(json.loads(answer))
        calls = [call.function for choice in answer.choices for call in choice.message.tool_calls or ()]
        ends = [(choice.index, choice.message.role, choice.finish_reason) for choice in answer.choices]
        return ends, [(call.name, outline(json.loads(call.arguments))) for call in calls]

    def responses(is_stream, path):
        if is_stream:
            with client.responses.stream(model="m", input="") as stream:
                answer = stream.get_final_response()
        else:
            answer = client.responses.create(model="m", input="")
        calls = [
            (item.name, outline(json.loads(item.arguments))) for item in answer.output if item.type == "function_call"
        ]
        return answer.status, [item.type for item in answer.output], calls, len(answer.output_text)

    with openai.OpenAI(base_url=server.url, api_key="fake", max_retries=0) as client:
        compare(runs, server, "/chat/completions", chat)
        compare(runs, server, "/responses", responses)


def test_boto3_reads_the_same_events_and_tool_calls(runs, server):
    import boto3

    def read(is_stream, path):
        if path.endswith("response-stream"):
            stream = client.invoke_model_with_response_stream(modelId="m", body=b"{}")["body"]
            return [outline(json.loads(event["chunk"]["bytes"])) for event in stream]
        if not is_stream:
            answer = client.converse(modelId="m")
            names = [block["toolUse"]["name"] for block in answer["output"]["message"]["content"] if "toolUse" in block]
            return answer["stopReason"], outline(answer["output"]), names
        events, arguments = list(client.converse_stream(modelId="m")["stream"]), {}
        for delta in [event["contentBlockDelta"] for event in events if "contentBlockDelta" in event]:
            if "toolUse" in delta["delta"]:
                index = delta["contentBlockIndex"]
                arguments[index] = arguments.get(index, "") + delta["delta"]["toolUse"]["input"]
        stops = [event for event in events if "messageStop" in event]
        return outline(events), stops, [outline(json.loads(text or "{}")) for text in arguments.values()]

    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
    compare(runs, server, ("/converse", "/converse-stream", "/invoke-with-response-stream"), read)
    client.close()
