"""Runs every client that is installed, one after another. Prints the seconds of each call, by client, as JSON.

python -m benchmarks.programs.every_client COUNT HTTPS_PORT WEBSOCKET_PORT GRPC_PORT

A client that is not written in Python prints each answer as it comes, and a call lasts from one line to the next.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from benchmarks.bench import ROOT
from benchmarks.programs.posting import ANSWER, QUESTION

AGENTS = ROOT / ".venv-agents"  # which scripts/setup-agents makes
IGNORE_THE_PROXY = {"urllib3", "http.client", "aiohttp", "Node's fetch", "Java"}
_HERE = Path(__file__).parent
_IN_PYTHON = {
    sys.executable: [
        *("anthropic", "openai", "boto3", "httpx", "httpx with HTTP/2", "requests", "urllib"),
        *("urllib3", "http.client", "websockets", "grpcio"),
    ],
    AGENTS / "bin/python": ["aiohttp with trust_env", "aiohttp", "mcp", "LangGraph", "pydantic-ai"],
}
_TRUST = ("REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NODE_EXTRA_CA_CERTS")


def _commands(trusted):
    """Each takes the question, and then URLs."""
    bun = min(AGENTS.glob("node_modules/@oven/*/bin/bun"), key=lambda path: len(str(path)), default="bun")
    return {
        "curl": ["curl", "-sSN", "--data"],
        "wget": ["wget", "-q", "-O-", f"--ca-certificate={trusted}", "--post-data"],
        "@anthropic-ai/sdk": [AGENTS / "bin/node", "--use-env-proxy", _HERE / "posting.cjs", "sdk"],
        "Node's fetch": ["node", _HERE / "posting.cjs", "fetch"],
        "Bun": [bun, _HERE / "posting.cjs", "fetch"],
        "Java": ["java", "-XX:TieredStopAtLevel=1", _HERE / "Posting.java"],
    }


def _between_lines(name, command):
    moments = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            moments.append(time.perf_counter())
            if line.strip() != ANSWER.strip():
                sys.exit(f"{name} got a wrong answer: {line[:500]}")
    if process.returncode:
        sys.exit(f"{name} exited {process.returncode}")
    return [later - earlier for earlier, later in pairwise(moments)]


def main(count, *ports):
    trusted, times = os.environ["SSL_CERT_FILE"], {}
    os.environ.update(dict.fromkeys(_TRUST, trusted), NODE_PATH=f"{AGENTS}/node_modules", NODE_NO_WARNINGS="1")
    os.environ.pop("NODE_USE_ENV_PROXY", None)  # so that plain `node` ignores the proxy, whatever its version
    left_out = IGNORE_THE_PROXY if "BENCHMARK_PROXY" in os.environ else ()  # mitmdump would never see them
    for python, names in _IN_PYTHON.items():
        if shutil.which(python):
            command = [python, "-m", "benchmarks.programs.posting", count, *ports]
            times |= json.loads(subprocess.check_output(command + [name for name in names if name not in left_out]))
    for at, (name, command) in enumerate(_commands(trusted).items()):
        if shutil.which(command[0]) and name not in left_out:
            urls = [f"https://localhost:{ports[0]}/ask?client={at}&call={number}" for number in range(int(count))]
            times[name] = _between_lines(name, [*command, QUESTION, *urls])
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
