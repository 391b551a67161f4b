"""The `mcp` client against a real `mcp` server, over streamable HTTP."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from samerun.agent.environment import PROXY_VARIABLES

pytestmark = pytest.mark.agents

SOURCES = Path(__file__).with_name("agents")
TOOLS = ["count", "announce", "confirm"]
REPEATS = int(os.environ.get("MCP_REPEATS", 2))


class Server:
    def __init__(self, agents):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            command = [agents / "bin/python", SOURCES / "mcp_server.py", str(listener.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[listener.fileno()])

    def freeze(self):
        """As good as stopped, and spares the next test the seconds that a new server takes to start."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@contextmanager
def _ended(process):
    with process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def started(agents):
    server = Server(agents)
    with _ended(server.process):
        yield server


@pytest.fixture
def server(started):
    started.thaw()
    return started


class ClientError(Exception):
    pass


@pytest.fixture(scope="module")
def client(agents):
    """Runs a scenario of mcp_agent.py, with this process's proxy."""
    command = [agents / "bin/python", SOURCES / "mcp_agent.py"]
    with _ended(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)) as process:

        def client(scenario, url, upto=3, **options):
            environment = {name: os.environ[name] for name in PROXY_VARIABLES}
            order = {"scenario": scenario, "url": url, "upto": upto, "environment": environment, **options}
            print(json.dumps(order), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            if "error" in answer:
                raise ClientError(answer["error"])
            return answer["result"]

        yield client


def counted(upto):
    return [f"counted to {upto}", list(range(1, upto + 1))]


@pytest.mark.parametrize("attempt", range(REPEATS))  # the client races itself, in the recording as in the replay
@pytest.mark.parametrize(
    ("scenario", "path", "expected"),
    [
        ("discover", "/mcp", [TOOLS, counted(3)]),
        ("session", "/mcp", [TOOLS, counted(3)]),
        ("session", "/json", [TOOLS, ["counted to 3", []]]),
        ("parallel", "/mcp", [counted(1), counted(2), counted(3)]),
        ("brief", "/mcp", "tools"),
        ("two_sessions", "/mcp", [[TOOLS, counted(3)], [TOOLS, counted(4)]]),
        ("listen", "/mcp", ["agreed: True", "notifications/tools/list_changed"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scenario_replays(server, client, replayed, scenario, path, expected, attempt):
    assert replayed(lambda: client(scenario, server.url + path), server.freeze) == expected


def test_answers_and_progress_carry_the_ids_that_the_replay_sent(server, client, replayed):
    first_ids = iter([1, 9001])
    seen = replayed(lambda: client("session", f"{server.url}/mcp", first_id=next(first_ids)), server.freeze)
    assert seen == [TOOLS, counted(3)]


@pytest.mark.parametrize("scenario", ["discover", "session"])
def test_a_changed_argument_diverges_and_the_client_shows_why(server, client, replayed, diverged, scenario):
    replayed(lambda: client(scenario, f"{server.url}/mcp"), server.freeze)
    divergence, error = diverged(lambda: client(scenario, f"{server.url}/mcp", 4), ClientError)
    assert divergence.summary == "$.params.arguments.upto was 3, is now 4"
    assert str(error).startswith("MCPError(")
    assert divergence.message in str(error)


def test_a_changed_reply_to_the_server_diverges(server, client, replayed, diverged):
    replayed(lambda: client("listen", f"{server.url}/mcp"), server.freeze)
    divergence, _ = diverged(lambda: client("listen", f"{server.url}/mcp", 0), ClientError)
    assert divergence.summary == "$.result.content.agreed was true, is now false"


def test_a_session_replays_under_the_command(agents, server, by_command):
    command = [agents / "bin/python", SOURCES / "mcp_agent.py", "session", f"{server.url}/mcp", "3"]
    output, _ = by_command(command, "4", "$.params.arguments.upto", server.freeze)
    assert json.loads(output) == [TOOLS, counted(3)]
