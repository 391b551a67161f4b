import pytest

from samerun_addons.upstream import Upstream
from samerun_cassettes import config
from tests.harness.calls import request

SPELLINGS = [
    ["letters.test", "letters.test.", "LETTERS.Test", "letters.test:443", "Letters.test.:0443"],
    ["xn--bcher-kva.test", "bücher.test", "BÜCHER.test.", "bu\u0308cher.test:443", "XN--BCHER-KVA.test"],
    ["xn--strae-oqa.test", "straße.test"],
    ["letters.test:8443", "Letters.test.:8443"],
    ["[::1]", "[0:0::0001]:443"],
]


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda spellings: spellings[0])
def test_a_rule_in_any_spelling_covers_a_request_in_any_other(spellings):
    for glob in spellings:
        settings = config.parse({"hosts": {glob: {"tier": "none"}}})
        for host in spellings:
            asked = request(f"https://{host}/")
            assert (asked.host, settings.rules(asked).tier) == (spellings[0], "none")
        assert settings.rules(request("https://strasse.test/")).tier is None


@pytest.mark.parametrize("glob", ["*.bücher.test.", "*.bü*.test", "*.TEST./v1/*", "www.xn--*"])
def test_a_wildcard_covers_either_spelling_of_a_name(glob):
    assert config.host_matches(glob, request("https://www.bücher.test./").host, "/v1/a")
    assert not config.host_matches(glob, "www.bucher.example", "/v1/a")


def test_an_alias_and_no_proxy_are_read_in_the_same_spelling():
    settings = config.parse({"hosts": {"gateway.test": {"as": "Letters.test."}, "letters.test": {"tier": "none"}}})
    assert settings.rules(request("https://gateway.test/")).tier == "none"
    upstream = Upstream({"HTTPS_PROXY": "gateway.test:3128", "NO_PROXY": "bücher.test"})
    assert upstream.hop("xn--bcher-kva.test.", 443, True) is None
