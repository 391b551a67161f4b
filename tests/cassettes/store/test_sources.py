import shutil
import time
from pathlib import Path

import pyrage
import pytest

from samerun_cassettes import config
from samerun_cassettes.errors import CassetteError, ConfigError, SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.store import encryption, sources
from samerun_cassettes.store.names import StoredFile
from tests.harness.calls import call, run

CONFIG = config.Config()
DAY = 86400


def stored(folder, age, lifetime=3 * DAY):
    path = folder / StoredFile(int(time.time()) - age, "0" * 16, "0" * 12, "full", "failed", lifetime).key
    files.write(path, run(call()), CONFIG)
    return str(path)


def test_a_folder_gives_its_cassettes_and_neither_reports_nor_configuration(tmp_path):
    wanted = {"a.yaml": "calls: [", "deep/b.har": "", "deep/c.json": '{"log": {}}', "d.cassette": ""}
    others = {
        "samerun.yaml": "",
        "ci.yaml": "hosts: {}",
        "report.json": '{"verdict": 1}',
        ".git/e.yaml": "",
        "f.md": "",
    }
    for name, text in (wanted | others).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = sources.find([str(tmp_path), str(tmp_path / "a.yaml")], CONFIG)
    assert found == sorted(str(tmp_path / name) for name in wanted)
    with pytest.raises(CassetteError, match="No such file"):
        sources.find([str(tmp_path / "missing")], CONFIG)


def test_a_cassette_expires_by_any_path_to_the_store_but_a_copy_does_not(tmp_path, monkeypatch):
    name = stored(tmp_path / "store", 4 * DAY)
    (tmp_path / "link.cassette").symlink_to(name)
    monkeypatch.chdir(Path(name).parent)
    for way in (name, Path(name).name, str(tmp_path / "link.cassette")):
        with pytest.raises(CassetteError, match="expired"):
            sources.read(way, CONFIG, None)
    assert len(sources.read(shutil.copy(name, tmp_path), CONFIG, None).calls) == 1


def test_a_reader_follows_the_recorders_retention_unless_it_sets_its_own(tmp_path):
    name = stored(tmp_path, 4 * DAY, lifetime=30 * DAY)
    assert sources.find([str(tmp_path)], CONFIG) == [name]
    assert sources.find([str(tmp_path)], config.parse({"store": {"retain": {"full": "1d"}}})) == []


def test_a_secret_key_in_the_wrong_place_is_not_repeated():
    secret = str(pyrage.x25519.Identity.generate())
    with pytest.raises(ConfigError) as as_recipient:
        encryption.encrypter([secret])
    with pytest.raises(SamerunError, match="damaged") as cut_short:
        encryption.identities(Path(secret[:-4]))
    assert secret[16:40] not in f"{as_recipient.value} {cut_short.value}"
