"""Clients record and replay with no setting, whether or not they read the proxy variables. One agent runs them all."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samerun.agent import library
from samerun_cassettes.formats import files
from tests.clients.small_network import IN_DNS, IN_HOSTS
from tests.harness.commands import SAMERUN
from tests.harness.seals import needs_seal

pytestmark = [pytest.mark.agents, needs_seal]

SOURCES = Path(__file__).with_name("agents")
CLIENTS = ("http_client", "urllib3", "aiohttp", "aiodns", "node", "bun", "java", "wget", "curl")
# A user with no capability, who can still read this checkout wherever it is.
ORDINARY = ("unshare", "--map-user=1000", "--map-group=1000")


@pytest.fixture(scope="module")
def clients(agents, tmp_path_factory):
    """The start of a command line for each, which takes a body and then URLs."""
    if why := library.why_absent():
        pytest.skip(why)
    bun = min(agents.glob("node_modules/@oven/*/bin/bun"), key=lambda path: len(str(path)), default="bun")
    if missing := [one for one in ("node", "javac", "wget", "curl", "ip", "nsenter", bun) if not shutil.which(one)]:
        pytest.skip(f"{missing[0]} is not installed")
    classes = tmp_path_factory.mktemp("java")
    subprocess.run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, SOURCES / "Agent.java"], check=True)
    python = [agents / "bin/python", SOURCES / "direct_agent.py"]

    def each_url(command):
        return ["sh", "-c", f'for url; do {command} "$url" && echo || exit; done']

    return {name: [*python, name] for name in ("http_client", "urllib3", "aiohttp")} | {
        "aiodns": ["env", f"PYTHONPATH={agents / 'aiodns'}", *python, "aiodns"],
        "node": ["node", SOURCES / "fetch_agent.mjs"],
        "bun": [bun, SOURCES / "fetch_agent.mjs"],
        "java": ["java", "-XX:TieredStopAtLevel=1", "-cp", classes, "Agent"],
        "wget": each_url('wget -nv -O- --tries=1 --post-data "$0"'),
        "curl": each_url('env -i curl -sS --data "$0"'),
    }


class Network:
    def __init__(self, folder, process, clients):
        self.folder, self._process, self._clients = folder, process, clients
        self._pid, self.port = map(int, process.stdout.readline().split())

    def connections(self):
        print(file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def agent(self, origins, names=CLIENTS, page=1):
        lines = [
            [*self._clients[name], json.dumps({name: page}), *[f"{one}/{name}" for one in origins]] for name in names
        ]
        return ["sh", "-c", "\n".join(shlex.join(map(str, line)) for line in lines)]

    def samerun(self, *arguments, user=(), env=None):
        enter = ["nsenter", f"--target={self._pid}", "--net", "--mount", f"--wd={self.folder}"]
        enter += ["--user", "--preserve-credentials"] * (os.geteuid() != 0)
        variables = os.environ | {"SSL_CERT_FILE": str(self.folder / "ca.pem")} | (env or {})
        command = [*enter, *user, SAMERUN, *arguments]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=180)

    def record(self, name, origins, names=CLIENTS, **options):
        live = self.samerun("record", "-o", name, "--", *self.agent(origins, names), **options)
        calls = files.read(self.folder / name, None).calls
        wanted = [(f"{origin}/{client}", 200) for client in names for origin in origins]
        assert [(call.request.url, call.response and call.response.status) for call in calls] == wanted, live.stderr
        assert len(live.stdout.splitlines()) == len(wanted), live.stderr
        return live.stdout

    def replay(self, name, origins, *flags, names=CLIENTS, **options):
        before = self.connections()
        again = self.samerun("replay", name, *flags, "--", *self.agent(origins, names), **options)
        assert (again.returncode, self.connections()) == (0, before), again.stderr
        return again.stdout


@pytest.fixture(scope="module")
def network(clients, tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    command = [sys.executable, "-m", "tests.clients.small_network", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        yield Network(folder, process, clients)


def origins_of(*hosts):
    return [f"{scheme}://{host}" for host in hosts for scheme in ("https", "http")]


@pytest.fixture(scope="module")
def recorded(network):
    origins = origins_of(IN_DNS, f"{IN_HOSTS}:{network.port}", f"localhost:{network.port}")
    return origins, network.record("direct.cassette", origins)


def test_every_client_replays_by_dns_by_the_hosts_file_and_on_localhost(network, recorded):
    origins, output = recorded
    assert network.replay("direct.cassette", origins) == output


@pytest.mark.parametrize("name", CLIENTS)
def test_a_changed_request_diverges(network, recorded, name):
    network.samerun("replay", "direct.cassette", "--report=miss.json", "--", *network.agent(recorded[0][:1], [name], 2))
    divergence = json.loads((network.folder / "miss.json").read_text())["divergence"]
    assert divergence["kind"] == "changed"
    assert f"$.{name}" in [difference["path"] for difference in divergence["differences"]]


def test_an_ordinary_user_records_behind_a_gateway_and_replays_with_or_without_a_seal(network):
    origins, gateway = origins_of("unlisted.test"), f"http://127.0.0.1:{network.port}"
    output = network.record(
        "gateway.cassette", origins, user=ORDINARY, env={"HTTPS_PROXY": gateway, "HTTP_PROXY": gateway}
    )
    for seal in ("--seal", "--no-seal"):
        assert network.replay("gateway.cassette", origins, seal, user=ORDINARY) == output
