"""What a recording does not capture is named, and the agent's own servers are left alone."""

import asyncio
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

from samerun.intercept import binaries, mcp_servers
from samerun.intercept.attempts import Attempts
from samerun.intercept.own_servers import OwnServers
from samerun.intercept.policy import Policy
from samerun.reports import uncaptured
from samerun_cassettes.config import Config
from samerun_cassettes.model import Uncaptured
from tests.harness.commands import free_ports, python
from tests.harness.seals import needs_seal
from tests.proxy.intercept.test_connections import noted, recorded

OWN_SERVERS = """
import http.client, http.server, os, socket, threading, urllib.request
class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\ncontent-length: %d\\r\\n\\r\\n%s" % (len(body), body.upper()))
server = http.server.ThreadingHTTPServer(("", 0), Echo)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/", b"one").read())
proxy = os.environ["HTTP_PROXY"].removeprefix("http://")
kept = http.client.HTTPConnection(proxy)
for host in (f"127.0.0.1:{server.server_port}", "tool.test", f"127.0.0.1:{server.server_port}"):
    kept.request("POST", f"http://{host}/", b"two")
    print(kept.getresponse().read())
raw, tunnel = socket.create_server(("127.0.0.1", 0)), http.client.HTTPConnection(proxy)
tunnel.set_tunnel(*raw.getsockname())
tunnel.send(b"\\x16\\x03 is not opened")
accepted = raw.accept()[0]
accepted.sendall(accepted.recv(99))
print(tunnel.sock.recv(99))
"""


@needs_seal
def test_what_a_client_sends_its_own_server_through_the_proxy_passes_unrecorded(samerun):
    live = samerun("record", "--", *python(OWN_SERVERS))
    lines = live.stdout.splitlines()
    assert lines[:2] + lines[3:] == ["b'ONE'", "b'TWO'", "b'TWO'", r"b'\x16\x03 is not opened'"], live.stderr
    assert [call.request.url for call in recorded(samerun).calls] == ["http://tool.test/"]
    replayed = samerun("replay", "run.cassette", "--", *python(OWN_SERVERS))
    assert (replayed.returncode, replayed.stdout) == (0, live.stdout), replayed.stderr
    assert "warning" not in live.stderr + replayed.stderr


@needs_seal
@pytest.mark.parametrize("flag", ["--no-seal", "--allow-port={}"])
def test_a_port_that_the_agent_shares_with_a_real_service_is_no_way_to_go_live(samerun, services, flag):
    agent = """
import socket, sys, urllib.request
own = socket.create_server(("127.0.0.2", int(sys.argv[1])))
urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[1]}/")
"""
    cassette = samerun.cassette("https://tool.test/", samerun=2, defaults=2)
    done = samerun("replay", cassette, flag.format(services.port), "--", *python(agent, services.port))
    assert (done.returncode, "unknown-host" in done.stderr, services.connections) == (99, True, 0), done.stderr


STATIC = r"""
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    if (count < 2) return 0;
    int is_direct = atoi(words[1]), port = is_direct ?: atoi(strrchr(getenv("HTTP_PROXY"), ':') + 1);
    struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int line = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(line, (void *)&to, sizeof to)) return 1;
    if (is_direct) return usleep(500000);
    dprintf(line, "GET http://tool.test/ HTTP/1.1\r\nhost: tool.test\r\nconnection: close\r\n\r\n");
    for (char byte; read(line, &byte, 1) > 0;);
}
"""


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    if subprocess.run("cc -static -xc -o obeys -", shell=True, cwd=folder, input=STATIC.encode()).returncode:
        pytest.skip("no static program can be built here")
    for name in ("direct", "quiet"):
        shutil.copy(folder / "obeys", folder / name)
    return folder


@needs_seal
def test_a_static_program_is_named_only_if_it_went_round_the_proxy_or_may_have(samerun, services, static):
    agent = ["sh", "-c", f"PATH={static}:/sbin; obeys proxy; ldconfig -V; quiet; direct {services.port}"]
    live = samerun("record", "--", *agent)
    address = f"localhost:{services.port}"
    assert noted(samerun) == [("bypass", address), ("static", "quiet")], live.stderr
    for done in (live, samerun("show", "run.cassette")):
        assert f"went round the proxy, from direct to {address}" in done.stderr
    replayed = samerun("replay", "run.cassette", "--", *agent)
    assert (replayed.returncode, "as direct did" in replayed.stderr) == (99, True), replayed.stderr


def test_an_agent_that_is_static_itself_is_judged_likewise(samerun, static):
    assert "warning" not in samerun("record", "--", static / "obeys", "proxy").stderr
    assert "quiet has an HTTP client" in samerun("record", "--", static / "quiet").stderr


