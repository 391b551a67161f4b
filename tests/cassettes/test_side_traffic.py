"""Only uploads are skipped: what an agent reads from the same services is compared."""

import pytest

from samerun_cassettes import config, defaults
from tests.harness.calls import request

UPLOADS = """
POST https://api.openai.com/v1/traces/ingest
POST https://eu.api.smith.langchain.com/runs/multipart
PATCH https://api.smith.langchain.com/runs/0af76519-16cd-43dd-8448-eb211c80319c
POST https://cloud.langfuse.com/api/public/scores
POST https://us.cloud.langfuse.com/api/public/otel/v1/traces
POST https://logfire-us.pydantic.dev/v1/traces
POST https://logfire-eu.pydantic.dev/v1/metrics
POST https://telemetry.crewai.com:4319/v1/traces
POST https://us.i.posthog.com/batch/
POST https://eu.i.posthog.com/i/v1/analytics/events
POST https://o1.ingest.us.sentry.io/api/42/envelope/
POST https://errors.test/api/7/envelope/?sentry_key=fake
POST http://localhost:4318/v1/logs
POST http://localhost:4317/opentelemetry.proto.collector.trace.v1.TraceService/Export
"""
READS = """
GET https://logfire-us.pydantic.dev/v1/variables/
POST https://logfire-us.pydantic.dev/v1/variables/
GET https://logfire-us.pydantic.dev/v1/query?sql=1
GET https://logfire-us.pydantic.dev/v1/datasets/cases/
GET https://cloud.langfuse.com/api/public/scores
GET https://cloud.langfuse.com/api/public/v2/prompts/system
POST https://api.smith.langchain.com/runs/query
GET https://api.smith.langchain.com/runs/0af76519-16cd-43dd-8448-eb211c80319c
POST https://us.i.posthog.com/flags/?v=2
GET https://us.i.posthog.com/batch_exports
GET https://sentry.io/api/0/issues/1/
POST https://letters.test/api/2024/contracts/envelope/
GET https://letters.test/api/7/envelope/
GET http://localhost:4318/v1/logs
"""
TRACES = "POST https://api.openai.com/v1/traces/ingest"


def rules(line, hosts=None, number=2):
    method, url = line.split()
    return config.parse({"hosts": hosts or {}}).under(defaults.numbered(number)).rules(request(url, method=method))


@pytest.mark.parametrize("line", UPLOADS.strip().splitlines())
def test_an_upload_is_skipped(line):
    assert rules(line).skip


@pytest.mark.parametrize("line", READS.strip().splitlines())
def test_what_an_agent_reads_is_neither_skipped_nor_optional(line):
    assert not (rules(line).skip or rules(line).optional)


def test_a_cassette_of_the_first_release_skips_what_it_did_not_record_and_no_more():
    assert rules("GET https://logfire-us.pydantic.dev/v1/variables/", number=1).skip
    assert not rules("POST https://o1.ingest.sentry.io/api/42/envelope/", number=1).skip
    assert not rules(TRACES, {"api.openai.com/v1/*": {"mask": ["x"]}}, number=1).skip


@pytest.mark.parametrize("entry", [{"mask": ["x"]}, {"ignore": ["$.id"]}, {"order": "any"}, {"tier": "shape"}])
def test_a_rule_under_a_path_leaves_the_built_in_ones_on(entry):
    assert rules(TRACES, {"api.openai.com/v1/*": entry}).skip
    assert rules("GET https://genai-prices.pydantic.dev/v1/prices", {"*/v1/*": entry}).optional


@pytest.mark.parametrize("entry", [{"skip": False}, {"optional": True}, {}])
def test_a_rule_that_says_so_records_an_upload_after_all(entry):
    assert not rules(TRACES, {"api.openai.com/v1/*": entry}).skip


def test_an_upload_keeps_its_built_in_answer_when_the_user_skips_its_host():
    upload = "POST https://us.i.posthog.com/i/v1/analytics/events"
    assert rules(upload, {"*.posthog.com": {"skip": True}}).answer.body == '{"results":{}}'
    assert rules(upload, {"*.posthog.com": {"answer": {"status": 204}}}).answer.status == 204
