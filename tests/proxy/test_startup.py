"""Commands that need no proxy do not pay for loading one."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.commands import SAMERUN

INCIDENT = Path(__file__).parents[2] / "examples" / "claims" / "incident.cassette"


def packages_imported_by(folder, *arguments):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "HOME": str(folder)}
    ended = subprocess.run([SAMERUN, *arguments], env=environment, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-2000:]
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", ended.stderr))


@pytest.mark.parametrize("arguments", [["--help"], ["show", INCIDENT], ["ls", "."]], ids=lambda given: given[0])
def test_a_command_that_only_reads_imports_no_proxy(tmp_path, arguments):
    imported = packages_imported_by(tmp_path, *arguments)
    assert "samerun" in imported
    assert not imported & {"mitmproxy", "OpenSSL", "cryptography"}


def test_a_replay_imports_mitmproxy_without_its_quic_and_its_options(tmp_path):
    (tmp_path / "run.yaml").write_text("samerun: 1\ncalls: [{request: {url: 'https://a.test/'}, response: {body: ok}}]")
    imported = packages_imported_by(tmp_path, "replay", "run.yaml", "--allow-unused", "--", "true")
    assert "mitmproxy" in imported
    assert not imported & {"aioquic", "ruamel"}


def test_a_replays_agent_does_not_wait_for_slow_imports(tmp_path):
    environment = {"PYTHONPROFILEIMPORTTIME": "1", "HOME": str(tmp_path)}
    command = [SAMERUN, "replay", INCIDENT, "--", "/no/such/agent"]
    for _ in range(2):  # the first makes the authority
        ended = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    imported = set(re.findall(r"(?m)^import time:.*\| +(\w+)", ended.stderr))
    assert (ended.returncode, "zstandard" in imported) == (127, True)
    assert not imported & {"asyncio", "hashlib", "mitmproxy", "shutil", "ssl", "tempfile", "yaml"}