def test_only_a_whole_static_file_is_out_of_reach(static, tmp_path):
    (tmp_path / "cut").write_bytes((static / "quiet").read_bytes()[:70])
    paths = [static / "quiet", sys.executable, __file__, tmp_path, tmp_path / "cut", tmp_path / "absent"]
    assert [binaries.is_out_of_reach(str(path)) for path in paths] == [True, *[False] * 5]


MCP_CLIENT = """
import subprocess, sys, urllib.request
server = subprocess.Popen([sys.executable, "policy_server.py", "--token", "hunter2"], stdin=-1, stdout=-1)
server.stdout.readline()
urllib.request.urlopen("http://tool.test/").read()
server.communicate()
subprocess.run([sys.executable, "-c", 'print(\\'{"jsonrpc": "2.0", "result": "0x1"}\\')'], stdout=-1)
"""


def test_an_mcp_server_is_named_with_its_rule_and_without_its_arguments(samerun):
    (samerun.folder / "policy_server.py").write_text(
        "import os; moved = os.dup(1); os.dup2(2, 1)\n"  # as the official server does
        """os.write(moved, b'{"result":{"protocolVersion":"2025-06-18"},"jsonrpc":"2.0","id":0}\\n'); open(0).read()"""
    )
    rule, agent = 'commands: {policy_server: "*policy_server.py*"}', python(MCP_CLIENT)
    assert rule in samerun("record", "--", *agent).stderr
    assert noted(samerun) == [("mcp", "policy_server.py")]
    replayed = samerun("replay", "run.cassette", "--", *agent)
    assert (replayed.returncode, "ran for real" in replayed.stderr, rule in replayed.stderr) == (0, True, True)


def test_a_port_that_has_passed_from_the_agent_to_another_process_is_no_longer_its_own():
    own = OwnServers(Policy(Config()), Attempts(), None)
    with socket.create_server(("127.0.0.1", 0)) as first:
        address = first.getsockname()
        own.listens(*address)
        assert (own.find("localhost", address[1]), own.find("tool.test", address[1])) == ("127.0.0.1", None)
    with socket.create_server(address):
        assert own.find(*address) is None
        with pytest.raises(ConnectionRefusedError):
            asyncio.run(own.connect(*address))


@pytest.mark.parametrize(
    ("line", "name", "word"),
    [
        ("/venv/bin/python3.13 -u /srv/tools.py hunter2", "tools", "tools.py"),
        ("python -X hunter2 -m mcp_server_git", "mcp_server_git", "mcp_server_git"),
        ("node /usr/bin/npx -y @scope/server-files@1.2 /data", "server_files", "server-files@1.2"),
        ("uvx --token hunter2 mcp-server-time", "mcp_server_time", "mcp-server-time"),
        ("uv --directory /srv run weather.py", "weather", "weather.py"),
        ("docker run -i --rm -e KEY=hunter2 mcp/github", "github", "github"),
        ("/opt/db-server postgres://me:hunter2@db", "db_server", "db-server"),
        ("java -Dkey=hunter2 -jar Tools.jar", "tools", "Tools.jar"),
        ("python -c hunter2", "python_c", "python -c"),
    ],
)
def test_a_rule_names_the_server_and_none_of_its_secrets(line, name, word):
    rule = uncaptured.commands_rule([Uncaptured("mcp", mcp_servers.naming_word(line.split()))])
    assert yaml.safe_load(rule) == {"commands": {name: f"*{word}*"}}


@needs_seal
@pytest.mark.agents
def test_postgres_works_with_tls_and_without_in_a_recording_and_with_its_port_allowed(samerun, tmp_path):
    from examples.desk import postgres

    if not postgres.programs():
        pytest.skip("Postgres is not installed")
    (port,) = free_ports(1)
    with postgres.serving(port) as database:

        def sql(text):
            return subprocess.check_output([database.psql, "-XAt", database.url, "-c", text], text=True).strip()

        data = sql("show data_directory")
        certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        certify += " -keyout server.key -out server.crt && chown --reference=. server.*"
        subprocess.run(certify, shell=True, cwd=data, check=True, capture_output=True)
        sql("alter system set ssl = on")
        sql("select pg_reload_conf(), pg_sleep(0.2)")
        ask = f"{database.psql} -XAt -c 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'"
        url = f"postgresql://desk@localhost:{port}/postgres?sslrootcert={data}/server.crt&sslmode="
        agent = ["sh", "-ec", "; ".join(f"{ask} '{url}{mode}'" for mode in ("verify-full", "disable", "require"))]
        live = samerun("record", "--", *agent)
        assert (live.stdout, f"--allow-port {port}" in live.stderr) == ("t\nf\nt\n", True), live.stderr
        allowed = samerun("replay", "run.cassette", f"--allow-port={port}", "--", *agent)
        assert (allowed.returncode, allowed.stdout) == (0, live.stdout), allowed.stderr
        sealed = samerun("replay", "run.cassette", "--", *agent)
        assert (sealed.returncode, f":{port}, which is not HTTP" in sealed.stderr) == (99, True)
