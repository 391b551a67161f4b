"""The delay that a long-lived proxy adds to an event while 1,000 streams are open, and the memory that they take."""

import asyncio
import gc
import statistics
import time
from types import SimpleNamespace
from typing import NamedTuple

from benchmarks import crowd, proxies
from benchmarks.bench import WrongAnswer
from benchmarks.figures import Row, each

_STREAMS = 1000
_GAP = 0.5  # seconds between a stream's events
_OPENING = 20  # streams at a time
_WARM_UP = 2  # events
_MOST_MEMORY = 300e6


class _Result(NamedTuple):
    delays: list[float]
    cpu: float  # for each event
    memory: int = 0


async def _listen(client, count, pids):
    delays, writers, opening = [], [], asyncio.Semaphore(_OPENING)

    cpu = []  # once all streams are open

    async def stream():
        async with opening:
            reader, writer = await client.get(f"/events/{_STREAMS}/{count}/{_GAP}")
        writers.append(writer)
        if len(writers) == _STREAMS:
            cpu.append(proxies.cpu(pids))
        for expected in range(count):
            _, number, sent, _ = (await reader.readuntil(b"\n\n")).partition(b"data:")[2].split(b" ", 3)
            if int(number) != expected:
                raise WrongAnswer(f"event {int(number)} came out of turn")
            if expected >= _WARM_UP:
                delays.append(time.monotonic() - float(sent))

    gc.disable()  # this process's own pauses are not the proxy's
    try:
        await asyncio.gather(*[stream() for _ in range(_STREAMS)])
        return _Result(delays, (proxies.cpu(pids) - cpu[0]) / (_STREAMS * count))
    finally:
        gc.enable()
        for writer in writers:
            writer.transport.abort()


def _through(bench, origin, name):
    count = _WARM_UP + (4 if bench.quick else 10)
    if name == "direct":
        return asyncio.run(_listen(crowd.Client(*origin), count, []))
    options = ["--set=stream_large_bodies=1"] if name == "mitmdump" else []  # else it holds a stream back until its end
    with proxies.running(bench, name, origin.trusted, *options) as proxy:
        client = crowd.Client(origin.port, proxy.certificate, proxy.port)
        result = asyncio.run(_listen(client, count, proxies.family(proxy.pid)))
        return result._replace(memory=proxies.high_water(proxy.pid))


def _added(results, statistic):
    delays = each(results, lambda one: statistic(one.delays))
    direct = delays.pop("direct")
    return {way: [ours - base for ours, base in zip(times, direct, strict=True)] for way, times in delays.items()}


def measure(bench):
    ways = [SimpleNamespace(name=name) for name in ("samerun", "mitmdump", "direct")]
    with crowd.serving(bench) as origin:
        results = bench.rounds(ways, 1 if bench.quick else 2, lambda way: _through(bench, origin, way.name))
    yield Row(f"Delay added to an event at {_STREAMS:,} open streams, median", "ms", _added(results, statistics.median))
    yield Row("The same, p99", "ms", _added(results, lambda delays: statistics.quantiles(delays, n=100)[-1]))
    del results["direct"]
    yield Row("CPU of all processes for each of those events", "ms", each(results, lambda one: one.cpu))
    yield Row("Memory of all processes meanwhile", "MB", each(results, lambda one: one.memory)).under(_MOST_MEMORY)
