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
from collections import Counter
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


def samerun(folder: Path, words: list[str], agent: list[str]) -> int:
    return subprocess.run([SAMERUN, *words, "--", *agent], cwd=folder, capture_output=True).returncode


def record(folder: Path, agent: list[str]) -> Path:
    if samerun(folder, ["record"], agent):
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


def main(rounds: int) -> int:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    wrong = 0
    with tempfile.TemporaryDirectory() as top:
        for name, code, recorder, recorded, replayed, flags, expected in (
            ("50 threads match, from `record`", THREADS, record, "", "", [], 0),
            ("50 asyncio tasks match, from `record`", TASKS, record, "", "", [], 0),
            ("50 threads match, from `serve record`", THREADS, serve_record, "", "", [], 0),
            ("50 asyncio tasks match, from `serve record`", TASKS, serve_record, "", "", [], 0),
            ("two swapped calls diverge", IN_TURN, record, "ab", "ba", ["--grace=0.2"], 99),
        ):
            agent = [sys.executable, "-c", code, f"http://127.0.0.1:{server.server_port}"]
            codes: Counter[int] = Counter()
            for number in range(rounds):
                if number % 10 == 0:
                    folder = Path(tempfile.mkdtemp(dir=top))
                    cassette = recorder(folder, [*agent, *recorded])
                codes[samerun(folder, ["replay", str(cassette), *flags], [*agent, *replayed])] += 1
            print(f"{name}: {codes[expected]} of {rounds}", flush=True)
            wrong += rounds - codes[expected]
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
