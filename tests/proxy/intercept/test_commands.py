"""Subprocesses that `commands:` names, through the real library and stub."""

import os
import sys

import pytest
from click.testing import CliRunner

from samerun import cli
from samerun.agent import library
from samerun.session import reach
from samerun.session.settings import Settings
from samerun_cassettes import config, run_diff
from samerun_cassettes.errors import SamerunError
from samerun_cassettes.formats import files
from samerun_cassettes.model import Call, Cassette, Process, Response, Run
from samerun_cassettes.protocols import stdio
from samerun_cassettes.shape.runs import shaped

pytestmark = pytest.mark.skipif(bool(library.why_absent()), reason="needs the preloaded library")

TOOL = """#!/bin/sh
case $1 in
  copy) cat;;
  talk) while read line; do echo "got $line"; done; exit 3;;
  crash) kill -KILL $$;;
  *) echo "hello $1 ${NODE_USE_ENV_PROXY-plain}";;
esac
"""
SHELL = """
printf 'a\\nb\\n' | while read word; do mytool $word; done
echo "private$1" | mytool copy; echo "copy $?"
printf '\\377\\0' | mytool copy | od -An -tx1
(echo 1; sleep 0.3; echo 2) | mytool talk; echo "talk $?"
mytool crash; echo "crash $?"
"""
SERVER = """
import json, sys
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
held = None
for line in sys.stdin:
    asked = json.loads(line)
    method = asked.get("method")
    if method == "slow": held = asked["id"]
    elif method == "quick":
        say(id=asked["id"], result=asked["params"])
        say(id="s1", method="roots/list")
    elif method is None: say(id=held, result=asked["result"])
    elif method == "crash": print("not JSON", flush=True); sys.exit(7)
    elif "id" in asked: say(id=asked["id"], result="ready")
"""
CLIENT = """
import json, subprocess, sys
server = subprocess.Popen([sys.executable, "-IS", "server.py"], stdin=-1, stdout=-1, text=True)
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
def hear():
    print(line := server.stdout.readline(), end="")
    if '"error"' in line: sys.exit(1)
say(id=0, method="initialize"); hear(); say(method="notifications/initialized")
if sys.argv[1] != "early":
    say(id=1, method="slow"); say(id=2, method="quick", params={"word": sys.argv[1]}); hear(); hear()
    say(id="s1", result="roots"); hear()
say(id=3, method="crash"); hear(); print(server.wait())
"""
SECRETIVE_TOOL = """read line; echo "$line ghp_fake0efghijklmnopqrstuvwxyz0123456789"; exec sleep 60"""
IMPATIENT = """
import subprocess, sys, time
key = "sk-ant-api03-" + "fake0Key" * 12
tool = subprocess.Popen(["sh", "tool.sh", key], stdin=-1, stdout=-1, text=True)
print("private", key, file=tool.stdin, flush=True)
line = tool.stdout.readline()
time.sleep(0.1)
print(line.startswith("private"), tool.poll() is None)
tool.kill()
sys.exit(3)
"""


