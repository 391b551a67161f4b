"""The plugin and the `samerun` command that it drives: finding it, fitting it, and the death of either."""

import os
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from samerun.pytest_plugin import command
from samerun.pytest_plugin.command import ProxyError
from samerun.pytest_plugin.proxy import Proxy
from tests.harness.commands import SAMERUN, Commands, until
from tests.harness.suites import pytest_process, run_pytest, write

ROOT = Path(__file__).parents[2]


def program(folder, script):
    write(folder, "samerun", f"#!/bin/sh\n{script}\n")
    (folder / "samerun").chmod(0o755)
    return str(folder / "samerun")


def found(folder):
    return command.find(SimpleNamespace(invocation_params=SimpleNamespace(dir=folder)))


def test_the_variable_comes_first_and_then_this_python_and_then_the_path(tmp_path, monkeypatch):
    on_path, named = program(tmp_path / "bin", ""), program(tmp_path / "other", "")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYTHONPATH", "suite")
    monkeypatch.setenv("SAMERUN_COMMAND", "other/samerun")
    assert (found(tmp_path).words, "PYTHONPATH" in found(tmp_path).environment) == ((named,), False)
    monkeypatch.delenv("SAMERUN_COMMAND")
    assert found(tmp_path).words[0] == sys.executable
    monkeypatch.setattr(command, "find_spec", lambda name: None)
    assert found(tmp_path).words == (on_path,)
    os.unlink(on_path)
    with pytest.raises(ProxyError, match=r"no samerun command on PATH.*SAMERUN_COMMAND"):
        found(tmp_path)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo \"Error: No such command 'pytest-proxy'.\" >&2; exit 2", "too old for this plugin.*same release"),
        ("""echo '{"protocol": 99, "version": "9.1"}'; read line""", r"samerun 9\.1, which speaks protocol 99"),
        ("echo 'no module named click' >&2; exit 1", r"did not start as samerun's proxy\n\| no module named click"),
        ("echo hello", "did not start as samerun's proxy.*SAMERUN_COMMAND"),
    ],
)
def test_a_command_that_does_not_fit_is_named_with_the_reason(tmp_path, script, words):
    with pytest.raises(ProxyError, match=f"^{tmp_path}/samerun .*{words}"):
        Proxy(command.Command((program(tmp_path, script),), {}), tmp_path)


def test_with_no_command_only_marked_tests_fail_and_none_of_them_runs(tmp_path, services):
    suite = """
        import urllib.request, pytest

        @pytest.fixture
        def fetched(): urllib.request.urlopen("https://tool.test/")

        @pytest.mark.samerun
        def test_call(): urllib.request.urlopen("https://tool.test/")

        @pytest.mark.samerun
        def test_fixture(fetched): pass

        @pytest.mark.samerun
        def test_fixture_again(fetched): pass

        def test_unmarked(): pass
    """
    write(tmp_path, "test_it.py", suite)
    ran = run_pytest(tmp_path, services, env={"SAMERUN_COMMAND": "absent/samerun"})
    assert (ran.failures.pop("test_unmarked"), services.seen) == ([], [])
    for ((_, text),) in ran.failures.values():
        assert text.startswith("samerun: SAMERUN_COMMAND is absent/samerun, which is no program"), text


def test_one_proxy_serves_a_session_and_neither_death_changes_a_cassette(tmp_path, services):
    """A proxy that dies fails its test and is replaced. One whose pytest dies drops its draft, and ends."""
    suite = """
        import os, signal, urllib.request, pytest

        def get(): urllib.request.urlopen("https://tool.test/new").read()

        def proxies(): return [int(line) for line in open("started")]

        @pytest.mark.samerun("run.yaml")
        @pytest.mark.parametrize("victim", ["proxy", "pytest"])
        def test_killing(victim):
            get()
            os.kill(proxies()[-1] if victim == "proxy" else os.getpid(), signal.SIGKILL)
    """
    Commands(tmp_path, {}).cassette("https://tool.test/old")
    before = (tmp_path / "run.yaml").read_bytes()
    write(tmp_path, "test_it.py", suite)
    write(tmp_path, "test_a.py", "import pytest\n@pytest.mark.samerun\ndef test_first(): pass")
    write(tmp_path, "conftest.py", "def pytest_runtest_logreport(report): print(report.longreprtext, flush=True)")
    variables = {"SAMERUN_COMMAND": program(tmp_path / "bin", f'echo $$ >>started; exec {SAMERUN} "$@"')}
    done = pytest_process(tmp_path, "-s", "--samerun-record", env=services.environment | variables)
    assert (done.returncode, len(services.seen)) == (-9, 2), done.stdout
    assert "ended during the test, with status -9" in done.stdout
    _, second = (tmp_path / "started").read_text().split()
    until(lambda: not is_running(second))
    assert (tmp_path / "run.yaml").read_bytes() == before
    assert len(list(tmp_path.glob("*.unfinished"))) == 1  # the killed proxy's


def is_running(pid):
    try:
        return Path("/proc", pid, "stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_the_two_distributions_have_one_version_one_source_and_one_entry_point():
    whole, alone = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "pytest-samerun")
    )
    assert whole["version"] == alone["version"]
    assert whole["entry-points"]["pytest11"].keys() == alone["entry-points"]["pytest11"].keys()
    assert (ROOT / "pytest-samerun/pytest_samerun").resolve() == (ROOT / "proxy/samerun/pytest_plugin").resolve()


def test_the_plugin_has_a_copy_of_the_license_since_a_link_would_dangle_in_its_sdist():
    copy = ROOT / "pytest-samerun/LICENSE"
    assert (copy.is_symlink(), copy.read_text()) == (False, (ROOT / "LICENSE").read_text())
