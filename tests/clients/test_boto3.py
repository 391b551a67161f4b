import base64
import gzip
import io
import json
import urllib.request
import zlib

import boto3
import pytest
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import ClientError

from samerun_cassettes.wire.events import amazon_frame
from tests.harness.commands import python


def client(service, key="AKIAFAKERECORDING000", **config):
    session = boto3.Session(key, f"secret-of-{key}", f"token-of-{key}", region_name="us-east-1")
    return session.client(service, endpoint_url="https://aws.test", config=Config(**config))


@pytest.fixture
def keys():
    return iter(["AKIAFAKERECORDING000", "AKIAFAKEREPLAYING111"])


def test_a_new_idempotency_token_matches_and_a_new_value_or_operation_does_not(services, replayed, diverged, keys):
    services.routes["/"] = lambda handler: handler.reply({"Name": "made"})
    assert replayed(lambda: client("secretsmanager", next(keys)).create_secret(Name="a")["Name"]) == "made"
    assert "ClientRequestToken" in json.loads(services.seen[0].body)

    divergence, error = diverged(lambda: client("secretsmanager").create_secret(Name="b"), ClientError)
    assert divergence.summary == '$.Name was "a", is now "b"'
    assert error.response["Error"] == {"Code": "599", "Message": divergence.message}
    assert error.response["ResponseMetadata"]["RetryAttempts"] == 0

    divergence, _ = diverged(lambda: client("secretsmanager").list_secrets(), ClientError)
    assert any("x-amz-target" in difference.path for difference in divergence.differences)


@pytest.mark.parametrize("version", ["s3", "s3v4"])
def test_a_presigned_url_matches_with_a_new_signature(services, replayed, diverged, keys, version):
    services.routes["/scans/one"] = lambda handler: handler.reply(b"scan")
    lives = iter([60, 120, 60])

    def agent(key, name="one"):
        place = {"Bucket": "scans", "Key": name}
        url = client("s3", key, signature_version=version).generate_presigned_url("get_object", place, next(lives))
        return urllib.request.build_opener().open(url, timeout=10).read()

    assert replayed(lambda: agent(next(keys))) == b"scan"
    divergence, _ = diverged(lambda: agent("AKIAFAKEREPLAYING111", "two"), urllib.error.HTTPError)
    assert len(divergence.differences) == 1


def test_an_upload_to_s3_replays(services, replayed, diverged, keys):
    def put(key, body):
        return client("s3", key).put_object(Bucket="scans", Key="one", Body=body)["ETag"]

    def store(handler):
        handler.reply(headers=[("etag", "stored")])

    services.routes["/scans/one"] = store
    assert replayed(lambda: put(next(keys), b"scan")) == "stored"
    divergence, error = diverged(lambda: put("AKIAFAKEREPLAYING111", b"other"), ClientError)
    assert (divergence.kind, error.response["Error"]["Code"]) == ("changed", "599")


def event(name, payload):
    fields = {":message-type": "event", ":event-type": name, ":content-type": "application/json"}
    headers = [b"%c%s\7%s%s" % (len(k), k.encode(), len(v).to_bytes(2), v.encode()) for k, v in fields.items()]
    return amazon_frame(b"".join(headers), json.dumps(payload).encode())


def stream(*events):
    def route(handler):
        handler.start("application/vnd.amazon.eventstream")
        for one in events:
            handler.piece(one)
        handler.end()

    return route


def test_bedrocks_event_streams_replay(services, replayed, diverged, keys):
    words = ["It is ", "sleet"]
    deltas = [event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in words]
    chunks = [event("chunk", {"bytes": base64.b64encode(word.encode()).decode()}) for word in words]
    services.routes["/model/m/converse-stream"] = stream(*deltas)
    services.routes["/model/m/invoke-with-response-stream"] = stream(*chunks)

    def agent(key, question="Weather?"):
        bedrock = client("bedrock-runtime", key)
        talk = bedrock.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": question}]}])
        said = [one["contentBlockDelta"]["delta"]["text"] for one in talk["stream"]]
        invoked = bedrock.invoke_model_with_response_stream(modelId="m", body=json.dumps({"prompt": question}))
        return said, [one["chunk"]["bytes"].decode() for one in invoked["body"]]

    assert replayed(lambda: agent(next(keys))) == (words, words)
    divergence, error = diverged(lambda: agent("AKIAFAKEREPLAYING111", "Snow?"), ClientError)
    assert divergence.cause == "prompt"
    assert divergence.message in str(error)


AGENT = """
import boto3, sys
client = boto3.client("secretsmanager", "us-east-1", endpoint_url="https://aws.test")
print(client.create_secret(Name=sys.argv[1])["Name"])
"""


def test_boto3_replays_under_the_command(services, by_command):
    services.routes["/"] = lambda handler: handler.reply({"Name": "made"})
    keys = {"AWS_ACCESS_KEY_ID": "fake", "AWS_SECRET_ACCESS_KEY": "fake"}
    output, _ = by_command(python(AGENT, "a"), "b", "$.Name", env=keys)
    assert output == "made\n"


def test_a_checksum_of_bytes_that_the_cassette_does_not_hold_is_not_replayed(services, replayed):
    body = b'{"password": "hunter2", "user": "ada"}'
    headers = [("x-amz-crc32", zlib.crc32(body))]
    headers += [("x-amz-checksum-crc32", base64.b64encode(zlib.crc32(body).to_bytes(4)).decode())]
    services.routes["/scans/one"] = lambda handler: handler.reply(body, headers=headers)
    assert replayed(lambda: json.load(client("s3").get_object(Bucket="scans", Key="one")["Body"])["user"]) == "ada"


def test_a_gzipped_object_is_read_as_it_was_stored_whole_or_in_ranges(services, replayed):
    stored = gzip.compress(b"".join(b"line %d\n" % number for number in range(3000)))
    checksum = base64.b64encode(zlib.crc32(stored).to_bytes(4)).decode()

    def serve(handler):
        headers = [("content-encoding", "gzip"), ("etag", '"v1"')]
        if asked := handler.headers["range"]:
            first, last = asked.removeprefix("bytes=").split("-")
            part = stored[int(first) : int(last or len(stored)) + 1]
            span = f"bytes {first}-{int(first) + len(part) - 1}/{len(stored)}"
            handler.reply(part, 206, [*headers, ("content-range", span)])
        else:
            handler.reply(stored, headers=[*headers, ("x-amz-checksum-crc32", checksum)])

    def agent():
        s3, file = client("s3"), io.BytesIO()
        s3.download_fileobj("scans", "one", file, Config=TransferConfig(2000, 1, 2000, use_threads=False))
        whole, head = s3.get_object(Bucket="scans", Key="one"), s3.head_object(Bucket="scans", Key="one")
        return file.getvalue(), whole["Body"].read(), whole["ChecksumCRC32"], head["ContentEncoding"]

    services.routes["/scans/one"] = serve
    assert replayed(agent) == (stored, stored, checksum, "gzip")
    assert sum("range" in seen.headers for seen in services.seen) > 2
