"""Under the newest defaults: credentials by the words of a name, by form, and by the environment's values."""

import base64
import io
import json
import os
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samerun_cassettes.config import Config, Secrets
from samerun_cassettes.defaults import newest
from samerun_cassettes.formats import files, lines
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Outcome, Run
from samerun_cassettes.privacy import named
from samerun_cassettes.privacy.credentials import Scrubber, scrubbed, shown
from samerun_cassettes.privacy.environment import environment_of
from samerun_cassettes.wire import events
from tests.harness.calls import call, request, run

ONE, OTHER = "Zq8x4Lm2Vt7Rk9Pw3Hn6Bd5F", "Yc3j7Gs9Wu2Ne6Ka4Tp8Xr5M"
FORM = "application/x-www-form-urlencoded"
GONE = "samerun-redacted"


def recorded(*calls, config=None):
    return scrubbed(Cassette(Run("run-1", defaults=2), run(*calls).calls), config or Config())


def text_of(cassette):
    return repr(list(cassette.calls))


def matches(cassette, asked, config=None):
    return isinstance(Matcher(cassette, config or Config()).ask(asked), Hit)


def prompt(text):
    return request(body={"messages": [{"role": "user", "content": text}]})


def jwt(signature=ONE, **claims):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "RS256"}, claims)]
    return b".".join([*parts, signature.encode()]).decode()


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    def become(**variables):
        monkeypatch.setattr(os, "environb", {name.encode(): value.encode() for name, value in variables.items()})
        environment_of.cache_clear()

    become()
    yield become
    environment_of.cache_clear()


PLACES = {
    "JSON": lambda name, value: request(body={"a": [{name: value}]}),
    "JSON in a string": lambda name, value: prompt(json.dumps({"x": json.dumps({name: value}, indent=1)})),
    "list": lambda name, value: request(body={name: [value, value[::-1]]}),
    "object": lambda name, value: request(body={name: {"expires_at": 1, "value": value}}),
    "objects": lambda name, value: request(body={name: [{"value": "", "a": 1}, {"name": "a", "value": value}]}),
    "pair": lambda name, value: request(body=[{"name": name, "value": value}]),
    "escaped name": lambda name, value: request(body=f'{{"{name[:-1]}\\u{ord(name[-1]):04x}": "{value}"}}'),
    "Python's dict": lambda name, value: prompt(str({name: value})),
    "XML": lambda name, value: request(body=f"<a><{name}>{value}</{name}></a>"),
    "query": lambda name, value: request(f"https://tool.test/?{name}={value}&b=2"),
    "quoted URL": lambda name, value: prompt(f"see https://tool.test/?a=1&{name}={value} now"),
    "form": lambda name, value: request(body=urlencode({f"a[{name}]": value, "b": 1}), content_type=FORM),
    "header": lambda name, value: request(**{f"x-{name}": value}),
    "assignment": lambda name, value: prompt(f"HOME=/root\n{name}={value}\nTERM=xterm"),
    "YAML": lambda name, value: prompt(f"a: 1\n{name}: {value}\n"),
}
SECRET_NAMES = """authorization assertion subject_token WebIdentityToken sso_bearer_token SecretString SecretBinary
    token MasterUserPassword PGPASSWORD webhook_secret acme_key frobnicator_token SAMLAssertion apiKeyValue
    password2 authCode"""
PLAIN_NAMES = """max_tokens next_page_token NextToken pageToken idempotency_key ClientToken ClientRequestToken SecretId
    key token_type continuation-token partition_key prompt_cache_key monkey author KmsKeyId public_key
    password_policy"""


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_value_under_a_secret_name_is_removed_and_another_matches(place):
    for name in SECRET_NAMES.split():
        cassette = recorded(place(name, ONE))
        assert ONE not in text_of(cassette), name
        assert matches(cassette, place(name, OTHER)), name
        assert list(scrubbed(cassette, Config()).calls) == list(cassette.calls), name


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_value_under_an_ordinary_name_stays(place):
    for name in PLAIN_NAMES.split():
        assert recorded(place(name, ONE)).calls[0].request == place(name, ONE), name


