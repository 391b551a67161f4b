"""The plugin's own wheel, in an environment that has LiteLLM and no mitmproxy."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.harness.suites import all_passed, run_pytest, write

pytestmark = pytest.mark.agents

SUITE = """
    import asyncio, importlib.util, litellm, pytest

    def question(text):
        messages = [{"role": "user", "content": text}]
        return {"model": "openai/small", "messages": messages, "api_base": "https://model.test/v1", "api_key": "fake"}

    def tool_of(answer): return answer.choices[0].message.tool_calls[0].function.name

    def test_environment():
        assert not any(map(importlib.util.find_spec, ["mitmproxy", "samerun"]))

    @pytest.mark.samerun
    def test_sync(): assert tool_of(litellm.completion(**question("Weather?"))) == "weather"

    @pytest.mark.samerun
    def test_async(): assert tool_of(asyncio.run(litellm.acompletion(**question("Weather?")))) == "weather"

    @pytest.mark.samerun
    def test_edited(): litellm.completion(**question(open("prompt").read()))
"""


def test_the_plugin_records_and_replays_litellm_with_no_mitmproxy(agents, model, tmp_path):
    python, suite = agents / "bin/python", tmp_path / "suite"
    source = Path(__file__).parents[2] / "pytest-samerun"
    subprocess.run([python, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=source, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    variables = {
        "PYTHONPATH": str(tmp_path / "installed"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it fetches its prices as it is imported
    }
    write(suite, "test_it.py", SUITE)
    write(suite, "prompt", "Weather?")
    recorded = run_pytest(suite, model, "--samerun-record", env=variables, python=python)
    assert all_passed(recorded), recorded.output
    assert [seen.host for seen in model.seen] == ["model.test"] * 3

    model.stop()
    write(suite, "prompt", "Snow?")
    replayed = run_pytest(suite, model, env=variables, python=python)
    ((_, report),) = replayed.failures.pop("test_edited")
    assert report.startswith("samerun: Replay diverged at step 1") and "$.messages[0].content" in report
    assert replayed.failures == {"test_environment": [], "test_sync": [], "test_async": []}, replayed.output
