import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from samerun.agent import library
from samerun.doctor import advice
from samerun.doctor.examine import Observations
from samerun.doctor.runtimes import Runtime, runtime_of
from samerun.intercept.attempts import Address
from samerun_cassettes.model import Uncaptured
from tests.harness.commands import fetch, python

AGENTS = Path(__file__).parents[2] / ".venv-agents" / "bin"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{Path(program).name} is not installed")


@pytest.fixture
def doctor(samerun, services):
    def doctor(*command, intercept=False, **options):
        done = samerun("doctor", *([] if intercept else ["--no-intercept"]), "--", *command, **options)
        if "cannot be sealed" in done.stderr:
            pytest.skip("network namespaces are not allowed here")
        assert services.connections == 0
        return done

    return doctor


def test_traffic_that_arrives_is_listed_and_gets_the_doctors_599(doctor, services, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('my own sitecustomize')")
    local = f"localhost:{services.port}"
    agent = fetch("https://model.test/", f"https://model.test/v1 {'x' * 100_000}", f"http://{local}/")
    done = doctor(*agent, env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert f"arrived: model.test (2 requests)\nsamerun: arrived: {local} (1 request)" in done.stderr
    assert len(re.findall(r"599 .*samerun doctor", done.stdout)) == 3
    assert "my own sitecustomize" in done.stdout


def test_with_the_library_only_what_a_recording_would_miss_is_a_finding(doctor, services, samerun):
    if why := library.why_absent():
        pytest.skip(why)
    (samerun.folder / "tools.py").write_text("""print('{"result":{"serverInfo":{}}}', flush=True); open(0).read()""")
    agent = """
import http.client, socket, subprocess, sys
server = subprocess.Popen([sys.executable, "tools.py"], stdin=-1, stdout=-1)
server.stdout.readline()
for client in (http.client.HTTPSConnection("bare.test"), http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))):
    client.request("GET", "/")
    client.getresponse()
database = socket.create_connection(("db.test", 5432))
database.sendall(bytes(8))
database.recv(1)
server.communicate()
"""
    done = doctor(*python(agent, services.port), intercept=True)
    assert (done.returncode, done.stderr.count("arrived: "), "around" in done.stderr) == (99, 2, False), done.stderr
    assert re.search(r"not HTTP: db.test:5432\n  remedy: .*--allow-port 5432", done.stderr)
    assert '\n    commands: {tools: "*tools.py*"}\n' in done.stderr
    (samerun.folder / "samerun.yaml").write_text('commands: {tools: "*tools.py*"}')
    assert "commands:" not in doctor(*python(agent, services.port), intercept=True).stderr


def test_with_the_library_what_still_goes_around_is_put_down_to_a_static_program():
    seen = Observations({}, ("a.test",), (), [Address("b.test", 443)], 0, True, (Uncaptured("static", "gh"),))
    around, untrusted = advice.problems(seen, Runtime("java"), "ca.pem")
    assert around.what.endswith("b.test:443, perhaps from gh")
    assert "-D" not in "".join(around.remedies + untrusted.remedies)


def test_each_python_client_that_fails_is_named_though_its_error_is_swallowed(doctor, services):
    agent = """
import certifi, contextlib, httpx, requests, sys, urllib3
for call in (
    lambda: requests.get("https://good.test/"),
    lambda: requests.get("https://pinned.test/", verify=certifi.where()),
    lambda: urllib3.request("GET", "https://bare.test/", retries=False),
    lambda: httpx.get(f"http://127.0.0.1:{sys.argv[1]}/", trust_env=False),
):
    with contextlib.suppress(Exception):
        call()
"""
    done = doctor(*python(agent, services.port))
    assert done.returncode == 99
    assert "arrived: good.test" in done.stderr
    assert re.search(r"around the proxy: bare.test:443 \(urllib3\)\n  remedy: .*ProxyManager", done.stderr)
    assert re.search(rf"machine: 127.0.0.1:{services.port} \(httpx\)\n  remedy: .*trust_env=False", done.stderr)
    assert re.search(r"certificate for pinned.test\n  remedy: .*certifi", done.stderr)


def test_the_remedies_for_python_work_and_the_agents_own_server_is_no_fault(doctor):
    agent = """
import certifi, httpx, os, requests, socket, urllib3
requests.get("https://pinned.test/", verify=os.environ.get("SSL_CERT_FILE") or certifi.where())
urllib3.ProxyManager(os.environ["HTTPS_PROXY"]).request("GET", "https://bare.test/")
httpx.Client(transport=httpx.HTTPTransport(proxy=os.environ.get("HTTPS_PROXY"))).get("https://own.test/")
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
"""
    done = doctor(*python(agent))
    assert (done.returncode, done.stderr.count("arrived: ")) == (0, 3), done.stderr


@needs(AGENTS / "python")
def test_aiohttp_is_told_to_trust_the_environment(doctor):
    agent = """
import aiohttp, asyncio
async def main():
    for host, trust in (("trusting", True), ("default", False)):
        async with aiohttp.ClientSession(trust_env=trust) as session:
            await session.get(f"https://{host}.test/")
asyncio.run(main())
"""
    done = doctor(AGENTS / "python", "-c", agent)
    assert "arrived: trusting.test" in done.stderr
    assert re.search(r"default.test:443 \(aiohttp\)\n  remedy: .*trust_env=True", done.stderr)


@needs("curl")
def test_a_program_that_is_gone_at_once_is_named_by_its_address(doctor):
    done = doctor("curl", "-s", "--noproxy", "*", "https://tool.test/")
    assert done.returncode == 99
    assert re.search(r"went around the proxy: tool.test:443\n  remedy: .*--noproxy", done.stderr)


@pytest.mark.parametrize("node", [pytest.param(one, marks=needs(one)) for one in ("node", AGENTS / "node")])
def test_node_is_judged_by_its_version(doctor, node):
    agent = "fetch('https://a.test/').catch(() => {}); require('https').get('https://b.test/').on('error', () => {})"
    done = doctor(node, "-e", f"{agent}.on('response', r => r.resume())")
    if subprocess.run([node, "--use-env-proxy", "-e", ""], capture_output=True).returncode == 0:
        assert (done.returncode, done.stderr.count("arrived: ")) == (0, 2), done.stderr
    else:
        version = subprocess.check_output([node, "--version"], text=True).strip("v\n")
        assert done.returncode == 99
        assert f"Node {version} does not send" in done.stderr


@needs("javac")
def test_java_arrives_once_both_remedies_are_pasted(doctor, tmp_path):
    (tmp_path / "Agent.java").write_text(
        "class Agent { public static void main(String[] a) throws Exception {"
        '((java.net.HttpURLConnection) new java.net.URL("https://tool.test/").openConnection()).getResponseCode(); } }'
    )
    subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "Agent.java"], cwd=tmp_path, check=True)
    shell = re.search(r"    (sh -c .*) ARGUMENTS", doctor("java", "Agent").stderr)[1]
    untrusted = doctor("sh", "-c", f"{shell} Agent").stderr
    subprocess.run(re.search(r"    (keytool .*)", untrusted)[1], shell=True, cwd=tmp_path, check=True)
    done = doctor("sh", "-c", f"{shell} {re.search('give java (.*):', untrusted)[1]} Agent")
    assert done.returncode == 0, done.stderr


