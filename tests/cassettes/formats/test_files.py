"""samerun's own two formats: whole or a clear error, and never a wrong answer."""

import io
import json
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from samerun_cassettes import call_list, limits
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import editable, files, lines
from samerun_cassettes.model import Outcome, Run
from tests.cassettes.formats.released_runs import JSON, VERSION_1, VERSION_2
from tests.harness.calls import call, request, run

SAMPLES = Path(__file__).with_name("samples")


def load(data, name="run.cassette"):
    return files.load(io.BytesIO(data), name, None)


def flushed(cassette):
    """The file as a recording writes it: a block for each call."""
    file = io.BytesIO()
    writer = lines.Writer(file, cassette.run)
    for step, one in enumerate(cassette.calls, 1):
        writer.add(step, one)
        writer.flush()
    writer.end(cassette.outcome)
    return file.getvalue()


def text_lines():
    return zstandard.ZstdDecompressor().decompressobj().decompress(flushed(VERSION_1)).splitlines(keepends=True)


@pytest.mark.parametrize("suffix", ["cassette", "yaml"])
@pytest.mark.parametrize(("version", "held"), [(1, VERSION_1), (2, VERSION_2)])
def test_a_file_of_each_released_format_opens_whole(version, held, suffix):
    assert files.read(SAMPLES / f"version-{version}.{suffix}", Config()) == held


@pytest.mark.parametrize("name", ["run.cassette", "run.yaml"])
def test_a_run_comes_back_from_a_private_file_as_it_was(tmp_path, name):
    files.write(tmp_path / name, VERSION_1, Config())
    assert files.read(tmp_path / name, Config()) == VERSION_1
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [(name, 0o600)]


def test_a_cassette_is_json_lines_in_zstd():
    first, *calls, last = map(json.loads, text_lines())
    assert (first["samerun"], first["run"], first["tier"], len(calls), last["outcome"]["exit_code"]) == (
        2,
        "run-1",
        "full",
        4,
        1,
    )


json_texts = st.recursive(
    st.none()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.integers()
    | st.text()
    | st.sampled_from(["No", "<<", "1e3", "1_0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
).map(lambda value: json.dumps([value], separators=(",", ":"), ensure_ascii=False).encode())


@given(st.binary() | st.text().map(str.encode) | json_texts, st.text(st.characters(max_codepoint=255)))
def test_any_body_and_header_survive_yaml(body, value):
    cassette = run(call(answer=body, headers=[*JSON, ("x", value)]))
    assert load(editable.dump(cassette), "run.yaml") == cassette


def test_a_file_cut_at_any_length_gives_whole_calls_with_a_warning_or_an_error():
    data, lengths = flushed(VERSION_1), set()
    for size in range(len(data)):
        try:
            cassette = load(data[:size])
        except CassetteError as error:
            assert "run.cassette" in str(error)
            continue
        lengths.add(len(cassette.calls))
        assert list(cassette.calls) == VERSION_1.calls[: len(cassette.calls)]
        assert cassette == VERSION_1 or "unfinished" in cassette.caveats[0]
    assert lengths == {1, 2, 3, 4}


@pytest.mark.parametrize("mask", [0x01, 0x20, 0xFF])
def test_a_flipped_byte_never_gives_a_wrong_call(mask):
    data, refused = flushed(VERSION_1), 0
    for position in range(len(data)):
        try:
            cassette = load(data[:position] + bytes([data[position] ^ mask]) + data[position + 1 :])
        except CassetteError:
            refused += 1
            continue
        assert list(cassette.calls) == VERSION_1.calls[: len(cassette.calls)]
        assert cassette == VERSION_1 or cassette.outcome is None
    assert refused > len(data) * 0.9


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: [rows[0].replace(b'"samerun":2', b'"samerun":3'), *rows[1:]], "version is 3, newer .* upgrade"),
        (lambda rows: [rows[0], rows[1].replace(b"data: 1", b"data: 7"), *rows[2:]], "damaged at line 2: the checksum"),
        (lambda rows: [*rows[:2], *rows[3:]], "damaged at line 3"),
        (lambda rows: [rows[0], rows[2], rows[1], *rows[3:]], "damaged at line 2"),
        (lambda rows: rows + rows[1:], "damaged at line 7"),
        (lambda rows: [b'{"samerun":1}\n'], "damaged at line 1"),
        (lambda rows: [b"[1]\n"], "not a cassette"),
    ],
)
def test_a_changed_lost_or_moved_line_is_an_error(edit, message):
    with pytest.raises(CassetteError, match=message):
        load(zstandard.compress(b"".join(edit(text_lines()))))


