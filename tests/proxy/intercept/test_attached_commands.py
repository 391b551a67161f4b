"""`commands:` under `samerun attach`: the tools run beside the agent, and a `serve record` has their calls."""

import sys

import httpx
import pytest

from samerun.agent import library
from samerun_cassettes.formats import files
from samerun_cassettes.protocols import stdio
from tests.harness.commands import free_ports, until

pytestmark = pytest.mark.skipif(bool(library.why_absent()), reason="needs the preloaded library")

KEY = "sk-ant-api03-" + "fake0Key" * 12
SERVER = """
import json, sys
print("starting", file=sys.stderr, flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked and asked["method"] != "hang":
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": asked["params"].get("word")}), flush=True)
"""
# Each argument is a run. Like the official client, it lists the tools in whichever comes first.
CLIENT = f"""
import json, subprocess, sys
server = subprocess.Popen([sys.executable, "-IS", "server.py"], stdin=-1, stdout=-1, text=True)
def say(**message): print(json.dumps({{"jsonrpc": "2.0", **message}}), file=server.stdin, flush=True)
def ask(method, **params):
    say(id=1, method=method, params=params)
    return json.loads(server.stdout.readline())["result"]
ask("initialize"); say(method="notifications/initialized")
print(subprocess.check_output(["tr", "a-z", "A-Z"], input="ready", text=True))
for run in sys.argv[1:]:
    meta = {{"baggage": "samerun-run=" + run}}
    if run == sys.argv[1]: ask("tools/list", _meta=meta)
    print(ask("tools/call", word=f"for-{{run}} {KEY}", _meta=meta).split()[0])
say(id=2, method="hang", params={{"_meta": meta}})
server.stdin.close(); server.wait()
"""
AGENT = ["--", sys.executable, "-IS", "client.py"]


@pytest.fixture(autouse=True)
def agent(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "client.py").write_text(CLIENT)
    (tmp_path / "agent.yaml").write_text("commands: {policy: '*server.py', upper: 'tr a-z*'}")


def attach(samerun, url, ca, *rest):
    return samerun("attach", "--config=agent.yaml", "--proxy", url, "--ca", ca, *rest)


def test_a_run_has_its_own_calls_and_the_start_up_and_replays_with_no_server_and_no_rule(samerun, tmp_path):
    proxy = samerun.serve("record", "--store=runs", env={"SAMERUN_TOKEN": "token"})
    refused = attach(samerun, proxy.url, proxy.certificate, *AGENT, "zero")
    assert (refused.returncode, refused.stdout) == (0, "READY\nfor-zero\n")
    assert "another token" in refused.stderr
    ran = attach(samerun, proxy.url.replace("//", "//:token@"), proxy.certificate, *AGENT, "one", "two")
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "READY\nfor-one\nfor-two\n", "starting\n")
    with httpx.Client(base_url=proxy.url, headers={"authorization": "Bearer token"}) as control:
        with pytest.raises(httpx.TransportError):
            control.post("/commands", content=b"no events")
        assert control.post("/runs/zero/end").status_code == 404
        assert control.post("/runs/two/end", json={"failed": True}).json()["kept"]

    (path,) = until(lambda: list(tmp_path.glob("runs/full/*.cassette")))
    calls = list(files.read(path, None).calls)
    own = [(stdio.parsed(call.request.body)["method"], call.end) for call in calls if not call.shared]
    assert own == [("tools/call", "complete"), ("hang", "open")]
    assert "for-one" not in repr(calls)
    assert KEY not in repr(calls)
    (tmp_path / "server.py").unlink()
    replayed = samerun("replay", path, *AGENT, "two")
    assert (replayed.returncode, replayed.stdout) == (0, "READY\nfor-two\n"), replayed.stderr


def test_with_the_proxy_down_a_command_runs_unless_the_proxy_is_the_only_way(samerun, trust):
    down, tool = f"127.0.0.1:{free_ports(1)[0]}", ["--", "sh", "-c", "echo ran | tr a-z A-Z"]
    ran = attach(samerun, down, trust.file, *tool)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (0, "RAN\n", 1)
    refused = attach(samerun, down, trust.file, "--proxy-only", *tool)
    assert (refused.returncode, refused.stdout) == (99, "")
