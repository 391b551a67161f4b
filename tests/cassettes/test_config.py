import pytest

from samerun_cassettes import config
from samerun_cassettes.errors import ConfigError
from tests.harness.calls import request


def load(tmp_path, text):
    (tmp_path / "samerun.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return config.load(tmp_path / "samerun.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host: {}", "unknown key 'host'; the nearest valid key is 'hosts'"),
        (
            "hosts: {a.test: {ignor: []}}",
            r"unknown key 'ignor' in hosts\['a.test'\]; the nearest valid key is 'ignore'",
        ),
        ("store: {keep_if: [{hots: a}]}", r"'hots' in store.keep_if\[0\]; the nearest valid key is 'host'"),
        ("hosts: {a.test: {order: random}}", "order: 'random' is not a choice here"),
        ("hosts: {a.test: {ignore: [metadata]}}", "not a JSONPath"),
        ("hosts: {a.test: {mask: ['(']}}", "not a regular expression"),
        ("hosts: {a.test: {mask: ['x*']}}", "matches empty text"),
        ("hosts: {'https://a.test': {skip: true}}", "not a glob of HOST"),
        ("hosts:\n  *.a.test: {skip: true}", "line 2: .*in quotes"),
        ("hosts:\n\ta.test: {}", "line 2: .*not tabs"),
        ("hosts: [a.test]", "hosts: expected a mapping, got a list"),
        ("store: {sample: 5}", "store.sample: expected a number <= 1"),
        ("store: {idle: soon}", "'soon' is not a duration"),
        ("store: {retain: {full: -1}}", "not a duration"),
        ("- a", "expected a mapping"),
        ("a: 1\n---\nb: 2", "more than one"),
    ],
)
def test_a_bad_configuration_names_the_file_and_the_fault(tmp_path, text, message):
    with pytest.raises(ConfigError, match=f"samerun.yaml: .*{message}"):
        load(tmp_path, text)


def test_a_configuration_that_was_named_has_to_exist(tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        config.load(tmp_path / "missing.yaml")


@pytest.mark.parametrize("text", ["", "# nothing yet", "hosts:\nstore:\n"])
def test_an_empty_configuration_is_the_default(tmp_path, text):
    assert load(tmp_path, text) == config.Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_entry_that_covers_a_request_applies(tmp_path, encoding):
    text = "hosts:\r\n  '*.test': &a {mask: [é], skip: yes}\r\n  A.test/v1/*: {<<: *a, mask: [b], skip: no}\r\n"
    settings = load(tmp_path, text.encode(encoding))
    inside, outside = (settings.rules(request(f"https://a.test:8443/{path}/x")) for path in ("v1", "v2"))
    assert (inside.mask, inside.skip, outside.mask, outside.skip) == (("é", "b"), False, ("é",), True)


@pytest.mark.parametrize(
    ("text", "seconds"), [("60s", 60), ("10m", 600), ("72h", 259200), ("90d", 7776000), (1.5, 1.5)]
)
def test_durations_have_units(text, seconds):
    assert config.seconds(text) == seconds
