"""Does a concurrent agent replay every time, and a reordered one never? python -m benchmarks.repeatability [ROUNDS]

The first agent makes 50 parallel calls with random delays, and puts the results in its next prompt as they complete.
It is recorded afresh for every tenth replay, by `record` and by `serve record`. The second swaps two sequential calls.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SAMERUN = str(Path(sys.executable).with_name("samerun"))

THREADS = """
import concurrent.futures as futures, json, sys, urllib.request as http
def ask(number):
    return http.urlopen(f"{sys.argv[1]}/{number}").read().decode()
with futures.ThreadPoolExecutor(50) as pool:
    results = [done.result() for done in futures.as_completed([pool.submit(ask, n) for n in range(50)])]
http.urlopen(sys.argv[1] + "/prompt", json.dumps(results).encode())
"""
TASKS = """
import asyncio, httpx, sys
async def main():
    async with httpx.AsyncClient(base_url=sys.argv[1], timeout=60) as client:
        results = [(await done).text for done in asyncio.as_completed([client.get(f"/{n}") for n in range(50)])]
        (await client.post("/prompt", json=results)).raise_for_status()
asyncio.run(main())
"""
IN_TURN = """
import sys, urllib.request as http
for path in sys.argv[2:]:
    http.urlopen(f"{sys.argv[1]}/{path}").read()
"""


class Service(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        time.sleep(random.uniform(0, 0.2))
        self.send_response(200)
        self.send_header("content-length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())

    do_POST = do_GET

    def log_message(self, *details: object) -> None:
        pass


def samerun(folder: Path, words: list[str], agent: list[str], expected: int = 0) -> bool:
    ran = subprocess.run([SAMERUN, *words, "--", *agent], cwd=folder, capture_output=True, text=True)
    if ran.returncode != expected:
        print(f"{' '.join(words)} exited {ran.returncode}:\n{ran.stderr[-2000:]}", file=sys.stderr)
    return ran.returncode == expected


def record(folder: Path, agent: list[str]) -> Path:
    if not samerun(folder, ["record"], agent):
        raise SystemExit("the recording failed")
    return folder / "run.cassette"


def serve_record(folder: Path, agent: list[str]) -> Path:
    command = [SAMERUN, "serve", "record", "--store=store", "--spool=spool", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            address = next(found[1] for line in proxy.stderr if (found := re.search(r"http://([\d.]+:\d+)", line)))
            subprocess.run(agent, env={"PATH": os.environ["PATH"], "http_proxy": f"http://run:x@{address}"}, check=True)
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"http://{address}/runs/run/end", b'{"failed": true}').close()
        finally:
            proxy.terminate()
            proxy.communicate()
    (cassette,) = folder.glob("store/full/*.cassette")
    return cassette


CASES = (
    ("50 threads match, from `record`", THREADS, record, "", "", [], 0),
    ("50 asyncio tasks match, from `record`", TASKS, record, "", "", [], 0),
    ("50 threads match, from `serve record`", THREADS, serve_record, "", "", [], 0),
    ("50 asyncio tasks match, from `serve record`", TASKS, serve_record, "", "", [], 0),
    ("two swapped calls diverge", IN_TURN, record, "ab", "ba", ["--grace=0.2"], 99),
)


def check(case: tuple, rounds: int, url: str) -> bool:
    name, code, recorder, recorded, replayed, flags, expected = case
    agent, right = [sys.executable, "-c", code, url], 0
    for first in range(0, rounds, 10):
        with tempfile.TemporaryDirectory() as folder:
            cassette = recorder(Path(folder), [*agent, *recorded])
            for _ in range(min(rounds - first, 10)):
                right += samerun(Path(folder), ["replay", str(cassette), *flags], [*agent, *replayed], expected)
    print(f"{name}: {right} of {rounds}", flush=True)
    return right == rounds


def main(rounds: int) -> int:
    """One case runs on each core."""
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        held = list(pool.map(lambda case: check(case, rounds, f"http://127.0.0.1:{server.server_port}"), CASES))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
