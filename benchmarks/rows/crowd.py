"""What keeping the order of many parallel calls costs each of them, recorded and replayed."""

import asyncio
import json
import multiprocessing
import re
import socket
import time
from contextlib import contextmanager

import certifi

from benchmarks import peers
from benchmarks.bench import Service, program
from benchmarks.figures import Row, each, number

_CALL_TAKES = 0.3


async def _serve(listener, requests):
    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        requests.value += 1
        await asyncio.sleep(_CALL_TAKES)
        body = json.dumps({"result": f"found-{head.split()[1].rpartition(b'/')[2].decode()}", "sent": time.monotonic()})
        writer.write(f"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()


@contextmanager
def _serving():
    forking = multiprocessing.get_context("fork")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        requests = forking.Value("q", 0)
        process = forking.Process(target=lambda: asyncio.run(_serve(listener, requests)), daemon=True)
        process.start()
        try:
            service = Service({"SSL_CERT_FILE": certifi.where()}, lambda: requests.value)
            yield service, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def measure(bench):
    with _serving() as (service, url):
        tools = peers.named(bench, service, "samerun", "mitmdump", "direct")
        hundred, many = (program("crowd", url, count) for count in (100, 300))
        few = bench.rounds(tools, 5, lambda peer: peer.record(hundred).measured["slowest"])
        late = bench.rounds(tools, 5, lambda peer: peer.record(many).measured["latest"])
        replayed = bench.rounds(tools[:1], 5, lambda peer: peer.replay(many))
    row = Row("Longest way of an answer from service to agent, with 300 calls in parallel, recorded", "ms", late)
    added = row.median("samerun") - row.median("direct")
    yield row.wanting("≤ 100 ms more than direct", f"{number(added, 'ms')} ms", added <= 0.1)
    yield Row("Slowest of 100 parallel calls of 300 ms, recorded", "s", few).under(1.5)
    slowest = each(replayed, lambda ran: ran.measured["slowest"])
    yield Row("Slowest of 300, replayed in the order that the next prompt needs", "s", slowest).under(5)
