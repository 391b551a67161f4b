"""Whatever the SDKs' own models and docs call a credential is in no cassette, or is listed here with the reason."""

import base64
import json
import re
from pathlib import Path

import botocore.serialize
import botocore.session
import pytest
from botocore.awsrequest import create_request_object, prepare_request_dict

from samerun_cassettes.config import Config
from samerun_cassettes.formats import files
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Request, Run
from samerun_cassettes.privacy.credentials import scrubbed
from tests.clients.sdk_services import ROUTES
from tests.harness.calls import call, request

pytestmark = pytest.mark.agents

ONE, OTHER = "Zq8x4Lm2Vt7Rk9Pw3Hn6Bd5F", "Yc3j7Gs9Wu2Ne6Ka4Tp8Xr5M"


def is_protected(asked):
    """`asked` makes the request for a value."""
    cassette = scrubbed(Cassette(Run("one", defaults=2), [call(asked(ONE))]), Config())
    is_gone = all(text not in repr(cassette.calls[0]) for text in (ONE, base64.b64encode(ONE.encode()).decode()))
    return is_gone and Matcher(cassette, Config()).ask(asked(OTHER)) == Hit(1)


# `sensitive` marks personal data too, so the name has to hint at a credential. This net is wider than the rule.
HINTS = re.compile("(?i)token|secret|pass(w|ph|c)|credential|assertion|key|jwt|auth(?!or$|orn)")
AWS_STAYS = {
    "a position or a retry's id, which has to count": "NextToken ClientToken ClientRequestToken IdempotencyToken",
    "the name or address of a credential": "AccessKeyId ClientCredentialsArn KmsKeyArn KMSKeyArn KmsKeyId KMSKeyId "
    "SSEKMSKeyId KMSMasterKeyID KeyId MediaUriSecretArn SecretId OAuthTokenEndpointUrl OAuthAuthorizationEndpointUrl",
    "the key of a tag or an item; Amazon Location's goes by its form": "Key TagKey TagKeys PartitionKey KeyPrefix",
    "no credential": "Keyword KeywordRegex CertificateAuthorityCertificates",
    "encrypted under another key": "Tr31KeyBlock WrappedKeyBlock WrappedKeyCryptogram AuthRequestCryptogram",
    "secret, under a name that says otherwise": "RandomKeySend AssociateInProgressToken",
}


def sensitive_members(shape, path=(), seen=None):
    seen = set() if seen is None else seen
    if shape.type_name in ("string", "blob"):
        if path and shape.metadata.get("sensitive") and not shape.metadata.get("enum"):
            yield path
    elif shape.name not in seen:
        seen.add(shape.name)
        if shape.type_name == "list":
            yield from sensitive_members(shape.member, (*path, 0), seen)
        elif shape.type_name == "structure":
            for name, member in shape.members.items():
                yield from sensitive_members(member, (*path, name), seen)


def serialized(operation, path, value):
    for name in reversed(path):
        value = [value] if name == 0 else {name: value}
    members = operation.input_shape.members.items()
    labels = {name: "a" for name, member in members if member.serialization.get("location") == "uri"}
    serializer = botocore.serialize.create_serializer(operation.service_model.resolved_protocol, False)
    fields = serializer.serialize_to_request(labels | value, operation)
    prepare_request_dict(fields, "https://aws.test")
    sent = create_request_object(fields).prepare()
    body = sent.body.encode() if isinstance(sent.body, str) else bytes(sent.body or b"")
    return Request(sent.method, sent.url, tuple(sent.headers.items()), body)


