import os
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from examples.claims import agent
from examples.claims.standins.gateway import Gateway
from samerun.agent import environment
from samerun_cassettes.config import Config
from samerun_cassettes.store import sources
from tests.harness.commands import free_ports, python, until

# Calls a tool with the path and the ids that it was asked with. Its arguments are its port, status and answer.
SERVICE = """
import sys, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        names = {"/a": ["x-samerun-run"], "/b": ["traceparent"]}.get(self.path, [])
        passed = {name: self.headers[name] for name in names}
        urllib.request.urlopen(urllib.request.Request("http://tool.test" + self.path, headers=passed)).read()
        self.send_response(int(sys.argv[2]) if self.headers["authorization"] in (None, "Bearer real") else 401)
        self.end_headers()
        self.wfile.write(sys.argv[3].encode())
    def log_message(self, *details): pass
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def port():
    return free_ports(1)[0]


@contextmanager
def behind(proxy, command, port, **variables):
    """Runs a service behind the proxy's ingress, whose URL it gives."""

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    through = environment.variables(int(proxy.url.rpartition(":")[2]), proxy.process.certificate)
    service = subprocess.Popen(command, env=os.environ | variables | through, stderr=subprocess.DEVNULL)
    try:
        until(is_listening)
        yield re.search(r"ingress on (\S+)", proxy.log())[1]
    finally:
        service.kill()
        service.wait()


def test_the_example_fails_as_a_service_and_is_reproduced_from_its_cassette_alone(serve, samerun, tmp_path, port):
    command = [sys.executable, agent.__file__, "--serve", str(port)]
    with Gateway(tmp_path / "world") as world:
        proxy = serve("--sample=0", f"--ingress=0=http://127.0.0.1:{port}", env=world.environment)
        provider = {name: value for name, value in world.environment.items() if name.startswith("ANTHROPIC")}
        with behind(proxy, command, port, **provider) as url:
            assert httpx.post(f"{url}/triage/CLM-10001").status_code == 200
            assert httpx.post(f"{url}/triage/CLM-91077").status_code == 500
        (run,) = proxy.stop()
    assert (len(run.calls), run.outcome.failed, run.outcome.inexact) == (9, True, "")
    assert b"negative payout -1608.25" in run.outcome.ingress.response.body

    for name in sources.find([proxy.store], Config()):
        result = samerun("replay", name, f"--trigger=http://127.0.0.1:{port}", "--", *command, env=provider)
        assert result.returncode == 0, result.stderr
        assert "answered 500, as in the recording" in result.stderr and "played 9 of 9" in result.stderr


def test_overlapping_requests_are_exact_only_where_the_service_passes_an_id_on(serve, services, port):
    together = threading.Barrier(2, timeout=30)
    for name in "abcd":
        services.routes[f"/{name}"] = lambda handler: (together.wait(), handler.reply())
    proxy = serve("--sample=0", f"--ingress=0=http://127.0.0.1:{port}")
    trace = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    with behind(proxy, python(SERVICE, port, 500, ""), port) as url, ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda path, headers: httpx.get(url + path, headers=headers),
                ["/a", "/b"],
                [{"x-samerun-run": "a"}, trace],
            )
        )
        first = pool.submit(httpx.get, f"{url}/c")
        until(lambda: len(services.seen) == 3)
        httpx.get(f"{url}/d")
        first.result()
    runs = {
        run.outcome.ingress and run.outcome.ingress.request.path: (
            [call.shared + call.request.path for call in run.calls],
            bool(run.outcome.inexact),
        )
        for run in proxy.stop()
    }
    assert runs == {
        "/a": (["/a"], False),
        "/b": (["/b"], False),
        "/c": (["/c", "overlap/d"], True),
        "/d": (["overlap/d"], True),
    }


@pytest.mark.parametrize(
    ("flags", "status", "body", "code", "said"),
    [
        (["--no-seal"], 500, '{"at": "now", "error": "no"}', 0, "as in the recording"),
        ([], 500, '{"error": "yes"}', 99, '$.error was "no", is now "yes"'),
        ([], 200, '{"error": "no"}', 99, "status was 500, is now 200"),
        (["--trigger-header=authorization: Bearer wrong"], 500, '{"error": "no"}', 99, "--trigger-header"),
    ],
)
def test_a_trigger_compares_the_answer_under_the_hosts_rules(samerun, port, flags, status, body, code, said):
    ingress = {
        "request": {"url": "http://agent.test/job"},
        "response": {"status": 500, "json": {"at": 1, "error": "no"}},
    }
    name = samerun.cassette("http://tool.test/job", outcome={"ingress": ingress})
    (samerun.folder / "samerun.yaml").write_text("hosts: {agent.test: {ignore: [$.at]}}")
    result = samerun("replay", name, f"--trigger=localhost:{port}", *flags, "--", *python(SERVICE, port, status, body))
    assert (result.returncode, said in result.stderr) == (code, True), result.stderr


def test_a_trigger_that_cannot_be_sent_says_why(samerun, port):
    ingress = {"request": {"url": "http://agent.test/"}, "response": {"body": "ok"}}
    name, trigger = samerun.cassette("http://tool.test/", outcome={"ingress": ingress}), f"--trigger=localhost:{port}"
    assert "exited 1 before it listened" in samerun("replay", name, trigger, "--", "false").stderr
    with socket.create_server(("127.0.0.1", port)):
        assert "in use already" in samerun("replay", name, trigger, "--no-seal", "--", "sleep", "30").stderr
    assert (
        "no ingress request" in samerun("replay", samerun.cassette("http://tool.test/"), trigger, "--", "true").stderr
    )
