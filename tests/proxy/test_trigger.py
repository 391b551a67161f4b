"""Replaying a service: `--trigger` on each command, earlier turns, `--allow-port`, `--before` and `-o`."""

import shlex
import socket
import subprocess
import sys
import threading

import pytest

from samerun_cassettes.formats import files, lines
from samerun_cassettes.model import Call, Cassette, Outcome, Response, Run
from tests.harness.calls import call, request
from tests.harness.commands import free_ports, python, until

# It fetches its configuration as it starts, and a tool's answer for each request. It answers with all that it has been
# told so far. Its arguments are its port, its answer's status, and how it behaves.
SERVICE = """
import os, subprocess, sys, time, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
port, status, *how = sys.argv[1:]
if "dies" in how:
    sys.exit("no database")
if "worker" in how:
    stubborn = "trap '' TERM; echo $$ > worker; exec sleep 60"
    subprocess.Popen(["sh", "-c", stubborn], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
urllib.request.urlopen("http://tool.test/" + ("other" if "strays" in how else "config")).read()
told = []
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        told.append(urllib.request.urlopen("http://tool.test" + self.path).read())
        if "hangs" in how:
            time.sleep(60)
        self.send_response(int(status) if self.path == "/b" else 200)
        self.end_headers()
        self.wfile.write(b" ".join(told).upper() if "shouts" in how else b" ".join(told))
        while "drips" in how:
            self.wfile.write(b".")
            time.sleep(0.05)
    def log_message(self, *details): pass
ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
"""


@pytest.fixture
def port():
    return free_ports(1)[0]


def incident(samerun, status=500, name="run.cassette", turns=True, shared=""):
    """A failed request for /b, after one for /a if there are turns, beside another session's call."""
    calls = [call("http://tool.test/a", "one", turn=1)] if turns else []
    calls += [
        call("http://tool.test/b", "two", shared=shared),
        call("http://tool.test/config", shared="process"),
        call("http://tool.test/stranger", "private", shared="overlap"),
    ]
    outcome = Outcome(
        failed=True,
        earlier=(call("http://desk.test/a", "one"),) if turns else (),
        ingress=call("http://desk.test/b", "one two" if turns else "two", status),
    )
    with (samerun.folder / name).open("wb") as file:
        lines.write(file, Cassette(Run("run-1", labels={"order": "7"}), calls, outcome))
    return name


def service(port, words):
    return python(SERVICE, port, *words.split())


def test_turns_are_sent_in_order_and_the_run_is_written_with_only_its_own_calls(samerun, port):
    flags = [f"--trigger=localhost:{port}", "--report=report.json"]
    done = samerun("replay", incident(samerun), *flags, "-o", "own.cassette", "--", *service(port, "500 worker"))
    assert done.returncode == 0, done.stderr
    assert "at turn 2 of 2 the service answered 500, as in the recording" in done.stderr
    assert samerun.json("report.json")["answer"]["failed"] is True
    own = files.read(samerun.folder / "own.cassette", None)
    assert sorted(one.request.path for one in own.calls) == ["/a", "/b", "/config"]
    worker = (samerun.folder / "worker").read_text().strip()
    until(lambda: subprocess.run(["ps", "-ostat=", "-p", worker], capture_output=True).stdout[:1] in (b"", b"Z"))
    assert samerun("replay", "own.cassette", *flags, "--", *service(port, "500")).returncode == 0


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("500 shouts", "answer to turn 1 of 2"),
        ("500 hangs", "gave no answer within 1 s"),
        ("500 drips", "did not finish its answer within 1 s"),
        ("500 strays", "tool.test/other"),
    ],
)
def test_a_service_that_does_otherwise_diverges_and_nothing_is_written(samerun, port, how, said):
    flags = [f"--trigger=localhost:{port}", "-o", "own.cassette"]
    if "within" in said:
        flags.append("--answer-timeout=1")
    done = samerun("replay", incident(samerun), *flags, "--", *service(port, how))
    assert (done.returncode, said in done.stderr) == (99, True), done.stderr
    assert not (samerun.folder / "own.cassette").exists()


def test_the_output_is_never_the_input_nor_in_its_store(samerun):
    (samerun.folder / "store/full").mkdir(parents=True)
    name = incident(samerun, name=f"store/full/29990101T000000Z-{'0' * 16}-{'0' * 12}-failed-60s.cassette")
    for output, code in ((name, 2), ("store/own.cassette", 125)):
        done = samerun("replay", name, "-o", output, "--", "echo", "ran")
        assert (done.returncode, done.stdout) == (code, "")


@pytest.mark.parametrize(
    ("status", "candidate", "flags", "verdict", "note"),
    [
        (500, "200", [], "fixed", "the candidate passed 1 of 1"),
        (500, "500", [], "still-failing", "answered 500"),
        (500, "200 shouts", ["--config=rules.yaml"], "still-failing", "fail_if"),
        (500, "200 dies", [], "error", "| no database"),
        (200, "200 shouts", [], "needs-expect", "give --expect"),
        (200, "200 shouts", ["--expect=TWO"], "fixed", ""),
        (200, "200 shouts", ["--expect=(?i)two"], "not-reproduced", "cannot tell a fix"),
    ],
)
def test_compare_judges_the_candidates_answer(samerun, port, status, candidate, flags, verdict, note):
    (samerun.folder / "rules.yaml").write_text("ingress: {fail_if: [{body: TWO}]}")
    arms = ["--baseline", shlex.join(service(port, str(status))), "--candidate", shlex.join(service(port, candidate))]
    flags = [*flags, "--repeat=1", f"--trigger=localhost:{port}", "--report=report.json"]
    done = samerun("compare", incident(samerun, status), *arms, *flags)
    assert samerun.json("report.json")["cassettes"][0]["verdict"] == verdict, done.stderr
    assert (done.returncode, note in done.stderr) == (0 if verdict == "fixed" else 99, True), done.stderr