def test_an_agent_that_calls_nothing_is_a_finding(doctor):
    done = doctor("sh", "-c", 'read word; echo "$word"; exit 3', input="typed\n")
    assert (done.returncode, done.stdout) == (99, "typed\n")
    assert "none went around the proxy\n  remedy: the agent exited 3" in done.stderr


def test_a_command_that_cannot_be_run_has_the_shells_exit_code(samerun, tmp_path):
    (tmp_path / "plain").touch()
    assert [samerun("doctor", "--", name).returncode for name in ("./absent", "./plain")] == [127, 126]


def test_where_it_cannot_seal_the_agent_runs_only_if_asked(services, tmp_path):
    refusing = """
from samerun.agent import namespace
from samerun.cli import main
def refuse(): raise PermissionError(1, "Operation not permitted")
namespace.unshare = refuse
main()
"""
    agent = python(f"import urllib3; urllib3.request('GET', 'http://127.0.0.1:{services.port}/')")

    def run(*flags):
        return subprocess.run(
            python(refusing, "doctor", "--no-intercept", *flags, "--", *agent), capture_output=True, text=True
        )

    refused = run()
    assert (refused.returncode, services.connections) == (125, 0)
    assert "--no-seal" in refused.stderr
    asked = run("--no-seal")
    assert (asked.returncode, services.connections) == (99, 1)
    assert "not sealed" in asked.stderr
    assert f"127.0.0.1:{services.port} (urllib3)" in asked.stderr


def test_a_runtime_is_told_by_a_scripts_first_line_or_a_go_binarys_mark(tmp_path):
    for content, name in ((b"#!/usr/bin/env python3\n", "python"), (b"\x7fELF\xff Go buildinf:", "go"), (b"", "")):
        (tmp_path / "agent").write_bytes(content)
        assert runtime_of([os.fspath(tmp_path / "agent")]).name == name


def test_go_is_told_about_loopback():
    (found,) = advice.problems(
        Observations({"model.test": 1}, (), (), [Address("127.0.0.1", 8000)], 0), Runtime("go"), "ca.pem"
    )
    assert "not for localhost" in found.remedies[0]
