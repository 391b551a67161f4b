"""What frameworks send on their own, through the real proxy. The stand-in gateway serves their names."""

from pathlib import Path

import pytest
import requests
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.store import sources
from tests.harness.calls import run
from tests.harness.commands import fetch

SKIPPED = {"hosts": {"side.test": {"skip": True}}}
SENTRY = "o1.ingest.us.sentry.io"


def empty_run(defaults):
    return replace(run(), run=replace(run().run, defaults=defaults))


def test_a_skipped_call_gets_an_empty_answer_that_its_client_can_parse(proxies, pointed_at):
    with proxies.replaying(empty_run(2), SKIPPED) as proxy, pointed_at(proxy):
        assert requests.post("https://side.test/", json={"a": 1}).json() == {}
        assert requests.get("https://side.test/", headers={"accept": None}).json() == {}
        for headers in ({"content-type": "application/x-protobuf"}, {"accept": "text/event-stream"}):
            assert requests.post("https://side.test/", b"\n\0", headers=headers).content == b""
    with proxies.replaying(empty_run(1), SKIPPED) as proxy, pointed_at(proxy):
        assert requests.post("https://side.test/", json={"a": 1}).content == b""


@pytest.mark.parametrize(("status", "kept"), [(200, ["keep_if"]), (429, [])])
def test_keep_if_sees_a_skipped_call_and_its_status(samerun, status, kept):
    (samerun.folder / "samerun.yaml").write_text(
        f"store: {{sample: 0, keep_if: [{{host: errors.test, status: {status}}}]}}"
    )
    agent = fetch("https://tool.test/", "https://errors.test/api/42/envelope/ {}")
    assert samerun("record", "--store=store", "--", *agent).returncode == 0
    found = [sources.read(str(path), Config(), None) for path in samerun.folder.glob("store/full/**/*.cassette")]
    assert [(one.outcome.kept, len(one.calls)) for one in found] == [(why, 1) for why in kept]


@pytest.mark.agents
def test_real_telemetry_sdks_are_forwarded_unrecorded_and_replay_without_a_complaint(agents, samerun, services):
    services.routes |= {
        "/i/v1/analytics/events": lambda handler: handler.reply({"results": {}}),
        "/api/public/scores": lambda handler: handler.reply({"id": "1"}),
        "/api/public/otel/v1/traces": lambda handler: handler.reply(),
        "/v1/prices": lambda handler: handler.reply([]),
    }
    agent = [agents / "bin/python", Path(__file__).with_name("agents") / "telemetry_agent.py"]
    live = samerun("record", "--", *agent, "fresh-prices")
    assert (live.returncode, live.stdout) == (0, "200\n"), live.stderr
    assert {(seen.host, seen.path) for seen in services.seen} == {
        ("genai-prices.pydantic.dev", "/v1/prices"),
        ("tool.test", "/work"),
        ("us.i.posthog.com", "/i/v1/analytics/events"),
        ("cloud.langfuse.com", "/api/public/scores"),
        ("cloud.langfuse.com", "/api/public/otel/v1/traces"),
        (SENTRY, "/api/42/envelope/"),
    }
    recorded = sources.read(str(samerun.folder / "run.cassette"), Config(), None)
    assert [call.request.host for call in recorded.calls] == ["genai-prices.pydantic.dev", "tool.test"]
    services.stop()
    again = samerun("replay", "run.cassette", "--", *agent, "cached-prices")
    assert (again.returncode, again.stdout) == (0, "200\n"), again.stderr
    assert len(again.stderr.splitlines()) == 1, again.stderr
