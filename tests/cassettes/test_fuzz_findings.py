"""What tests/fuzz found, and other faults of the same kinds."""

import io
import json

import pytest
from msgspec.structs import replace

from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import files, har, lines
from samerun_cassettes.matching.keys import keys_of
from samerun_cassettes.model import Run
from samerun_cassettes.shape import shaped
from samerun_cassettes.syntax import yamltext
from samerun_cassettes.wire import events
from tests.harness.calls import call, request, run


def edited_har(old, new):
    text = json.dumps(json.loads(har.dump(run(call(at=1.5, error="why")))))
    assert old in text
    return files.load(io.BytesIO(text.replace(old, new).encode()), "run.har", Config())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"run-1"', r'"\ud800"', "the run: .* is half of a character"),
        ('"why"', r'"\ud800"', "step 1: .* is half of a character"),
        ("tool.test/", r"tool.test/\udc80", "step 1: .* is half of a character"),
        ('"at": 1.5', '"at": -1', "step 1: .*>= 0"),
        ('"at": 1.5', '"at": 1e15', "step 1: .*<= "),
        ('"status": 200', '"status": 0', "step 1: it has no response"),
        ('"lost": 0', f'"lost": {10**30}', "the run: a number is too large"),
    ],
)
def test_a_har_file_is_refused_if_no_cassette_could_hold_it(old, new, message):
    with pytest.raises(CassetteError, match=message):
        edited_har(old, new)


def test_a_har_file_has_the_keys_of_its_conversion(tmp_path):
    read = edited_har('"GET"', '"get"')
    files.write(tmp_path / "run.cassette", read, Config())
    assert keys_of(read, Config()) == keys_of(files.read(tmp_path / "run.cassette", None), Config())


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59Z", "0001-01-01T00:00:00+01:00"])
def test_a_run_at_the_end_of_the_calendar_is_written_as_har(time):
    late = replace(run(*[call(took=1e9)] * 300), run=Run("r", time))
    assert files.load(io.BytesIO(har.dump(late)), "run.har", None) == late


@pytest.mark.parametrize("number", [b"1.0e+999", b"!!float nan"])
def test_a_yaml_number_that_json_cannot_spell_does_not_become_null(number):
    with pytest.raises(ValueError, match=r"line 1: the number .* is out of range"):
        yamltext.load(b"a: " + number)


@pytest.mark.parametrize("text", ["1.0e+999", "9" * 5000, "TRUE"], ids=range(3))
def test_text_that_reads_like_such_a_number_is_written_as_text(text):
    assert yamltext.load(yamltext.dump([text]).encode()) == [text]


@pytest.mark.parametrize("role", [100_000, -(10**9), 5.0, 1e30, 0.5, 7, True])
def test_a_number_at_a_kept_place_matches_its_shape(role):
    full = run(call(request("https://a.test/chat/completions", {"messages": [{"role": role}]})))
    shape = shaped(full, Config())
    assert keys_of(replace(full, run=shape.run), Config()) == keys_of(shape, Config())
    assert shaped(shape, Config()) == shape


@pytest.mark.parametrize("inner", [b"not$base64!!", b"abcde"])
def test_filler_is_not_taken_for_a_wrapped_amazon_event(inner):
    shape = shaped(run(call(answer=events.amazon_frame(b"", b'{"bytes":"%s"}' % inner))), Config())
    assert shaped(shape, Config()) == shape
    assert list(json.loads(events.payloads(shape.calls[0].response)[0])) == ["bytes"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("x-www-form-urlencoded", "name=value"),
        ("multipart/odd; boundary=b", '--b\r\nContent-Disposition: form-data; name="name"\r\n\r\nvalue\r\n--b--'),
    ],
)
def test_a_body_whose_type_is_not_kept_matches_its_shape(kind, body):
    full = run(call(request(body=body, content_type=kind)))
    shape = shaped(full, Config())
    assert keys_of(replace(full, run=shape.run), Config()) == keys_of(shape, Config())
    assert shaped(shape, Config()) == shape


@pytest.mark.parametrize("method", ["", " ", " get "])
def test_a_blank_method_is_the_default_in_a_cassette_as_in_its_conversion(tmp_path, method):
    with (tmp_path / "run.cassette").open("wb") as file:
        lines.write(file, run(call(replace(request(), method=method))))
    assert files.read(tmp_path / "run.cassette", None).calls[0].request.method == "GET"
