"""Input past a limit is refused by a real process that has little memory and time, and long input is no slower."""

import base64
import errno
import gzip
import io
import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import brotli
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from samerun_cassettes import call_list, limits
from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.canonical.hidden import GAP
from samerun_cassettes.config import Config, Rules, Secrets
from samerun_cassettes.defaults import newest
from samerun_cassettes.errors import CassetteError, SamerunError
from samerun_cassettes.formats import entries, files, lines
from samerun_cassettes.lint import fresh, pairs
from samerun_cassettes.model import Outcome, Run
from samerun_cassettes.noise import kinds
from samerun_cassettes.privacy.credentials import Scrubber
from samerun_cassettes.recording import Recording
from samerun_cassettes.shape.places import dialect_of
from samerun_cassettes.syntax import jsontext, patterns, yamltext
from samerun_cassettes.wire import codings
from tests.fuzz.targets import with_checksums
from tests.harness.calls import call, request, run
from tests.harness.commands import SAMERUN

MIB = limits.MIB
FIRST = b'{"samerun":1,"run":"r","time":"","tier":"full","labels":{}}\n'
CALL = b'{"request":{"url":"https://a.test/"},"end":"open"}\n'
CAPPED = 'ulimit -v 786432; ulimit -t 30; ulimit -f 2048; exec "$@"'  # 768 MiB, 30 s of CPU, and files of 2 MiB at most


def coded(coding, body):
    answer = {"headers": {"content-encoding": coding}, "base64": base64.b64encode(body).decode()}
    return json.dumps({"samerun": 1, "calls": [{"request": {"url": "https://a.test/"}, "response": answer}]}).encode()


def brotli_bomb():
    packer = brotli.Compressor(quality=1, lgwin=24)
    return b"".join([packer.process(bytes(16 * MIB)) for _ in range(8)]) + packer.finish()


def aliases():
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    return "\n".join(["a0: &a0 [x]", *levels]).encode()