BOMB = "samerun: 1\na0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CALL = "samerun: 1\ncalls:\n- {request: {url: 'https://a.test'}, response: %s}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("just words", "not a cassette"),
        (b"\x89PNG\r\n\x1a\n\0", "not UTF-8"),
        (b"\x1f\x8b\x08 cut", "damaged gzip"),
        (b"age-encryption.org/v1\n", "encrypted"),
        ("samerun: 3\ncalls: []", "upgrade samerun"),
        ("calls: []", "expected `samerun: 2`"),
        ("samerun: !!python/object/apply:os.getpid []", "tag python/object/apply:os.getpid is refused"),
        (BOMB, "aliases expand past the limit"),
        ("samerun: &a [*a]", "names nothing before it"),
        ("samerun: " + "[" * 300, "deeper than the limit"),
        ("samerun: " + "[" * 100_000, "nesting"),
        ("samerun: 1\nsamerun: 1", "line 2: the key 'samerun' is given twice"),
        (CALL % "{stats: 200}", "step 1: unknown key 'stats' in response; the nearest valid key is 'status'"),
        (CALL % "{status: ok}", "step 1: response.status: expected a whole number"),
        (CALL % "{body: a, json: 1}", "only one of"),
        (CALL % "{body: a, stream: [{body: b}]}", "not both"),
        (CALL % "{body: a, pieces: [[0, 2]]}", "do not add up"),
        (CALL % "{base64: '!'}", "step 1"),
        (CALL % "{json: {true: 1}}", "not text"),
        (CALL % "{headers: [a]}", "headers are a mapping"),
        (CALL % "{headers: {a: {b: c}}}", "headers are a mapping"),
        (CALL % "null", "has no response"),
        (CALL.replace("https://", "") % "{}", "url must be whole"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_file_gets_a_message_with_its_name_and_its_fault(content, message):
    with pytest.raises(CassetteError, match=f"^cannot read bad.yaml: .*{message}"):
        load(content if isinstance(content, bytes) else content.encode(), "bad.yaml")


def test_a_synthetic_cassette_needs_only_the_fields_that_matter():
    answer = "{json: {id: 010, open: no, on: 2026-01-02, n: 1.5}, headers: {content-encoding: gzip, retry-after: 2}}"
    (only,) = load((CALL % answer).encode(), "run.yaml").calls
    assert json.loads(only.response.body) == {"id": "010", "open": "no", "on": "2026-01-02", "n": 1.5}
    assert (only.request.method, only.response.status, only.response.headers) == (
        "GET",
        200,
        (("retry-after", "2"), *JSON),
    )


@pytest.mark.parametrize("limit", ["LINE", "CASSETTE"])
def test_a_file_that_expands_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(CassetteError, match="past the limit"):
        load(zstandard.compress(b"x" * 10**8))


def test_a_text_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "TEXT_FILE", 10)
    with pytest.raises(CassetteError, match="past the limit"):
        load(b"samerun: 1\ncalls: []", "run.yaml")


def test_calls_beyond_what_memory_holds_come_back_from_disk_in_step_order(monkeypatch):
    monkeypatch.setattr(call_list, "_IN_MEMORY", 3000)
    calls, file = [call(request(body=[n])) for n in range(9)], io.BytesIO()
    writer = lines.Writer(file, Run())
    for step in (3, 1, 2, 9, 8, 7, 4, 5, 6):
        writer.add(step, calls[step - 1])
    writer.end(Outcome())
    loaded = load(file.getvalue()).calls
    assert (list(loaded), loaded[-2:]) == (calls, calls[-2:])
