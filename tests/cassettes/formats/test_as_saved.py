"""Files as people type and save them give the clean file's result, or a message that names the cause."""

import json

import pytest

from samerun_cassettes import config
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files

CASSETTE = """\
samerun: 1
time: "2026-03-04T05:06:07Z"
tier: full
calls:
  - request:
      method: POST
      url: https://claims.test/claims
    response:
      body: |
        Zoë
"""
ENTRY = {
    "request": {"method": "GET", "url": "https://a.test/"},
    "response": {"status": 200, "content": {"text": "Zoë"}},
}
HAR = json.dumps({"log": {"entries": [ENTRY]}}, indent=1, ensure_ascii=False)


def read(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    cassette = files.read(path, None)
    return cassette.run, list(cassette.calls)


@pytest.mark.parametrize(("name", "text"), [("run.yaml", CASSETTE), ("run.har", HAR)], ids=["yaml", "har"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, name, text, encoding):
    assert read(tmp_path / name, text.replace("\n", "\r\n"), encoding) == read(tmp_path / name, text)


@pytest.mark.parametrize(("clean", "typed"), [("full", "Full"), ("POST", "post"), ("05:06:07Z", "10:36:07+05:30")])
def test_another_spelling_of_one_value_reads_the_same(tmp_path, clean, typed):
    assert read(tmp_path / "a.yaml", CASSETTE.replace(clean, typed)) == read(tmp_path / "b.yaml", CASSETTE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```yaml\n{CASSETTE}```\n", "remove the ``` lines"),
        (CASSETTE.replace("samerun: ", "samerun:\xa0"), "line 1 has a no-break space"),
        (CASSETTE.replace("POST", "POST."), "step 1: 'POST.' is not an HTTP method"),
        (CASSETTE.replace("2026-03-04T", "04/03/2026 "), "time: '04/03/2026 05:06:07Z' is not an ISO 8601 time"),
        (CASSETTE.replace("full", "full."), "tier: 'full.' is not a choice here; write 'full' or 'shape'"),
    ],
    ids=["fence", "no-break space", "method", "time", "choice"],
)
def test_a_slip_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(SamerunError) as raised:
        read(tmp_path / "run.yaml", text)
    assert cause in str(raised.value)


def test_a_comment_in_a_har_file_is_refused_as_that(tmp_path):
    with pytest.raises(SamerunError, match=r"line 1 column 1.*remove the comment"):
        read(tmp_path / "run.har", "// exported\n" + HAR)


def test_a_choice_in_the_configuration_is_read_in_any_case():
    assert config.parse({"hosts": {"a.test": {"order": "ANY"}}}).hosts["a.test"].order == "any"