@pytest.mark.parametrize(
    "body",
    [
        {"token": " understanding", "logprob": -1},
        {"token": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"},
        {"authorization": "PRIOR-AUTH-2024-004217"},
        {"has_password": "yes", "new_password": ["This field is required."], "db_secret": "${DB_SECRET}"},
        {"credentials": "/etc/google/service-account-1.json", "report_key": "2024/4f9a1b7c2e8d3a6f5b0c.pdf"},
        {"properties": {"password": {"type": "string"}, "token": {"description": "A token"}}, "required": ["secret"]},
        "token = get_token()\nclient(api_key=settings.OPENAI_API_KEY_2, secret=load_secret_from_vault())",
        "pip install sk-learn-pipeline-tutorial-2024; Bearer authentication-is-required; task-4f9a1b7c2e8d3a6f5b0c1",
        "postgres://user:${PASSWORD}@db.test, https://a.test:8080/@me, https://a.test:8080?to=a@b.test",
        "The secret: patience. Her password: forgotten.",
    ],
)
def test_ordinary_text_keeps_its_bytes(body):
    assert list(recorded(call(request(body=body), body)).calls) == [call(request(body=body), body)]


@pytest.mark.parametrize(
    "body",
    [
        '{"db": "postgres://user:%s@db.test/x"}',
        '{"db": "redis:\\/\\/:%s@db.test"}',
        '{"db": "Server=db.test;SharedAccessKey=%s;Port=1"}',
        '{"a": {"pass\\u0077ord": "%s"}}',
        '{"a": {"password": ["%s"]}}',
        '{"tools": [{"type": "mcp", "server_label": "a", "authorization": "%s"}]}',
    ],
)
@pytest.mark.parametrize("secret", ["hunter2", ONE])
def test_a_secret_goes_however_short_and_a_cassette_of_the_first_release_still_replays(body, secret):
    asked, file = request(body=body % secret), io.BytesIO()
    cassette = recorded(call(asked, body % secret))
    assert (secret in text_of(cassette), matches(cassette, request(body=body % "other"))) == (False, True)

    lines.write(file, Cassette(Run("old"), [call(asked, body % secret)], Outcome()))
    old = files.load(io.BytesIO(file.getvalue()), "old.cassette", Config())
    assert (matches(old, asked), old.calls[0].response.body) == (True, asked.body)
    assert secret not in text_of(shown(old, Config()))


def test_a_dummy_matches_under_a_secret_name():
    assert matches(recorded(request(body={"subject": "a", "token": ONE})), request(body={"subject": "a", "token": "x"}))


FORMS = [
    *(
        "sk-proj-%s",
        "sk-ant-api03-%s",
        "sk_live_%s",
        "whsec_%s",
        "ghp_%s",
        "github_pat_11A_%s",
        "xoxb-12-%s",
        "ya29.%s",
    ),
    *("AIza%s0123456789a", "hf_%s012345", "Bearer %s", jwt("%s", sub="a"), "https://me:%s@git.test/a"),
    "-----BEGIN RSA PRIVATE KEY-----\nMIIE/%s+\nabcdefghijklmnopqrstuvwx\nAb==\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("around", ["use %s now", "one\n%s\ntwo", "“%s”"])
def test_a_well_known_form_is_removed_wherever_it_stands(form, around):
    cassette = recorded(prompt(around % form % ONE))
    before, after = around.split("%s")
    said = json.loads(cassette.calls[0].request.body)["messages"][0]["content"]
    assert (ONE in said, "Ab==" in said, said.startswith(before), said.endswith(after)) == (False, False, True, True)
    assert matches(cassette, prompt(around % form % OTHER))
    assert not matches(cassette, prompt("so " + around % form % ONE))


def test_a_key_that_only_a_stream_s_fragments_show_is_removed():
    said = f"It is ghp_{ONE}, I think."
    stream = "".join(f"data: {json.dumps({'text': said[at : at + 5]})}\n\n" for at in range(0, len(said), 5))
    answer = recorded(call(answer=stream)).calls[0].response
    assert "".join(json.loads(one)["text"] for one in events.payloads(answer)) == f"It is {GONE}, I think."


def test_a_jwt_in_an_answer_keeps_its_claims_and_matches_when_it_is_sent_on():
    token = jwt(sub="ada", exp=5)
    cassette = recorded(call(answer={"id_token": token}), prompt(f"I am {token}"))
    given = json.loads(cassette.calls[0].response.body)["id_token"]
    assert given == jwt(GONE, sub="ada", exp=5)
    assert matches(cassette, prompt(f"I am {given}"))
    assert list(scrubbed(cassette, Config()).calls) == list(cassette.calls)


def test_a_secret_that_is_json_or_base64_can_still_be_parsed():
    secret = {"host": "db.test", "port": 5432, "password": 'a"b', "acme": "hunter2", "more": [ONE]}
    answer = {"SecretString": json.dumps(secret), "SecretBinary": base64.b64encode(OTHER.encode()).decode()}
    given = json.loads(recorded(call(answer=answer)).calls[0].response.body)
    assert json.loads(given["SecretString"]) == secret | {"password": GONE, "acme": GONE, "more": [GONE]}
    assert base64.b64decode(given["SecretBinary"], validate=True) == GONE.encode()


@pytest.mark.parametrize(
    ("cookie", "value", "other"),
    [
        ("tz", "America/Los_Angeles", "America/Mexico_City"),
        ("model", "claude-3-5-sonnet-20241022", "claude-3-7-sonnet-20250219"),
        ("cart", "550e8400-e29b-41d4-a716-446655440000", "650e8400-e29b-41d4-a716-446655440000"),
    ],
)
def test_a_cookie_that_is_a_setting_changes_no_text(cookie, value, other):
    cassette = recorded(call(answer=f"in {value}", headers=[("set-cookie", f"{cookie}={value}")]), prompt(value))
    assert cassette.calls[0].response.body == f"in {value}".encode()
    assert (matches(cassette, prompt(value)), matches(cassette, prompt(other))) == (True, False)


def test_a_login_cookie_is_removed_from_the_text_too():
    assert ONE not in text_of(recorded(call(answer=f"is {ONE}", headers=[("set-cookie", f"JSESSIONID={ONE}")])))


@pytest.mark.parametrize("sent", ["America/Los_Angeles", "claude-3-5-sonnet-20241022", "ORD-2024-00012345", "it"])
def test_ordinary_text_does_not_match_where_a_credential_was(sent):
    cassette = recorded(prompt(f"use {ONE} now"), request(x_api_key=ONE))
    assert (matches(cassette, prompt(f"use {OTHER} now")), matches(cassette, prompt(f"use {sent} now"))) == (
        True,
        False,
    )


def printed(**variables):
    return prompt("".join(f"{name}={value}\n" for name, value in variables.items()))


@pytest.mark.parametrize("value", [ONE, "correct-horse-battery-staple", "s3cr3t!pw", "hunter2", "postgres", 'pä"ß'])
def test_what_env_prints_is_removed_and_matches_under_any_environment(environment, value):
    environment(DB_PASSWORD=value, GITHUB_TOKEN=value, HOME="/home/ada")
    cassette = recorded(printed(DB_PASSWORD=value, GITHUB_TOKEN=value, HOME="/home/ada"))
    assert cassette.calls[0].request == printed(DB_PASSWORD=GONE, GITHUB_TOKEN=GONE, HOME="/home/ada")
    for variables in ({"DB_PASSWORD": "x", "GITHUB_TOKEN": OTHER}, {}):
        environment(**variables)
        assert matches(cassette, printed(DB_PASSWORD="x", GITHUB_TOKEN=OTHER, HOME="/home/ada"))
        assert not matches(cassette, printed(DB_PASSWORD="x", GITHUB_TOKEN=OTHER, HOME="/home/bob"))


@pytest.mark.parametrize("value", [ONE, "s3cr3t!pw"])
def test_a_value_of_the_environment_is_removed_from_prose(environment, value):
    environment(ACME_SECRET=value)
    assert recorded(prompt(f"try\n{value}.")).calls[0].request == prompt(f"try\n{GONE}.")


@pytest.mark.parametrize("value", ["postgres", "1", "12345678", "true", "America/Los_Angeles", "/run/secrets/db-1.txt"])
def test_an_ordinary_value_of_the_environment_changes_no_text(environment, value):
    environment(DB_PASSWORD=value, PWD=f"/tmp/{ONE}", MAX_TOKENS=OTHER)
    asked = prompt(f"about {value} in /tmp/{ONE} and {OTHER}")
    assert recorded(asked).calls[0].request == asked


def test_a_value_that_only_the_replay_s_environment_calls_secret_still_matches(environment):
    cassette = recorded(prompt(f"order {ONE}"))
    environment(ACME_TOKEN=ONE)
    assert matches(cassette, prompt(f"order {ONE}"))
    assert not matches(recorded(prompt(f"order {OTHER}")), prompt(f"order {ONE}"))


SPELLINGS = {"UTF-8": lambda text: json.dumps(text, ensure_ascii=False), "escaped": json.dumps}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize(("pattern", "secret"), [(r"ACME-\w+", "ACME-12345"), (r"Schlüssel-\d{6}", "Schlüssel-123456")])
@given(before=st.text("“é😀\n\\a", max_size=4), after=st.text("”é😀\n", max_size=4))
def test_a_pattern_removes_exactly_what_it_matches(spell, pattern, secret, before, after):
    config = Config(secrets=Secrets(patterns=(pattern,)))
    body = recorded(request(body=spell(f"{before}“{secret}”{after}")), config=config).calls[0].request.body
    assert json.loads(body.decode()) == f"{before}“{GONE}”{after}"


def test_a_pattern_is_found_in_a_url_and_among_bytes_that_are_no_text():
    config = Config(secrets=Secrets(patterns=(r"Schlüssel-\d{6}",)))
    asked = request(f"https://tool.test/{quote('Schlüssel-123456')}/a", b"\xff\xc3 Schl\xc3\xbcssel-654321\xfe")
    clean = recorded(asked, config=config).calls[0].request
    assert (clean.url, clean.body) == (f"https://tool.test/{GONE}/a", b"\xff\xc3 samerun-redacted\xfe")


def test_a_file_loses_its_credentials_and_each_is_counted_once(environment):
    environment(DB_PASSWORD="hunter2")
    scrubber = Scrubber(Config())
    data = f"\0# was {ONE}\nACME_TOKEN={ONE}\nDB_PASSWORD=hunter2\nGH=ghp_{OTHER}\nPORT=80\n".encode()
    clean = f"\0# was {GONE}\nACME_TOKEN={GONE}\nDB_PASSWORD={GONE}\nGH={GONE}\nPORT=80\n".encode()
    assert (scrubber.file(data), scrubber.file(clean), scrubber.removed) == (clean, clean, 3)


def test_a_name_is_found_wherever_it_lies_among_the_windows_of_a_long_text(monkeypatch):
    text = b'{"note": "plain", "db_password": "hunter2hunter2", "url": "/a?client_secret=s3cr3tvalue&b=1"}'
    for size in range(1, len(text) + 1):
        monkeypatch.setattr(named, "_WINDOW", size)
        assert {one.value for one in named.named_of(newest()).in_text(text)} == {b"hunter2hunter2", b"s3cr3tvalue"}
