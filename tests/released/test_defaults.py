"""Better defaults never break an old cassette."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import pytest
from msgspec.structs import replace

from samerun.spool import directory, journal
from samerun.spool.monitor import Monitor
from samerun.spool.writer import Bounds, SpoolWriter
from samerun_cassettes import config, defaults
from samerun_cassettes.config import Config
from samerun_cassettes.defaults import places
from samerun_cassettes.defaults.table import ModelApi
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import files
from samerun_cassettes.matching.divergence import Divergence
from samerun_cassettes.matching.matcher import Matcher
from samerun_cassettes.model import Request, Run
from samerun_cassettes.store import sources
from samerun_cassettes.store.folder import Folder

SAMPLES = Path(__file__).parent / "format_1"
REQUESTS = [
    Request(one["method"], one["url"], tuple(one["headers"].items()), one["body"].encode("latin-1"))
    for one in json.loads((SAMPLES / "requests" / "replayed.json").read_text())
]
ADDITIONS = {
    "secret_fields": ("grant_type",),
    "counted_headers": ("x-tenant",),
    "model_apis": (ModelApi("/api/chat", ("model", "messages"), places.CHAT),),
}


def add_version(monkeypatch, base, additions):
    number = max(defaults.VERSIONS) + 1
    more = {name: (*added, *getattr(base, name)) for name, added in additions.items()}
    monkeypatch.setitem(defaults.VERSIONS, number, dataclasses.replace(base, number=number, **more))
    return number


def replays(cassette):
    """Whether every call is played. A run that was in flight has only the first of the requests."""
    matcher = Matcher(cassette, Config())
    for request in REQUESTS:
        if matcher.unused() and isinstance(matcher.ask(request), Divergence):
            return False
    return bool(matcher.played) and matcher.unused() is None


def recovered(folder, left):
    store, monitor = Folder(folder / "store"), Monitor()
    shutil.copytree(left, directory.home_of(store, folder / "spool"))
    settings = config.parse({"store": {"retain": {"full": "365000d", "shape": "365000d"}}})
    SpoolWriter(store, settings, monitor, {}, folder / "spool", Bounds()).close(30)
    monitor.close()
    return sorted(store.root.rglob("*.cassette"))


def test_every_released_sample_replays_when_the_newest_defaults_have_more(monkeypatch, tmp_path):
    add_version(monkeypatch, defaults.newest(), ADDITIONS)
    paths = [*SAMPLES.rglob("*.cassette"), *recovered(tmp_path, SAMPLES / "spool")]
    assert len(paths) == 15
    for path in paths:
        cassette = sources.read(str(path), Config(), SAMPLES / "identity.txt")
        assert replays(cassette), path
        files.write(tmp_path / "exported.yaml", cassette, Config())
        exported = files.read(tmp_path / "exported.yaml", Config())
        assert exported.run.defaults == 1 and replays(exported), path
        assert "client_credentials" not in repr(list(exported.calls))


@pytest.mark.parametrize(
    ("addition", "sample"), [("secret_fields", "full"), ("counted_headers", "full"), ("model_apis", "shape")]
)
def test_each_of_those_additions_would_break_a_sample_that_claimed_it(monkeypatch, addition, sample):
    number = add_version(monkeypatch, defaults.V1, {addition: ADDITIONS[addition]})
    cassette = files.read(SAMPLES / f"{sample}.cassette", None)
    assert replays(cassette) and not replays(replace(cassette, run=replace(cassette.run, defaults=number)))


def spelled(value, inside=()):
    if any(value is outer for outer in inside):  # a schema's places contain themselves
        return "again"
    if isinstance(value, Mapping):
        return {key: spelled(item, (*inside, value)) for key, item in value.items()}
    if isinstance(value, tuple):
        return [spelled(item, inside) for item in value]
    return sorted(value) if isinstance(value, frozenset) else value


@pytest.mark.parametrize(("number", "expected"), [(1, "bc6c1bad0e995ca7"), (2, "c96d13b67701b42b")])
def test_released_rules_never_change(number, expected):
    """A rule that a later version adds is empty, or off, in those before it."""
    rules = {name: value for name, value in vars(defaults.VERSIONS[number]).items() if value}
    rules |= {name: getattr(places, name) for name in ("MCP", "MCP_METHOD", "HEADER_VALUES", "SHORT_WORDS", "METHODS")}
    digest = hashlib.sha256(json.dumps(spelled(rules), sort_keys=True).encode()).hexdigest()
    assert digest[:16] == expected


@pytest.mark.parametrize(("number", "said"), [(99, "upgrade samerun"), (0, "write a number from 1")])
def test_defaults_that_this_release_lacks_are_refused(tmp_path, number, said):
    (tmp_path / "run.yaml").write_text(f"samerun: 2\ndefaults: {number}\ncalls: []")
    with pytest.raises(CassetteError, match=said):
        files.read(tmp_path / "run.yaml", Config())


def test_a_journal_of_a_later_release_is_left_for_that_release(tmp_path, capfd):
    (tmp_path / "left" / "recorder").mkdir(parents=True)
    data = journal.framed(journal.Begun(Run("one"), journal.VERSION + 1)) + b"whatever it holds"
    (tmp_path / "left" / "recorder" / "0123456789ab.run").write_bytes(data)
    assert recovered(tmp_path, tmp_path / "left") == []
    assert [path.read_bytes() for path in (tmp_path / "spool").rglob("*.run")] == [data]
    assert "a newer samerun" in capfd.readouterr().err
