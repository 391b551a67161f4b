"""Expiry on each path that serves a cassette."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from samerun_addons import mitmdump
from samerun_cassettes import config
from samerun_cassettes.config import Config
from samerun_cassettes.errors import CassetteError
from samerun_cassettes.formats import files
from samerun_cassettes.model import Outcome, Pack
from samerun_cassettes.store import names, sources
from tests.harness.calls import call, run
from tests.harness.commands import free_ports, until

HOUR, DAY = 3600, 86400


def put(store, age, life, tier="full", packs=()):
    """Stores a run of two calls, and gives its path."""
    entry = names.StoredFile(int(time.time() - age), names.digest("run-1"), names.new_token(), tier, "failed", life)
    path = store / entry.key
    path.parent.mkdir(parents=True, exist_ok=True)
    cassette = run(call("https://tool.test/a", "PRIVATE-A"), call("https://tool.test/b", "PRIVATE-B"))
    files.write(path, replace(cassette, outcome=Outcome(packs=packs)), Config())
    return str(path)


@pytest.mark.parametrize(
    ("tier", "retain", "days"),
    [
        ("full", {}, 300),
        ("full", {"full": "72h"}, 3),
        ("full", {"full": "3d"}, 3),
        ("full", {"shape": "1d"}, 300),
        ("shared", {"full": "72h"}, 3),
        ("shape", {"shape": "90d"}, 90),
        ("shape", {"full": "72h"}, 300),
    ],
)
def test_a_retention_that_is_given_holds_even_if_it_equals_the_default(tier, retain, days):
    entry = names.StoredFile(0, "", "", tier, "failed", 300 * DAY)
    assert entry.expires(config.parse({"store": {"retain": retain}})) == days * DAY


def test_a_cassette_expires_behind_a_link_and_in_a_linked_folder(tmp_path):
    (tmp_path / "volume").mkdir(), (tmp_path / "store").mkdir()
    (tmp_path / "store/full").symlink_to(tmp_path / "volume")
    (tmp_path / "link.cassette").symlink_to(put(tmp_path / "other", 2 * HOUR, HOUR))
    for path in (put(tmp_path / "store", 2 * HOUR, HOUR), str(tmp_path / "link.cassette")):
        with pytest.raises(CassetteError, match="expired"):
            sources.read(path, Config(), None)


def test_a_run_is_read_without_a_pack_that_has_expired(tmp_path):
    pack = Pack(Path(put(tmp_path, 2 * HOUR, HOUR, "shared")).name, 0, (1, 2))
    cassette = sources.read(put(tmp_path, 0, DAY, packs=(pack,)), Config(), None)
    assert len(cassette.calls) == 2 and "lacks 2 shared calls" in cassette.caveats[0]


@pytest.mark.parametrize("expiring", ["run", "run that has diverged", "pack"])
def test_a_replay_stops_serving_when_what_it_has_read_expires(tmp_path, proxies, monkeypatch, expiring):
    pack = Pack(Path(put(tmp_path, 0, HOUR if expiring == "pack" else DAY, "shared")).name, 0, (1,))
    cassette = sources.read(put(tmp_path, 0, DAY if expiring == "pack" else HOUR, packs=(pack,)), Config(), None)
    with pytest.raises(CassetteError, match="expired"), proxies.replaying(cassette) as proxy:
        client = proxy.client()
        assert client.get("https://tool.test/a").text == "PRIVATE-A"
        if "diverged" in expiring:
            assert client.get("https://tool.test/c").status_code == 599
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + HOUR)
        refused = client.get("https://tool.test/b")
    assert (refused.status_code, "expired" in refused.text, "divergence" in refused.json()) == (599, True, False)


def test_serve_replay_refuses_a_run_that_expired_after_it_was_loaded(serve, tmp_path):
    (tmp_path / "store").mkdir()
    began, whole = time.time(), serve(verb="replay")
    path = put(tmp_path / "store", 0, 3 + int(2 * (time.time() - began)))  # long enough to start a second server
    assert whole.get("run-1", "https://tool.test/a").text == "PRIVATE-A"
    one = serve("--report=page.html", verb="replay", store=path)
    until(lambda: names.parse(path).is_expired(Config()))
    for proxy in (whole, one):
        refused = proxy.get("run-1", "https://tool.test/b")
        assert (refused.status_code, "expired" in refused.text) == (599, True)
        proxy.process.terminate()
        assert proxy.process.wait(30) == 125
    assert "tool.test" not in (tmp_path / "page.html").read_text()


def test_mitmdump_refuses_an_expired_cassette(tmp_path):
    (port,) = free_ports(1)
    command = [Path(sys.executable).with_name("mitmdump"), "-s", mitmdump.__file__, "--listen-host=127.0.0.1"]
    command += [f"-p{port}", f"--set=confdir={tmp_path}", f"--set=samerun_replay={put(tmp_path, 2 * HOUR, HOUR)}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode and "it expired at" in done.stdout + done.stderr


def test_a_suite_and_the_pytest_plugin_refuse_an_expired_cassette(samerun):
    path = put(samerun.folder / "store", 2 * HOUR, HOUR)
    suite = samerun("test", path, "--", "true")
    assert (suite.returncode, "it expired at" in suite.stderr) == (125, True)
    marked = f"import pytest\n@pytest.mark.samerun({path!r})\ndef test_it(): pass\n"
    (samerun.folder / "test_it.py").write_text(marked)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=samerun.folder, capture_output=True, text=True)
    assert (done.returncode, "it expired at" in done.stdout) == (1, True)