def test_each_sensitive_credential_in_botocore_s_models_is_removed():
    session, tried, stays = botocore.session.get_session(), set(), set()
    for service in map(session.get_service_model, session.get_available_services()):
        for operation in map(service.operation_model, service.operation_names):
            for path in sensitive_members(operation.input_shape) if operation.input_shape else ():
                name = next(part for part in reversed(path) if part != 0)
                if HINTS.search(name) and (service.service_name, name) not in tried:
                    tried.add((service.service_name, name))
                    if not is_protected(lambda value, at=(operation, path): serialized(*at, value)):
                        stays.add(name[0].upper() + name[1:])
    assert len(tried) > 200
    assert stays == {name for names in AWS_STAYS.values() for name in names.split()}


DOCUMENTED = re.compile(r'^ +(\w+): [^\n]*\bstr\b[^\n]*\n +"""\s*([^\n]*)', re.MULTILINE)
SAYS_SO = re.compile(
    r"(?i)\b(secret|password|passphrase|credentials?|(api|private) key|(access|bearer|o?auth\w*|refresh) token)\b"
)
ONLY_ABOUT_ONE = re.compile(r"(_ids?|_url|_endpoint|_at|_version|name|scopes|_hosts|_prefixes|_file)$")
SDK_STAYS = {
    "openai/types/**/*param*.py": {"domain", "headers", "resource", "value"},  # `value` goes in its list, as below
    "anthropic/types/**/*param*.py": {"metadata"},
    "google/genai/types.py": {"format", "service_account"},
    # A card's `number` and the `payload` of an app's secret are secret, under names that say nothing of it.
    "stripe/params/**/*.py": {"customer", "instructions", "payment_method", "type", "number", "payload"},
}


@pytest.mark.parametrize("sources", SDK_STAYS)
def test_each_parameter_that_an_sdk_s_docs_call_a_credential_is_removed(agents, sources):
    def asked(name, value):
        if "stripe" in sources:
            return request(body=f"a[{name}]={value}", content_type="application/x-www-form-urlencoded")
        return request(body={"a": {name: value}})

    documented = [
        pair for file in agents.glob(f"lib/*/site-packages/{sources}") for pair in DOCUMENTED.findall(file.read_text())
    ]
    names = {name for name, doc in documented if SAYS_SO.search(doc) and not ONLY_ABOUT_ONE.search(name)}
    stays = {name for name in names if not is_protected(lambda value, name=name: asked(name, value))}
    assert stays == SDK_STAYS[sources]
    assert len(names - stays) >= 3


def aws(handler):
    if handler.headers["host"].startswith("sts"):
        return handler.reply(b"<Response><AssumeRoleWithWebIdentityResult/></Response>")
    secret = json.dumps({"host": "db.test", "password": "SERVED-hunter2"})
    return handler.reply({"SecretString": secret, "SecretBinary": "SERVED00"})


def id_token(handler):
    parts = [{"alg": "RS256"}, {"email": "desk@example.test", "exp": 4102531200}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
    handler.reply({"id_token": ".".join([*encoded, "SERVED00signature000"])})


def test_six_sdks_leave_no_credential_and_replay_with_others(agents, services, samerun):
    services.routes |= ROUTES | {"/": aws, "/id": id_token}
    command = [agents / "bin/python", Path(__file__).with_name("agents") / "secret_agent.py"]
    live = samerun("record", "-o", "run.cassette", "--", *command, "FIRST")
    assert live.returncode == 0, live.stderr
    assert live.stdout == "db.test <class 'bytes'>\ndesk@example.test 2100\n"
    sent = set(
        re.findall(r"FIRST\w{24}", repr([(seen.path, seen.headers.items(), seen.body) for seen in services.seen]))
    )
    assert int(re.search(r"with (\d+) credentials removed", live.stderr)[1]) >= len(sent) >= 24
    assert (
        re.findall(".{0,40}(?:FIRST|SERVED)", repr(list(files.read(samerun.folder / "run.cassette", None).calls))) == []
    )
    services.stop()

    again = samerun("replay", "run.cassette", "--", *command, "OTHER")
    assert (again.returncode, again.stdout, "warning" in again.stderr) == (0, live.stdout, False), again.stderr