def gzipped(unit, mebibytes):
    return gzip.compress(unit * (MIB // len(unit))) * mebibytes


def zstd(unit, mebibytes):
    return zstandard.compress(unit * (MIB // len(unit))) * mebibytes


BOMBS = {
    "gzip-body.yaml": (lambda: coded("gzip", gzipped(b"\0", 2048)), "gzip body expands past the limit of 64 MiB"),
    "brotli-body.yaml": (lambda: coded("br", brotli_bomb()), "br body expands past the limit of 64 MiB"),
    "zstd-body.yaml": (lambda: coded("zstd", zstd(b"\0", 8192)), "zstd body expands past the limit of 64 MiB"),
    "one-line.cassette": (lambda: zstd(b"x", 16384), "a call expands past the limit of 192 MiB"),
    "newlines.cassette": (lambda: with_checksums(FIRST) + zstd(b"\n", 16384), "damaged at line 2"),
    "values.cassette": (lambda: zstd(b"[],", 150) + zstandard.compress(b"\n"), "limit of 4,000,000 values"),
    "text.yaml.gz": (lambda: gzipped(b" ", 4096), "limit of 192 MiB for a text file"),
    "aliases.yaml": (aliases, "aliases expand past the limit of 1,000,000 values"),
    "deep.yaml": (lambda: b"[" * 300, "deeper than the limit of 200"),
    "deep.har": (lambda: b"[" * MIB, "deeper than the limit of 200"),
    "number.yaml": (lambda: b"samerun: " + b"9" * 10 * MIB, "a number is past the limit of 4,300 digits"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_a_cap_on_memory_time_and_disk(tmp_path, name):
    make, message = BOMBS[name]
    (tmp_path / name).write_bytes(make())
    command = ["sh", "-c", CAPPED, "sh", SAMERUN, "show", name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (125, 1), done.stderr[-500:]
    assert message in done.stderr


def load(data, name="run.cassette"):
    return files.load(io.BytesIO(data), name, None)


@pytest.mark.parametrize(
    ("limit", "value", "name", "data"),
    [
        ("CALLS", 2, "run.cassette", with_checksums(FIRST + CALL * 3)),
        ("CALLS", 2, "run.yaml", b"{samerun: 1, calls: [&c %s, *c, *c]}" % CALL),
        ("VALUES", 9, "run.yaml", b"[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"),
        ("VALUES", 9, "run.har", b"[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"),
        (
            "BODY",
            2,
            "run.yaml",
            b"[{request: {method: PUT, uri: 'http://a.test', body: abc}, response: {status: 200}}]",
        ),
    ],
    ids=range(5),
)
def test_a_file_with_too_much_in_it_is_refused(monkeypatch, limit, value, name, data):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(CassetteError, match="past the limit"):
        load(data, name)


OUTCOME = b'{"outcome":{"lost":0}}\n'
LONG_CALL = CALL.replace(b"a.test/", b"a.test/" + b"x" * 200_000)  # longer than a block of zstd


@pytest.mark.parametrize(
    ("limit", "value", "name", "data"),
    [
        ("CALLS", 2, "run.cassette", with_checksums(FIRST + CALL * 3)),
        ("CALLS", 2, "run.cassette", with_checksums(FIRST + LONG_CALL * 3 + OUTCOME)),
        ("CALLS", 2, "run.cassette", with_checksums(FIRST + CALL + OUTCOME * 3)),
        ("CASSETTE", 500_000, "run.cassette", with_checksums(FIRST + CALL) + with_checksums(LONG_CALL) * 3),
        ("LINE", 100_000, "run.cassette", with_checksums(FIRST + CALL) + zstd(b"x", 1)),
        ("CALLS", 2, "run.yaml", b"{samerun: 1, calls: [&c %s, *c, *c]}" % CALL),
        ("CALLS", 2, "run.yaml", b"interactions: [1, 2, 3]"),
    ],
    ids=range(7),
)
def test_a_run_past_a_limit_is_refused_before_its_calls_are_read(monkeypatch, limit, value, name, data):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(lines, "_LARGE", 0)
    monkeypatch.setattr(entries, "call_of", None)
    with pytest.raises(CassetteError, match="past the limit"):
        load(data, name)


@pytest.mark.parametrize("block", [1, 7, 1000])
@pytest.mark.parametrize("ending", [b"", OUTCOME], ids=["unfinished", "finished"])
def test_a_run_at_the_limits_is_measured_and_opens(monkeypatch, block, ending):
    data = with_checksums(FIRST + CALL * 3 + ending)
    whole = load(data)
    monkeypatch.setattr(limits, "CALLS", 3)
    monkeypatch.setattr(limits, "CASSETTE", len(zstandard.decompress(data)))
    monkeypatch.setattr(lines, "_LARGE", 0)
    monkeypatch.setattr(lines, "_BITE", 16)
    monkeypatch.setattr(zstandard, "BLOCKSIZE_MAX", block)
    assert load(data) == whole
    with pytest.raises(CassetteError, match="it is damaged"):
        load(data + b"not a frame")


@pytest.mark.parametrize("data", [b"[%s]" % (b"1," * 10), b"- 1\n" * 10, b"- a: 1\n" * 4], ids=range(3))
def test_too_many_yaml_values_are_refused_before_any_is_built(monkeypatch, data):
    monkeypatch.setattr(limits, "VALUES", 9)
    monkeypatch.setattr(yamltext._Builder, "take", None)
    with pytest.raises(ValueError, match="past the limit of 9 values"):
        yamltext.load(data)


def test_counting_yaml_values_changes_no_other_result(monkeypatch):
    monkeypatch.setattr(limits, "VALUES", 4)
    assert yamltext.load(b"- a: ',,,,,'") == [{"a": ",,,,,"}]
    with pytest.raises(ValueError, match="line 1: not valid YAML"):
        yamltext.load(b"[,,,,,]")
    monkeypatch.setattr(limits, "VALUES", 300)
    with pytest.raises(ValueError, match="deeper than"):
        yamltext.load(b"[1," * 400 + b"]" * 400)


def test_commas_inside_a_body_are_not_values(monkeypatch):
    monkeypatch.setattr(limits, "VALUES", 20)
    (only,) = load(coded('\\",[{' * 50, b""), "run.json").calls
    assert only.request.host == "a.test"


def test_bodies_that_each_fit_but_together_do_not_are_refused(monkeypatch):
    monkeypatch.setattr(call_list, "_IN_MEMORY", 0)
    monkeypatch.setattr(limits, "CASSETTE", 25_000)
    document = json.loads(coded("gzip", gzip.compress(b"x" * 10_000)))
    with pytest.raises(CassetteError, match="the run expands past the limit"):
        load(json.dumps(document | {"calls": document["calls"] * 3}).encode(), "run.json")


@pytest.mark.parametrize("big", [call(headers=[("a", "x" * 9000)]), call(error="x" * 9000), call("h://" + "x" * 9000)])
def test_every_field_counts_toward_what_a_run_keeps_in_memory(big):
    assert call_list.size_of(big) > 9000


def test_a_large_run_takes_half_of_the_free_disk_at_most(monkeypatch):
    def disk(file):
        return os.statvfs_result((1, 1, 10_000, 0, 10_000 - os.fstat(file).st_size, 0, 0, 0, 0, 0))

    monkeypatch.setattr(call_list, "_IN_MEMORY", 0)
    monkeypatch.setattr(os, "fstatvfs", disk)
    calls = call_list.CallList([call(answer="x" * 1000)] * 4)
    with pytest.raises(SamerunError, match=r"^a large run needs .* half of the free space; set TMPDIR") as refusal:
        calls.append(calls[0])
    assert (refusal.value.errno, len(calls)) == (errno.ENOSPC, 4)


@pytest.mark.parametrize(("limit", "value"), [("LINE", 1000), ("CALLS", 1), ("CASSETTE", limits.LINE + 1000)])
def test_a_call_that_could_not_be_read_back_is_lost_alone(monkeypatch, tmp_path, limit, value):
    monkeypatch.setattr(limits, limit, value)
    recording = Recording(tmp_path / "run.cassette", Run("r"), Config())
    recording.add(1, call())
    recording.add(2, call(answer="x" * 2000))
    recording.finish(Outcome())
    saved = files.read(tmp_path / "run.cassette", None)
    assert (list(saved.calls), saved.outcome.lost) == ([call()], 1)


def test_a_body_of_zeros_fits_in_a_line(monkeypatch):
    monkeypatch.setattr(limits, "LINE", 6 * MIB)
    zeros, file = run(call(request(body=bytes(2 * MIB)), bytes(2 * MIB))), io.BytesIO()
    lines.write(file, zeros, level=1)
    assert load(file.getvalue()) == zeros


def test_a_text_file_too_large_to_read_is_not_written(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "TEXT_FILE", 10)
    with pytest.raises(CassetteError, match=r"past the limit .*; write a \.cassette"):
        files.write(tmp_path / "run.yaml", run(call()), Config())
    assert not list(tmp_path.iterdir())


def test_a_pipe_past_the_limit_is_refused_and_not_cut_short(monkeypatch):
    def piped():
        out, into = os.pipe()
        os.write(into, with_checksums(FIRST + CALL))
        os.close(into)
        with open(out):
            return files.read(Path(f"/dev/fd/{out}"), None)

    assert len(piped().calls) == 1
    monkeypatch.setattr(limits, "TEXT_FILE", 10)
    with pytest.raises(CassetteError, match="for a pipe"):
        piped()


def test_a_body_under_too_many_codings_stays_as_it_is():
    body = b"text"
    for layers in range(1, 7):
        body = zlib.compress(body)
        _, (plain,) = codings.decode((("content-encoding", "deflate," * layers),), [body])
        assert plain == (b"text" if layers <= 5 else body)


@pytest.mark.parametrize("body", [b"[" * 201 + b"]" * 201, b"[" * MIB, b"[%s]" % (b"9" * MIB)], ids=range(3))
def test_json_past_a_limit_is_compared_as_bytes(body):
    assert form_of(request(body=body), Rules(), newest()).body.kind == "bytes"


def test_a_huge_exponent_is_never_multiplied_out():
    assert jsontext.dump(jsontext.parse(b"[10e999999999998]", by_value=True)) == b"[1E+999999999999]"


EMAIL = r"\b[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}\b"
# Searched from every position, each of these runs would take about 10^12 steps.
RUNS = [
    (EMAIL, "a.", "a@b.test"),
    (r"\w+\d", "a", "a1"),
    (r"\d+a|\d+b", "1", "1b"),
    (r"(?i)([a-z]+)@x", "A", "a@X"),
    (r"(?:\w+\.)+test", "a", "a.test"),
    (r"\s*;", " ", ";"),
    (r"<[^>!]+>", "<", "<a>"),
    (r'[\\"]+?x', '\\"', '"x'),
]


@pytest.mark.parametrize(("mask", "unit", "hidden"), RUNS)
def test_a_mask_passes_over_a_long_run(mask, unit, hidden):
    text = unit * 2_000_000 + "!"
    assert form_of(request(body=[text + hidden]), Rules(mask=(mask,)), newest()).body.value == [text + GAP]


def test_a_secret_pattern_passes_over_a_long_run():
    text = "a." * 1_000_000 + " "
    assert Scrubber(Config(secrets=Secrets(patterns=(EMAIL,)))).text(text + "a@b.test") == text + "samerun-redacted"


_ATOMS = st.sampled_from(["a", "b", "1", r"\d", r"\w", ".", "[ab]", "[^a]", r"(\w+)", "(?:a|1b)", "(?i:A)"])
_ITEMS = st.builds(str.__add__, _ATOMS, st.sampled_from(["", "", "+", "*", "+?", "++", "{2}", "{2,}", "?"]))
_ITEMS = _ITEMS.filter(lambda item: not re.match(r"\(\\w\+\).", item))  # a repeat of a repeat is exponential
_SEQUENCES = st.lists(_ITEMS | st.sampled_from([r"\b", "$", "(?<!1)", "(?=a)"]), min_size=1, max_size=3).map("".join)
_TEXTS = st.lists(st.builds(str.__mul__, st.sampled_from("ab1 "), st.sampled_from([1, 2, 34])), max_size=6).map("".join)


@settings(max_examples=60)
@given(st.lists(_SEQUENCES, min_size=1, max_size=2).map("|".join), st.lists(_TEXTS, min_size=3, max_size=3))
def test_a_pattern_matches_what_python_finds(pattern, texts):
    for text in texts:
        assert patterns.Pattern(pattern).replace(text, "#") == re.sub(pattern, "#", text)


@pytest.mark.parametrize("pattern", [r"\d+a|b", r"\d+a\d", r"(\d+a|1b)", r"(\d+)a\1", r"1a\d+b", r"\d+?a?"])
@pytest.mark.parametrize("text", ["1a23a4", "1" * 40 + "b", "1" * 40 + "a11", "1a" + "1" * 40 + "a1b"], ids=range(4))
def test_adjacent_matches_and_those_inside_a_run_are_found(pattern, text):
    assert list(patterns.Pattern(pattern).spans(text)) == [found.span() for found in re.finditer(pattern, text)]


_TIMES = ["2026-03-04", "T05:06:07", "20260304T050607Z", "5:06:07", "1772600767", "Wed, ", "4 March", "Mar 4, 2026"]
_IDS = ["0b9c1f3e", "-52aa", "7d1e6a3b8c21", "0b9c1f3e-52aa-4F0D-9c55-7d1e6a3b8c21", "01ARZ3NDEKTSV4RRFFQ69G5FAV"]
_VOLATILE_PIECES = st.sampled_from([*_TIMES, *_IDS, " ", " ", "x", "-", "\u0663", "." * 40])


@settings(max_examples=60)
@given(st.lists(_VOLATILE_PIECES, max_size=12).map("".join))
def test_timestamps_and_ids_are_those_that_python_finds(text):
    values, rest = kinds.volatile_values(text)
    for pattern in kinds.VOLATILE:
        assert values.get(pattern, []) == re.findall(pattern, text)
        text = re.sub(pattern, "\0", text)
    assert rest == text


@pytest.mark.parametrize(
    ("mask", "hidden"), [(r"\d{4}-\d\d", "2026-03"), (r"\b(?:Mon|Tue)day", "Monday"), (r"(?i)\bref: \w+", "REF: a")]
)
def test_a_mask_is_tried_only_near_its_clue(mask, hidden):
    class Watched:
        def search(self, text, position):
            starts.append(position)
            return tried.search(text, position)

    pattern, starts = patterns.Pattern(mask), []
    (tried,), pattern._alternatives = pattern._alternatives, [Watched()]
    assert pattern.replace(f"{' 1' * 500} {hidden}{' 1' * 500}", "#") == f"{' 1' * 500} #{' 1' * 500}"
    assert starts == [1001]


def _compared(old, new):
    return pairs.compare(*[run(call(request(body={"messages": [text]}))) for text in (old, new)], Config())


def test_lint_scans_each_text_for_timestamps_only_once(monkeypatch):
    scanned, scan = [], kinds.volatile_spans
    monkeypatch.setattr(kinds, "volatile_spans", lambda text: scan(scanned.append(text) or text))
    kinds.volatile_values.cache_clear()
    assert [one.kind for one in _compared("the first text", "the other\ntext")] == ["difference"]
    assert scanned == ["the first text"]


@pytest.mark.parametrize(("labels", "rules"), [(3, 3), (51, 0)])
def test_lint_offers_a_mask_for_each_label_unless_they_are_many(labels, rules):
    def text(mark):
        return "".join(
            f"same line\n{'ab'[n % 2] * (2 + n // 4)}{':='[n // 2 % 2]} {mark}x{n}1234\n" for n in range(labels)
        )

    assert sum(len(finding.rules) for finding in _compared(text("P") * 2, text("Q") * 2)) == rules


@pytest.mark.parametrize(("old", "new"), [("ref: Px1234", "ref: Qx1234\nmore"), ("(Px1234)", "(Qx1234)")])
def test_lint_offers_no_mask_when_a_line_is_added_or_an_id_has_no_label(old, new):
    assert [one.rules for one in _compared(old, new)] == [()]


def test_a_name_that_repeats_does_not_read_all_that_follows_it():
    text = "?authorization=" * 100_000
    assert Scrubber(Config()).text(text + "Bearer%20abc") == text + "samerun-redacted"


def test_many_credentials_are_all_found_again_in_one_pass():
    scrubber, values = Scrubber(Config()), [f"{number * 7919:0{16 + number % 9}}" for number in range(300)]
    scrubber.text("".join(f"&password={value}" for value in values))

    class Unsearchable(bytes):
        find = None

    data = Unsearchable(" ".join(values).encode())
    assert [data[start:end].decode() for start, end in scrubber.values.spans(data)] == values


def test_a_text_full_of_timestamps_is_one_finding():
    assert len(list(fresh.find(run(call(request(body=["at 12:30:00, " * 1000]))), Config()))) == 1


def test_a_path_that_repeats_a_route_is_searched_once():
    assert dialect_of("/model/a" * 300_000, (), {"messages": []}, newest()).route is None
