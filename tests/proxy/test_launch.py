"""The ways to start an agent give the same process, and none runs Python after a fork among threads."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from samerun.agent import launch
from samerun.agent.forkserver import ForkServer
from samerun.agent.launch import CommandError, Launcher, LaunchOptions, SealError
from tests.harness.commands import python, until

# Python calls these hooks for exactly those forks after which it goes on running.
WATCHING_FORKS = """
import os
from samerun.cli import main
os.register_at_fork(before=lambda: print(len(os.listdir("/proc/self/task")), file=open("threads", "a"), flush=True))
main()
"""
COMMANDS = {
    "replay": ["replay", "run.yaml"],
    "store": ["record", "--store=store", "--spool=spool"],
    "suite": ["test", "run.yaml"],
    "preload": ["test", "run.yaml", "--preload=json"],
}


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("name", COMMANDS)
def test_samerun_forks_only_with_one_thread_and_the_agent_dies_with_it(samerun, name):
    samerun.cassette(name="run.yaml")
    folder = samerun.folder
    agent = python("import os, time; open('new', 'w').write(str(os.getpid())); os.rename('new', 'pid'); time.sleep(90)")
    command = python(WATCHING_FORKS, *COMMANDS[name], "--", *agent)
    with subprocess.Popen(command, cwd=folder, start_new_session=True) as process:
        try:
            until((folder / "pid").exists)
            pid = int((folder / "pid").read_text())
            assert is_alive(pid)
        finally:
            process.kill()
    until(lambda: not is_alive(pid))
    forks = (folder / "threads").read_text().split() if (folder / "threads").exists() else []
    assert forks in {"replay": [["1"]], "preload": [[], ["1"]]}.get(name, [[]])


@pytest.fixture(params=["preexec", "trampoline", "zygote"])
def start(request, monkeypatch, tmp_path):
    monkeypatch.setattr(launch, "_has_one_thread", lambda: request.param == "preexec")
    kind = ForkServer if request.param == "zygote" else Launcher

    def run(command, seal=None, **options):
        launcher = kind(tmp_path, seal)
        try:
            with tempfile.TemporaryFile() as log:
                agent = launcher.start(command, (log, log), LaunchOptions(**options))
                code = agent.wait()
                agent.close()
                log.seek(0)
                return code, log.read(), agent.sealed
        finally:
            launcher.close()

    return run


def test_the_agent_has_its_folder_and_variables_and_nothing_of_the_starter(start, tmp_path):
    script = 'pwd; echo "$ODD"; readlink /proc/$$/ns/net; ls -l /proc/$$/fd | grep -c socket; exit 7'
    code, output, sealed = start(["sh", "-c", script], folder=tmp_path, variables=(("ODD", os.fsdecode(b"\xff")),))
    folder, odd, network, sockets = output.splitlines()
    assert (code, folder, odd) == (7, bytes(tmp_path), b"\xff")
    assert (network != os.readlink(b"/proc/self/ns/net")) == sealed
    assert (
        sockets
        == subprocess.run(
            ["sh", "-c", script], close_fds=False, stdin=subprocess.DEVNULL, capture_output=True
        ).stdout.split()[-1]
    )
    signals = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    assert start(signals)[1] == subprocess.check_output(signals)


def test_what_cannot_be_run_or_sealed_is_an_error(start, tmp_path):
    for program, code in (("no-such-program", 127), (str(tmp_path), 126), ("", 126)):
        with pytest.raises(CommandError) as caught:
            start([program])
        assert caught.value.exit_code == code
    with pytest.raises(SealError):
        start(["touch", str(tmp_path / "ran")], seal=True, ports=(8000, 8000))
    assert not (tmp_path / "ran").exists()
    assert start([sys.executable, "-c", ""], ports=(8000, 8000)) == (0, b"", False)
