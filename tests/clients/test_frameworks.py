"""Whole agents, each in a process of its own under the real command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.agents

SOURCES = Path(__file__).with_name("agents")


@pytest.mark.parametrize("name", ["langgraph_agent.py", "pydantic_agent.py"])
def test_a_python_framework_replays_and_shows_a_miss(agents, model, by_command, name):
    output, miss = by_command([agents / "bin/python", SOURCES / name, "Weather?"], "Snow?", "$.messages[0].content")
    assert output == "It is sleet\n"
    assert [seen.host for seen in model.seen] == ["model.test", "tool.test", "model.test"]
    assert re.search(r"Error: .*599.*Replay diverged at step 1", miss.stderr), miss.stderr


def test_a_node_agent_replays_and_shows_a_miss(agents, model, by_command):
    if not (agents / "bin/node").exists():
        pytest.skip("scripts/setup-agents found no Node that can use a proxy")
    command = [agents / "bin/node", SOURCES / "node_agent.cjs", "Weather?"]
    output, miss = by_command(command, "Snow?", "$.messages[0].content", env={"NODE_PATH": f"{agents}/node_modules"})
    assert output == "It is sleet\n"
    assert [seen.host for seen in model.seen] == ["model.test", "tool.test", "model.test"]
    assert "InternalServerError: 599" in miss.stderr


def test_aiohttp_replays_with_trust_env(agents, by_command):
    command = [agents / "bin/python", SOURCES / "aiohttp_agent.py", "trusting", "https://tool.test/", '{"page": 2}']
    output, _ = by_command(command, '{"page": 3}', "$.page")
    assert "page" in output


def test_with_no_library_aiohttp_without_trust_env_is_reported_and_cannot_go_live_when_sealed(
    agents, services, samerun
):
    url = f"https://127.0.0.1:{services.port}/"
    command = [agents / "bin/python", SOURCES / "aiohttp_agent.py", "default", url, "body"]
    live = samerun("record", "--no-intercept", "-o", "run.cassette", "--", *command)
    assert (live.returncode, services.connections) == (0, 1), live.stderr
    assert "no calls were recorded" in live.stderr
    assert "with interception off" in live.stderr

    again = samerun("replay", samerun.cassette(url), "--report", "report.json", "--", *command)
    if not samerun.json("report.json")["sealed"]:
        pytest.skip("this machine does not allow a network namespace")
    assert (again.returncode, services.connections) == (99, 1)
    assert "ClientConnectorError" in again.stderr


AIOHTTP_SUITE = """
import asyncio, aiohttp, pytest

@pytest.mark.samerun("{cassette}")
def test_it():
    async def get():
        async with aiohttp.ClientSession(trust_env=True) as session, session.get("https://tool.test/") as answer:
            return await answer.text()

    assert asyncio.run(get()) == "ok"
"""


def test_aiohttp_that_was_imported_early_replays_over_https_under_the_pytest_plugin(agents, samerun, tmp_path):
    packages = list(agents.glob("lib/python{}.{}/site-packages".format(*sys.version_info)))
    if not packages:
        pytest.skip("the agent frameworks are installed for another Python")
    (tmp_path / "conftest.py").write_text(f"import sys; sys.path.append({str(packages[0])!r})")
    (tmp_path / "test_it.py").write_text(AIOHTTP_SUITE.format(cassette=samerun.cassette("https://tool.test/")))
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "samerun"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=120)
    assert "1 passed" in done.stdout, done.stdout
    assert done.returncode == 0
