"""No rule reaches what stands in a form for bytes or for hidden text, and no report shows it."""

import json

import pytest
import yaml

from samerun_cassettes import config, run_diff
from samerun_cassettes.config import Config
from samerun_cassettes.diff import differences
from samerun_cassettes.lint import pairs
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Hit
from samerun_cassettes.noise import kinds
from samerun_cassettes.noise.rules import spell_rules
from tests.harness.calls import call, matcher, request, run

URL = "https://ocr.test/scan"
DATE = r"\d{4}-\d\d-\d\d"


def raw(data, url=URL):
    return request(url, b"\x89PNG\xff" + data)


def form(data, url=URL):
    head = b'--B\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n\x89PNG\xff'
    return request(url, head + data + b"\r\n--B--\r\n", content_type="multipart/form-data; boundary=B")


@pytest.mark.parametrize("upload", [raw, form])
@pytest.mark.parametrize(
    "rules",
    [{"mask": list(kinds.VOLATILE)}, {"mask": [r"\w{20,}"]}, {"ignore": ["$..sha256"]}, {"bind": ["$..sha256"]}],
)
def test_another_image_of_the_same_size_diverges_under_any_rule_for_text(upload, rules):
    found = matcher(upload(b"a"), rules={"*": rules}).ask(upload(b"b"))
    assert found.cause == "content"
    assert found.summary.endswith('was "6 bytes of binary data", is now "6 bytes of other binary data"')


@pytest.mark.parametrize("upload", [raw, form])
def test_bytes_that_vary_have_a_rule_that_covers_them_and_no_other_path(upload):
    remedy = matcher(upload(b"a")).ask(upload(b"b")).remedy
    rules = yaml.safe_load(remedy[remedy.index("hosts:") :])["hosts"]
    assert matcher(upload(b"a"), rules=rules).ask(upload(b"longer")) == Hit(1)
    other = "https://ocr.test/store"
    assert isinstance(matcher(upload(b"a", other), rules=rules).ask(upload(b"b", other)), Divergence)
    (finding,) = pairs.compare(run(upload(b"a")), run(upload(b"b")), Config())
    assert yaml.safe_load(spell_rules({finding.host: finding.rules}))["hosts"] == rules


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"2020-01-01": "2020-01-02", "say": text})])
@pytest.mark.parametrize("padding", ["", "On 2019-01-01 it began. " * 20])
def test_a_report_shows_the_text_that_a_mask_hides(wrap, padding):
    old, new = (request(URL, {"say": wrap(padding + text)}) for text in ("2026-01-01: pay", "2026-02-02: refuse"))
    (difference,) = matcher(old, rules={"*": {"mask": [r"20\d\d(?=-)", r".-\d\d-\d\d"]}}).ask(new).differences
    assert difference.recorded.endswith("2026-01-01: pay") and difference.replayed.endswith("2026-02-02: refuse")


def test_a_report_shows_a_bound_value():
    found = matcher(request(URL, {"job": {"id": "a-1"}}), rules={"*": {"bind": ["$..id"]}}).ask(request(URL, {"n": 1}))
    assert found.differences[0].recorded == {"id": "a-1"}


def test_no_text_passes_for_what_a_mask_hides():
    playing = matcher(request(URL, ["2026-01-01"]), rules={"*": {"mask": [DATE]}})
    assert isinstance(playing.ask(request(URL, ["<masked>"])), Divergence)


def test_a_mask_hides_no_change_in_a_binary_answer():
    settings = config.parse({"hosts": {"*": {"mask": list(kinds.VOLATILE)}}})
    (change,) = run_diff.between_answers(call(answer=b"\xffa"), call(answer=b"\xffb"), settings)
    assert differences.shown(change).replayed == "2 bytes of other binary data"
