"""The `mcp` client with a real `mcp` server in a subprocess, whose environment that client empties."""

import pytest

from samerun.agent import library
from samerun_cassettes.formats import files

pytestmark = [pytest.mark.agents, pytest.mark.skipif(bool(library.why_absent()), reason="needs the preloaded library")]

SERVER = """
import sys, urllib.request
from mcp.server.mcpserver import MCPServer
server = MCPServer("policy", log_level="ERROR")
@server.tool()
def look_up(order: str) -> str:
    return f"{order}: {urllib.request.urlopen(f'{sys.argv[1]}/{order}').status}"
server.run()
"""
AGENT = """
import asyncio, sys
from mcp import Client, StdioServerParameters
async def main(url, *orders):
    async with Client(StdioServerParameters(command=sys.executable, args=["policy_server.py", url])) as client:
        await client.list_tools()
        results = await asyncio.gather(*[client.call_tool("look_up", {"order": order}) for order in orders])
    print(*[result.content[0].text for result in results])
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def agent(agents, services, tmp_path):
    (tmp_path / "policy_server.py").write_text(SERVER)
    (tmp_path / "agent.py").write_text(AGENT)
    return ["--", agents / "bin/python", "agent.py", f"http://127.0.0.1:{services.port}"]


def test_an_agent_replays_with_its_server_deleted_and_a_changed_call_diverges(samerun, agent, tmp_path):
    (tmp_path / "samerun.yaml").write_text("commands: {policy: '*policy_server.py*'}")
    recorded = samerun("record", "-o", "run.cassette", *agent, "a", "b")
    assert recorded.stdout == "a: 200 b: 200\n", recorded.stderr
    assert {call.request.host for call in files.read(tmp_path / "run.cassette", None).calls} == {"policy"}
    (tmp_path / "policy_server.py").unlink()
    replayed = samerun("replay", "run.cassette", *agent, "a", "b")
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr
    changed = samerun("replay", "run.cassette", *agent, "a", "c")
    assert changed.returncode == 99
    assert "$.params.arguments.order" in changed.stderr


def test_with_no_rule_the_servers_own_calls_are_recorded_and_the_rule_is_suggested(samerun, agent, tmp_path):
    recorded = samerun("record", "-o", "run.cassette", *agent, "a")
    assert recorded.stdout == "a: 200\n", recorded.stderr
    assert [call.request.path for call in files.read(tmp_path / "run.cassette", None).calls] == ["/a"]
    assert "*policy_server.py*" in recorded.stderr
