"""What AWS's SDKs make up does not count, and what the agent chose does."""

import gzip
import json
import re
import uuid
from pathlib import Path

import botocore
import pytest

from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.config import Rules
from samerun_cassettes.defaults import newest
from tests.harness.calls import request

# The models mark these too, but each says which thing is meant.
IDENTIFIERS = {"callbackid", "namedqueryid", "queryexecutionid"}


def counts(make, values=None):
    one, other = (form_of(make(value), Rules(), newest()) for value in values or (uuid.uuid4(), uuid.uuid4()))
    return one.digest() != other.digest()


def sts(name):
    body = f"Action=AssumeRole&RoleSessionName={name}"
    return request("https://sts.amazonaws.com/", body, content_type="application/x-www-form-urlencoded")


def test_a_role_session_name_counts_only_if_the_agent_chose_it():
    assert not counts(sts, ("botocore-session-1798000000", "botocore-session-1798000099"))
    assert counts(sts, ("alice", "bob"))


def test_a_token_that_names_what_is_asked_for_counts():
    assert counts(lambda id: request(f"https://efs.amazonaws.com/2015-02-01/file-systems?CreationToken={id}"))
    assert counts(lambda id: request("https://tool.test/run", {"requestId": str(id)}))


def sending(protocol, operation, member, place):
    """Gives a request to this operation that has only this member."""
    name = place.get("locationName", member)
    path = re.sub(r"\{.*?\}", "one", operation["http"]["requestUri"].partition("?")[0])
    url, method = f"https://service.amazonaws.com{path}", operation["http"]["method"]
    if place.get("location") == "header":
        return lambda id: request(url, method=method, **{name: str(id)})
    if place.get("location") == "querystring":
        return lambda id: request(f"{url}?{name}={id}", method=method)
    if protocol in ("query", "ec2"):
        form = "application/x-www-form-urlencoded"
        return lambda id: request(url, f"Action={operation['name']}&{name}={id}", content_type=form)
    if protocol == "rest-xml":
        return lambda id: request(url, f"<Request><{name}>{id}</{name}></Request>", method)
    target = {} if protocol == "rest-json" else {"x_amz_target": f"Service.{operation['name']}"}
    return lambda id: request(url, {name: str(id)}, method, **target)


@pytest.mark.agents
def test_no_idempotency_token_of_botocores_models_counts():
    found, counted = 0, set()
    for path in Path(botocore.__file__).with_name("data").glob("*/*/service-2.json.gz"):
        text = gzip.decompress(path.read_bytes())
        if b'"idempotencyToken"' not in text:
            continue
        model = json.loads(text)
        for operation in model["operations"].values():
            members = model["shapes"][operation["input"]["shape"]].get("members", {}) if "input" in operation else {}
            for member, place in members.items():
                if place.get("idempotencyToken") and member.lower() not in IDENTIFIERS:
                    found += 1
                    if counts(sending(model["metadata"]["protocol"], operation, member, place)):
                        counted.add((operation["name"], member))
    assert found > 1500 and not counted
