"""A light agent on httpx, which checks every answer and prints what it measured as JSON.

python -m benchmarks.programs.caller calls COUNT BYTES    # questions and answers of that size
python -m benchmarks.programs.caller turns COUNT WORDS    # the same, and each request resends the history
python -m benchmarks.programs.caller events COUNT MS      # one stream, with an event every so many milliseconds
"""

import json
import os
import sys
import time

import httpx

from benchmarks.programs import inside
from benchmarks.programs.prose import Prose

_WARM_UP = 20  # calls, or events, that come before anything is measured
_PROXY = int(os.environ.get("BENCHMARK_PROXY") or os.getppid())


def _proxy_cpu():
    return time.clock_gettime(~_PROXY << 3 | 2)  # Linux's id for the CPU clock of another process


def _proxy_peak():
    with open(f"/proc/{_PROXY}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def _ask(client, prose, count, size, unit):
    messages, started = [], 0.0
    for number in range(count):
        if number == _WARM_UP:
            started = _proxy_cpu()
        question = prose.passage(f"question {number}", size, unit)
        messages = [*(messages if unit == "words" else ()), {"role": "user", "content": question}]
        body = {"model": "any", "max_tokens": 1024, "metadata": {"size": size, "unit": unit}, "messages": messages}
        answer = client.post("/v1/messages", json=body).raise_for_status().json()
        if answer != prose.reply(question, size, unit):
            sys.exit(f"call {number + 1} got a wrong answer")
        messages.append({"role": "assistant", "content": answer["content"][0]["text"]})
    return {"cpu": (_proxy_cpu() - started) / (count - _WARM_UP), "peak": _proxy_peak()}


def _listen(client, count, gap):
    delays = []
    body = {"model": "any", "stream": True, "metadata": {"count": count, "gap": gap / 1000}, "messages": []}
    with client.stream("POST", "/v1/messages", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            now = time.monotonic()
            if line.startswith("data:"):
                event = json.loads(line[5:])
                if event["index"] != len(delays):
                    sys.exit(f"event {event['index']} came out of turn")
                delays.append(now - event["sent"])
    if len(delays) != count:
        sys.exit(f"{len(delays)} of {count} events came")
    return {"delays": delays[_WARM_UP:]}


def main(kind, count, size):
    prose, base = Prose(os.environ["BENCHMARK_PROSE"]), os.environ["ANTHROPIC_BASE_URL"]
    headers = {"authorization": f"Bearer {os.environ['ANTHROPIC_API_KEY']}", "anthropic-version": "2023-06-01"}
    with inside.peer(httpx, prose.answer), httpx.Client(base_url=base, headers=headers, timeout=300) as client:
        if kind == "events":
            return _listen(client, count, size)
        return _ask(client, prose, count, size, "words" if kind == "turns" else "bytes")


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], *map(int, sys.argv[2:]))))
