"""Six SDKs replay unchanged, and any one change to a request of theirs diverges or is warned of."""

import random
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from samerun_cassettes import config
from samerun_cassettes.defaults import newest
from samerun_cassettes.formats import files
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, without
from samerun_cassettes.noise import kinds
from samerun_cassettes.syntax import jsontext
from samerun_cassettes.wire import forms
from tests.clients import sdk_services
from tests.proxy.test_corpus import other_trees

pytestmark = pytest.mark.agents

AGENT = Path(__file__).with_name("agents") / "sdk_agent.py"
# What the manual says does not count. Credentials are told by their placeholder.
TOKENS = ("ClientRequestToken",)
REMOVED = "samerun-redacted"


def is_noise(name):
    return name in newest().secret_headers or any(fnmatchcase(name, glob) for glob in newest().noise_headers)


def with_other_headers(request):
    for name, value in request.headers:
        if not is_noise(name.lower()):
            rest = without(request.headers, name.lower())
            yield name, replace(request, headers=(*rest, (name, f"x{value}")))
            if name.lower() != "host" and value != "*/*":
                yield name, replace(request, headers=rest)
    for name in ("x-tenant", "x-amz-not-yet-invented", "if-range"):
        yield name, replace(request, headers=(*request.headers, (name, "a")))


def other_fields(encoded):
    fields = encoded.split("&") if encoded else []
    for index, field in enumerate(fields):
        if REMOVED not in field:
            yield "&".join([*fields[:index], f"{field}x", *fields[index + 1 :]])
    yield "&".join([*fields, "more=1"])


def other_bodies(request, chance):
    body = request.body
    if (tree := jsontext.parse(body)) is not None:
        tree = {key: value for key, value in tree.items() if key not in TOKENS}
        yield from (jsontext.dump(tree) for _ in other_trees(tree))
    elif forms.is_form(request.headers) and body:
        yield from (fields.encode() for fields in other_fields(body.decode()))
    elif body:
        parts = [(part.start, len(part.content)) for part in forms.parts(request.headers, body)] or [(0, len(body))]
        for start, size in parts:
            for at in chance.sample(range(start, start + size), 5):
                yield body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]


def changes_of(request):
    """Each changed request, and the place of its change."""
    address, _, query = request.url.partition("?")
    yield from with_other_headers(request)
    yield from (("query", replace(request, url=f"{address}?{other}")) for other in other_fields(query))
    yield from (("body", replace(request, body=body)) for body in other_bodies(request, random.Random(1)))


def said_of(cassette, call, request, hosts):
    """The remedy or the warning for this request in place of the call's; empty if it passes in silence."""
    matcher = Matcher(Cassette(cassette.run, [call]), config.parse({"hosts": hosts}))
    found = matcher.ask(request)
    return found.remedy if isinstance(found, Divergence) else "".join(matcher.notes)


def test_unchanged_sdks_replay_in_silence_and_no_change_does(agents, model, samerun):
    model.routes |= sdk_services.ROUTES
    command = [agents / "bin/python", AGENT]
    live = samerun("record", "-o", "run.cassette", "--", *command)
    assert live.returncode == 0, live.stderr
    model.stop()
    again = samerun("replay", "run.cassette", "--report", "report.json", "--", *command)
    assert (again.returncode, again.stdout) == (0, live.stdout), again.stderr
    assert not samerun.json("report.json")["warnings"]

    cassette = files.read(samerun.folder / "run.cassette", None)
    masks = {"*": {"mask": list(kinds.VOLATILE)}}  # every mask that a remedy may print
    tried, printed = 0, 0
    for call in cassette.calls:
        assert not said_of(cassette, call, call.request, {})
        changes, rules = list(changes_of(call.request)), {}
        for place, request in changes:
            said = said_of(cassette, call, request, {})
            assert said and said_of(cassette, call, request, masks), (place, request)
            if "hosts:" in said:
                rules[said[said.index("hosts:") :].replace("match_headers", "ignore_headers")] = place, request
        # A printed rule covers the change that it was printed for, and none at another place.
        for rule, (covered, cause) in rules.items():
            hosts = yaml.safe_load(rule)["hosts"]
            assert Matcher(Cassette(cassette.run, [call]), config.parse({"hosts": hosts})).ask(cause) == Hit(1)
            for place, request in changes:
                is_covered = place == covered or place.lower() in rule
                assert is_covered or said_of(cassette, call, request, hosts), (rule, place, request)
        tried, printed = tried + len(changes), printed + len(rules)
    assert tried > 300 and printed > 40
