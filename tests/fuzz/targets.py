"""What must hold for any input. Each target takes bytes, and raises if it does not."""

import io
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from random import Random

import zstandard
from msgspec.structs import replace

from samerun.commands import diff
from samerun.reports import run_json, run_text
from samerun.reports.page import Section, render
from samerun.reports.report import CassetteReport
from samerun_cassettes import config
from samerun_cassettes.canonical.form import form_of
from samerun_cassettes.config import Config, Rules, Secrets
from samerun_cassettes.conversation import answer_of
from samerun_cassettes.conversation.overview import overview_of
from samerun_cassettes.conversation.steps import steps_of
from samerun_cassettes.defaults import newest
from samerun_cassettes.diff import differences, edits, excerpts
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import editable, files, har, lines, vcr  # noqa: F401 (vcr is imported to be traced)
from samerun_cassettes.lint import exposed, fresh, pairs
from samerun_cassettes.matching.keys import keys_of
from samerun_cassettes.model import Cassette, Response, Run
from samerun_cassettes.noise import remedy
from samerun_cassettes.privacy.credentials import scrubbed
from samerun_cassettes.shape import shaped, structure  # noqa: F401 (as vcr)
from samerun_cassettes.syntax import yamltext
from samerun_cassettes.wire import codings, events
from tests.fuzz import mutations, seeds

PLAIN = Config()
RULES = Rules(ignore=("$..user",), mask=(r"\d+a|b",), bind=("$..id",), ignore_query=("alt",))


@cache
def _sample():
    return files.read(seeds.SAMPLE, PLAIN)


def _run(*calls):
    return Cassette(Run("r", "2026-01-31T09:30:00Z"), calls)


def use(cassette, settings=PLAIN):
    """All that the commands do with a run."""
    keys = keys_of(cassette, settings)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        run_text.print_run(cassette, settings)
        for step in run_text.steps_in(cassette)[:2]:
            run_text.print_step(cassette, settings, step)
        run_json.print_json(cassette, settings)
        assert diff.show(cassette, cassette, config=settings) == 0
        diff.show(cassette, _sample(), config=settings)
    render("run", [], [Section(CassetteReport("run", "", True), cassette)], settings)
    list(exposed.find(cassette, scrubbed(cassette, settings)))
    list(fresh.find(cassette, settings))
    keys_of(shaped(cassette, settings), settings)
    lines.write(native := io.BytesIO(), cassette, level=1)
    if cassette.calls:
        assert keys_of(files.load(io.BytesIO(native.getvalue()), "a.cassette", None), settings) == keys
    for name, data in {"a.yaml": editable.dump(cassette), "a.har": har.dump(cassette)}.items():
        with suppress(SamerunError):  # these readers are stricter about methods, header names and the time
            assert len(files.load(io.BytesIO(data), name, None).calls) == len(keys)


def file(name, data):
    try:
        cassette = files.load(io.BytesIO(data), name, PLAIN)
    except SamerunError:
        return
    use(cassette)


def with_checksums(data):
    crc, sealed = 0, []
    for line in data.splitlines():
        crc = zlib.crc32(line[:-1], crc)
        sealed.append(b'%s,"crc":"%08x"}\n' % (line[:-1], crc))
    return zstandard.compress(b"".join(sealed))


def streams(data):
    coding, _, body = data.partition(b"\n")
    headers, chunks = (("content-encoding", coding.decode("latin-1")),), [body[:1], body[1:9], body[9:]]
    try:
        left, plain = codings.decode(headers, chunks)
    except SamerunError:
        return
    assert len(plain) == len(chunks)
    response = Response(200, left, b"".join(plain), pieces=codings.pieces_of([0.0] * 3, plain))
    assert codings.decode(headers, [body]) == (left, [response.body]) or left
    assert events.rewrite(response, list) == response
    changed = events.rewrite(response, lambda payloads: [payload[::2] + b"x" for payload in payloads])
    assert b"".join(codings.chunks_of(changed)) == changed.body
    assert all(piece.size >= 0 for piece in changed.pieces)


def _neighbour(data):
    """The same input with one change."""
    seed = zlib.crc32(data)
    at = Random(seed).randrange(len(data) + 1)
    return mutations.mutated(data, seed, lambda part: part[: at % (len(part) + 1)] + b"1" + part[at + 1 :])


def canonical(data):
    one, other = seeds.unpacked(data), seeds.unpacked(_neighbour(data))
    for rules in (Rules(), RULES):
        old, new = form_of(one.request, rules, newest()), form_of(other.request, rules, newest())
        changes = differences.between(old, new)
        assert (old.digest() == new.digest()) == (not changes)
        remedy.explain("a.test", changes, old.body.value, one.request.path)
        for change in changes:
            differences.shown(change).sentence()
            if isinstance(change.recorded, str) and isinstance(change.replayed, str):
                found = edits.between(change.recorded, change.replayed)
                assert excerpts.side(found, "removed") == change.recorded
                assert excerpts.side(found, "added") == change.replayed
    pairs.compare(_run(replace(one, response=None)), _run(replace(other, response=None)), PLAIN)


def scrubber(data):
    for secrets in (Secrets(), Secrets(("x-passcode",), ("$..id",), ("ACME-[0-9A-F]{4}",))):
        once = scrubbed(_run(seeds.unpacked(data)), Config(secrets=secrets))
        assert scrubbed(once, Config(secrets=secrets)) == once
        response = once.calls[0].response
        assert b"".join(codings.chunks_of(response)) == response.body


def shape(data):
    full = scrubbed(_run(seeds.unpacked(data)), Config())
    once = shaped(full, PLAIN)
    assert keys_of(replace(full, run=once.run), PLAIN) == keys_of(once, PLAIN)
    assert shaped(once, PLAIN) == once


def conversation(data):
    run = _run(seeds.unpacked(data), seeds.unpacked(_neighbour(data)))
    answer_of(run.calls[0])
    steps = steps_of(run.calls, PLAIN)
    assert len(steps) == 2
    overview_of(run, steps)


def configuration(data):
    try:
        settings = config.parse(yamltext.load(data))
    except ValueError:  # which `config.load` words as a ConfigError
        return
    keys_of(shaped(_sample(), settings), settings)
    keys_of(scrubbed(_sample(), settings), settings)


TARGETS = {
    "cassette": (partial(file, "run.cassette"), seeds.cassettes),
    "fields": (lambda data: file("run.cassette", with_checksums(data)), seeds.cassette_lines),
    "yaml": (partial(file, "run.yaml"), seeds.yaml_files),
    "har": (partial(file, "run.har"), seeds.har_files),
    "vcr": (partial(file, "run.yaml"), seeds.vcr_files),
    "streams": (streams, seeds.streams),
    "canonical": (canonical, seeds.calls),
    "scrubber": (scrubber, seeds.calls),
    "shape": (shape, seeds.calls),
    "conversation": (conversation, seeds.calls),
    "configuration": (configuration, seeds.configurations),
}
