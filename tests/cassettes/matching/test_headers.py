"""A header counts, or is warned of, or is known noise."""

import pytest
import yaml
from msgspec.structs import replace

from samerun_cassettes import config, run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.header_notes import HeaderNotes
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Run
from samerun_cassettes.shape import shaped
from tests.harness.calls import call, request

OWN, FOREIGN, OLD = Run("one", defaults=2), Run(defaults=2), Run("one", defaults=1)
URL = "https://tool.test/"


def asking(url=URL, **headers):
    return request(url, user_agent="desk", **headers)


def verdict(recorded, replayed, run=OWN, hosts=None):
    """`diff` has to agree."""
    settings, cassette = config.parse({"hosts": hosts or {}}), Cassette(run, [call(recorded)])
    matcher = Matcher(cassette, settings)
    diverged = isinstance(matcher.ask(replayed), Divergence)
    notes = HeaderNotes(settings, run)
    steps = list(run_diff.between_runs(cassette, Cassette(OWN, [call(replayed)]), settings, notes))
    assert (bool(steps), notes.notes) == (diverged, matcher.notes)
    return "diverged" if diverged else "warned" if matcher.notes else "matched"


@pytest.mark.parametrize(
    "name",
    [
        *("x-ms-range", "x-amz-copy-source", "X-Amzn-Bedrock-GuardrailIdentifier", "Accept", "Host", "If-Match"),
        *("prefer", "stripe-account", "openai-project", "anthropic-workspace-id", "x-goog-upload-offset"),
        *("x-amz-not-yet-invented", "x-ms-proposed-lease-id"),
    ],
)
def test_a_header_of_a_family_counts_and_an_old_cassette_warns_of_it(name):
    one, other = asking(**{name: "a"}), asking(**{name: "b"})
    assert [verdict(*pair) for pair in ((one, other), (one, asking()), (asking(), one))] == ["diverged"] * 3
    assert verdict(one, other, OLD) == "warned"
    assert verdict(one, other, hosts={"tool.test": {"ignore_headers": [name]}}) == "matched"


def test_any_other_header_is_warned_of_with_a_rule_that_works_and_with_no_value():
    one, other = asking(x_tenant="acme-corp"), asking(x_tenant="globex-inc")
    hosts = {"tool.test": {"as": "tools.local"}}
    matcher = Matcher(Cassette(OWN, [call(one), call(one)]), config.parse({"hosts": hosts}))
    assert [matcher.ask(other), matcher.ask(other)] == [Hit(1), Hit(2)]
    (note,) = matcher.notes
    assert "x-tenant" in note and "step 1" in note and "acme" not in note and "globex" not in note
    rule = note[note.index("hosts: ") :]
    assert verdict(one, other, hosts=hosts | yaml.safe_load(rule)["hosts"]) == "diverged"
    assert verdict(one, other, hosts=hosts | yaml.safe_load(rule.replace("match_", "ignore_"))["hosts"]) == "matched"
    assert verdict(one, other, hosts={"*": {"ignore_headers": ["X-*"]}}) == "matched"
    assert verdict(one, other, hosts={"*": {"ignore_headers": ["*"], "match_headers": ["x-tenant"]}}) == "diverged"


@pytest.mark.parametrize(
    ("recorded", "replayed", "run", "expected"),
    [
        (asking(Host="tool.test:443"), asking(), OWN, "matched"),
        (asking("https://bücher.test/", host="xn--bcher-kva.test"), asking("https://bücher.test/"), OWN, "matched"),
        (asking(accept="*/*"), asking(), OWN, "matched"),
        (asking(accept="a/b, c/d"), asking(Accept="a/b,c/d"), OWN, "matched"),
        (asking(x_amz_security_token="samerun-redacted"), asking(), OWN, "matched"),
        (asking(traceparent="1", x_ms_date="1"), asking(traceparent="2", x_ms_date="2"), OLD, "matched"),
        (asking(content_type="image/png"), asking(content_type="image/gif"), OWN, "warned"),
        (asking(x_goog_user_project="a"), asking(), OWN, "warned"),
        (asking(), asking(x_tenant="a"), OWN, "warned"),
        (asking(cookie="lb=1"), asking(), OWN, "matched"),
        (request(), asking(accept="a/b", stripe_version="1", x_tenant="a"), FOREIGN, "matched"),
        (request(), asking(x_ms_range="bytes=0-1"), FOREIGN, "warned"),
        (request(), asking(range="bytes=0-1"), FOREIGN, "diverged"),
        (
            asking(openai_project="FILTERED", x_tenant="XXX"),
            asking(openai_project="a", x_tenant="a"),
            FOREIGN,
            "matched",
        ),
        (asking(openai_project="FILTERED"), asking(openai_project="a"), OWN, "diverged"),
        (asking(accept="a/b"), asking(accept="c/d"), FOREIGN, "diverged"),
    ],
)
def test_a_header_is_compared_by_its_meaning_and_by_what_the_file_holds(recorded, replayed, run, expected):
    assert verdict(recorded, replayed, run) == expected


def test_a_host_that_is_renamed_may_move():
    one, other = (asking(f"http://127.0.0.1:{port}/", host=f"127.0.0.1:{port}") for port in (5001, 5002))
    assert verdict(one, other, hosts={"127.0.0.1:*": {"as": "tools.local"}}) == "matched"


@pytest.mark.parametrize("name", ["x-job", "x-amz-meta-job"])
def test_a_bound_value_may_stand_in_a_header(name):
    runs = [
        [asking(body={"id": job}, **{name: job}), asking(**{name: job})] for job in ("job-11111111", "job-22222222")
    ]
    matcher = Matcher(Cassette(OWN, [*map(call, runs[0])]), config.parse({"hosts": {"*": {"bind": ["$.id"]}}}))
    assert ([matcher.ask(one) for one in runs[1]], matcher.notes) == ([Hit(1), Hit(2)], [])


def test_of_parallel_calls_each_tenant_gets_its_own_answer():
    calls = [call(asking(x_tenant=tenant), at=0.0, took=1.0) for tenant in "ab"]
    matcher = Matcher(Cassette(OWN, calls), Config())
    assert ([matcher.ask(asking(x_tenant=tenant)) for tenant in "ba"], matcher.notes) == ([Hit(2), Hit(1)], [])


def test_in_a_shape_a_family_header_counts_by_its_presence():
    asked = asking(host="tool.test", accept="a/b", x_tenant="acme", x_ms_range="bytes=0-1", x_amz_meta_a8f3k2z9="1")
    shape = shaped(Cassette(OWN, [call(asked)]), Config())
    matcher = Matcher(shape, Config())
    without_range = replace(asked, headers=tuple(pair for pair in asked.headers if pair[0] != "x-ms-range"))
    assert matcher.ask(without_range).differences[0].path == 'header["x-ms-range"]'
    assert (matcher.ask(asked), matcher.notes) == (Hit(1), [])