def test_a_command_replays_once_it_and_its_rule_are_gone(samerun, tmp_path):
    tool, rules = tmp_path / "mytool", tmp_path / "samerun.yaml"
    tool.write_text(TOOL)
    tool.chmod(0o755)
    rules.write_text("commands: {tool: 'mytool *'}")
    agent = ["--", "sh", "-c", SHELL, "sh"]
    recorded = samerun("record", "-o", "run.cassette", *agent, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    expected = "hello a plain\nhello b plain\nprivate\ncopy 0\n ff 00\ngot 1\ngot 2\ntalk 3\ncrash 137\n"
    assert recorded.stdout == expected, recorded.stderr
    tool.unlink()
    rules.unlink()

    cassette = files.read(tmp_path / "run.cassette", None)
    for name in ("run.yaml", "run.har"):
        files.write(tmp_path / name, cassette, config.Config())
        again = files.read(tmp_path / name, None)
        assert (list(again.calls), again.run.process) == (list(cassette.calls), cassette.run.process)
    shape = shaped(cassette, config.Config())
    assert [stdio.exit_code(call) for call in shape.calls] == [0, 0, 0, 0, 3, -9]
    assert "private" not in repr(list(shape.calls))
    assert shape.run.process.commands == {"tool": "mytool *"}

    replayed = samerun("replay", "run.yaml", "--no-intercept", *agent)
    assert (replayed.returncode, replayed.stdout) == (0, expected), replayed.stderr
    changed = samerun("replay", "run.yaml", *agent, "!")
    assert changed.returncode == 99
    assert "copy 99" in changed.stdout
    assert "$.input" in changed.stderr


def test_a_server_replays_and_forks_with_its_parallel_calls_and_its_crash(samerun, tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "client.py").write_text(CLIENT)
    (tmp_path / "samerun.yaml").write_text("commands: {policy: '*server.py'}")
    agent = ["--", sys.executable, "-IS", "client.py"]
    recorded = samerun("record", "-o", "run.yaml", *agent, "one")
    assert recorded.stdout.endswith('"result": "roots"}\nnot JSON\n7\n'), recorded.stderr
    forked = samerun("fork", "run.yaml", "--at", "4", "-o", "fork.yaml", *agent, "two")
    assert forked.stdout == recorded.stdout.replace("one", "two"), forked.stderr
    (tmp_path / "server.py").unlink()
    for name, word, first in (("run.yaml", "one", recorded), ("fork.yaml", "two", forked)):
        replayed = samerun("replay", name, *agent, word)
        assert (replayed.returncode, replayed.stdout) == (0, first.stdout), replayed.stderr
    changed = samerun("replay", "run.yaml", *agent, "two")
    assert changed.returncode == 99
    assert '"error":{"code":-32099' in changed.stdout


def test_a_stored_run_with_a_hung_tool_has_no_credential_and_serves_every_command(samerun, tmp_path, monkeypatch):
    (tmp_path / "tool.sh").write_text(SECRETIVE_TOOL)
    (tmp_path / "agent.py").write_text(IMPATIENT)
    (tmp_path / "samerun.yaml").write_text("commands: {tool: 'sh tool.sh*'}")
    agent = ["--", sys.executable, "agent.py"]
    recorded = samerun("record", "--store=runs", *agent)
    assert (recorded.returncode, recorded.stdout) == (3, "True True\n"), recorded.stderr
    for name in ("tool.sh", "samerun.yaml"):
        (tmp_path / name).unlink()
    (full,), (shape,) = tmp_path.glob("runs/full/*.cassette"), tmp_path.glob("runs/shape/*.cassette")
    (call,) = files.read(full, None).calls
    assert call.end == "open"
    assert "private" in repr(call)
    assert "fake0" not in repr(call)
    assert samerun("test", full, "--preload=subprocess", *agent).returncode == 0
    shaped_run = samerun("replay", shape, *agent)
    assert (shaped_run.returncode, shaped_run.stdout) == (3, "False True\n"), shaped_run.stderr

    monkeypatch.chdir(tmp_path)
    for arguments in (["show", full, "--html=page.html"], ["lint", full], ["diff", full, full]):
        assert CliRunner().invoke(cli.samerun, list(map(str, arguments))).exit_code == 0
    assert "sh tool.sh samerun-redacted" in (tmp_path / "page.html").read_text()
    drifted = samerun("drift", full)
    assert "not sent again" in drifted.stdout + drifted.stderr


def test_diff_compares_what_a_command_wrote_and_not_how_it_came():
    def ran(*events):
        body = b"".join(stdio.framed(event.encode()) for event in events)
        return Call(stdio.run_request("tool"), Response(200, stdio.STREAM, body))

    first = ran('{"output":"a"}', '{"awaits":"close"}', '{"output":"b"}', '{"exit":0}')
    same, other = ran('{"awaits":"close"}', '{"output":"ab"}', '{"exit":0}'), ran('{"output":"ac"}', '{"exit":1}')
    assert not run_diff.between_answers(first, same, config.Config())
    assert {change.path for change in run_diff.between_answers(first, other, config.Config())} == {"$.output", "$.exit"}


def test_without_the_library_a_cassette_with_commands_is_refused(monkeypatch):
    monkeypatch.setattr(library, "why_absent", lambda: "no library")
    cassette = Cassette(Run(defaults=2, process=Process(commands={"policy": "*policy*"})), ())
    with pytest.raises(SamerunError, match="neither recorded nor replayed: policy"):
        reach.for_replay(cassette, Settings(), config.Config())


@pytest.mark.parametrize("commands", [{"My tool": "x*"}, {"tool": "*"}, {"tool": ""}])
def test_a_bad_rule_is_named(commands):
    with pytest.raises(ValueError, match="commands"):
        config.parse({"commands": commands})