@pytest.mark.parametrize("flag", ["--no-seal", "--preload=json"])
def test_in_a_suite_each_cassette_has_its_own_verdict(samerun, port, flag):
    names = [incident(samerun, name="a.cassette"), incident(samerun, 503, name="b.cassette")]
    names += [samerun.cassette("http://tool.test/", name="c.yaml"), incident(samerun, name="d.cassette", turns=False)]
    samerun("test", *names, flag, f"--trigger=localhost:{port}", "--report=report.json", "--", *service(port, "500"))
    verdicts = [entry["verdict"] for entry in samerun.json("report.json")["cassettes"]]
    assert verdicts == ["passed", "diverged", "error", "passed"]


def test_before_runs_ahead_of_each_replay_and_says_why_it_failed(samerun):
    names = [samerun.cassette(name=name) for name in ("a.yaml", "b.yaml")]
    assert samerun("test", *names, "--before=echo before >> log", "--", "sh", "-c", "echo agent >> log").returncode == 0
    assert (samerun.folder / "log").read_text().split() == ["before", "agent", "before", "agent"]
    done = samerun("replay", names[0], "--before=echo no such table; exit 3", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "exited 3" in done.stderr and "| no such table" in done.stderr


def test_a_sealed_agent_reaches_only_the_allowed_port(samerun):
    agent = """
import socket, sys
with socket.create_connection(("localhost", sys.argv[1])) as database:
    database.sendall(b"select")
    database.shutdown(socket.SHUT_WR)
    print(database.makefile().read(), socket.socket().connect_ex(("127.0.0.1", int(sys.argv[2]))) != 0)
"""

    def answer():
        with database.accept()[0] as client, client.makefile("rb") as asked:
            client.sendall(asked.read().upper())

    with socket.create_server(("127.0.0.1", 0)) as database, socket.create_server(("127.0.0.1", 0)) as other:
        threading.Thread(target=answer, daemon=True).start()
        allowed, closed = database.getsockname()[1], other.getsockname()[1]
        flags = [f"--allow-port={allowed}", "--report=report.json"]
        done = samerun("replay", samerun.cassette(), *flags, "--", *python(agent, allowed, closed))
    report = samerun.json("report.json")
    assert done.stdout == f"SELECT {report['sealed']}\n", done.stderr
    assert (report["allowed_ports"], f"port {allowed}" in done.stderr) == ([allowed], True)


@pytest.mark.parametrize("shared", ["", "overlap"])
def test_a_fork_keeps_the_way_to_its_step_and_stores_the_new_answer(samerun, services, port, shared):
    services.routes["/b"] = lambda handler: handler.reply(b"live")
    flags = [f"--trigger=localhost:{port}", "--at=2", "-o", "fork.cassette"]
    done = samerun("fork", incident(samerun, shared=shared), *flags, "--", *service(port, "200"))
    assert done.returncode == 0, done.stderr
    outcome = files.read(samerun.folder / "fork.cassette", None).outcome
    assert ([turn.response.body for turn in outcome.turns], outcome.failed) == ([b"one", b"one live"], False)
    assert len(services.seen) == 1
    assert samerun("replay", "fork.cassette", flags[0], "--", *service(port, "200")).returncode == 0


def test_drift_leaves_out_another_sessions_calls(samerun, services, port):
    flags = [f"--trigger=localhost:{port}", "--report=report.json"]
    samerun("drift", incident(samerun, shared="overlap"), *flags, "--", *service(port, "500"))
    calls = samerun.json("report.json")["cassettes"][0]["calls"]
    assert [one["call"] for one in calls] == ["GET tool.test/a", "GET tool.test/b", "GET tool.test/config"]
    assert len(services.seen) == 3


def test_the_plugin_gives_a_test_its_runs_labels_and_requests(tmp_path):
    asked = Call(request("http://desk.test/chat?x=1", "hi", content_length="2", x_tenant="t"), Response(500))
    outcome = Outcome(earlier=(call("http://desk.test/a"),), ingress=asked)
    with (tmp_path / "run.cassette").open("wb") as file:
        lines.write(file, Cassette(Run("run-1", labels={"order": "7"}), [], outcome))
    (tmp_path / "test_desk.py").write_text("""
import pytest
@pytest.mark.samerun("run.cassette")
def test_it(samerun_run):
    assert samerun_run.labels == {"order": "7"}
    assert samerun_run.request == ("POST", "/chat?x=1", {"x-tenant": "t"}, b"hi")
    assert [turn.url for turn in samerun_run.earlier] == ["/a"]
""")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout


def test_a_services_run_with_no_trigger_says_so_before_its_command_starts(samerun):
    done = samerun("replay", incident(samerun), "--", "sh", "-c", "echo started >&2")
    assert done.stderr.index("add --trigger") < done.stderr.index("started")
