"""What S3 may answer, from a stand-in. tests/proxy/production has the tests against a real server."""

import pytest

from samerun_cassettes.store.base import StoreError
from samerun_cassettes.store.names import StoredFile
from samerun_cassettes.store.opening import store_at

ENTRY = StoredFile(1_800_000_000, "0" * 16, "0" * 12, "full", "failed", 60)


@pytest.fixture(autouse=True)
def endpoint(services, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{services.port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "fake-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake-secret")


def refuse(services, status, code):
    body = f"<Error><Code>{code}</Code><AWSAccessKeyId>fake-id</AWSAccessKeyId></Error>".encode()
    services.routes[f"/runs/{ENTRY.key}"] = lambda handler: handler.reply(body, status)


def test_an_object_that_is_there_already_counts_as_written(services):
    refuse(services, 412, "PreconditionFailed")
    store_at("s3://runs").put(ENTRY, b"data")
    assert [seen.headers["if-none-match"] for seen in services.seen] == ["*"]


@pytest.mark.parametrize(
    ("status", "code"), [(409, "ConditionalRequestConflict"), (409, "OperationAborted"), (403, "AccessDenied")]
)
def test_a_write_that_is_refused_does_not_count_as_written(services, status, code):
    refuse(services, status, code)
    with pytest.raises(StoreError, match=code) as raised:
        store_at("s3://runs").put(ENTRY, b"data")
    assert "fake-id" not in str(raised.value)


def test_a_listing_is_followed_to_its_last_page(services):
    def page(handler):
        number = int(handler.path.partition("continuation-token=")[2][:1] or 0)
        key = ENTRY._replace(started=ENTRY.started + number).key
        item = f"<Contents><Key>{key}</Key><Size>1</Size><LastModified>2027-01-01T00:00:00Z</LastModified></Contents>"
        more = f"<NextContinuationToken>{number + 1}</NextContinuationToken>" * (number < 2)
        handler.reply(f"<ListBucketResult>{(item + more) * ('=full' in handler.path)}</ListBucketResult>".encode())

    services.routes["/runs"] = page
    assert [entry.started - ENTRY.started for entry in store_at("s3://runs").entries()] == [0, 1, 2]


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"])
def test_a_variable_that_ends_in_a_newline_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "from-a-file\n")
    with pytest.raises(StoreError, match=name) as raised:
        store_at("s3://runs").put(ENTRY, b"data")
    assert "from-a-file" not in str(raised.value)
