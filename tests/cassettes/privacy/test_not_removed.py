"""The places that docs/privacy.md says are not covered, and the rules that it gives for them."""

import io
import re
from pathlib import Path

import pytest

from samerun_cassettes import config
from samerun_cassettes.formats import files, lines
from samerun_cassettes.matching.matcher import Hit, Matcher
from samerun_cassettes.model import Cassette, Outcome, Run
from samerun_cassettes.syntax import yamltext
from tests.harness.calls import call, request, run

PAGE = (Path(__file__).parents[3] / "docs" / "privacy.md").read_text()
RULES = config.parse(yamltext.load(re.findall(r"(?s)```yaml\n(.*?)```", PAGE)[-1].encode()))

pytestmark = [
    pytest.mark.parametrize("secret", ["hunter2", "4f9a1b7c2e8d3a6f5b0c"]),
    pytest.mark.parametrize(
        "body",
        ['{"db": "postgres://user:%s@db.test/x"}', '{"a": {"pass\\u0077ord": "%s"}}', '{"a": {"password": ["%s"]}}'],
        ids=["quoted URL", "escaped name", "list"],
    ),
]


def test_the_documented_rules_remove_it(tmp_path, body, secret):
    asked = request(body=body % secret)
    files.write(tmp_path / "a.cassette", run(call(asked, body % secret)), RULES)
    saved = files.read(tmp_path / "a.cassette", None)
    assert secret not in repr(list(saved.calls))
    assert Matcher(saved, RULES).ask(asked) == Hit(1)


@pytest.mark.parametrize("settings", [config.Config(), RULES], ids=["default", "rules"])
def test_a_cassette_that_holds_it_still_replays(body, secret, settings):
    """Released recorders wrote such files, so a new built-in position has to leave them matching."""
    asked, file = request(body=body % secret), io.BytesIO()
    lines.write(file, Cassette(Run("old"), [call(asked, body % secret)], Outcome()))
    matcher = Matcher(files.load(io.BytesIO(file.getvalue()), "old.cassette", settings), settings)
    assert matcher.ask(asked) == Hit(1)
    assert settings is RULES or matcher.answer(1).response.body == asked.body
