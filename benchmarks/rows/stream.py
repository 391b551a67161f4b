"""The delay that recording adds to a server-sent event, over a direct connection in the same round."""

import statistics

from benchmarks import origin, peers
from benchmarks.bench import program
from benchmarks.figures import Row, each


def _added(results, statistic):
    delays = each(results, lambda ran: statistic(ran.measured["delays"]))
    direct = delays.pop("direct")
    return {peer: [ours - base for ours, base in zip(times, direct, strict=True)] for peer, times in delays.items()}


def measure(bench):
    command = program("caller", "events", 520, 2)
    with origin.serving(bench) as service:
        tools = peers.named(bench, service, "mitmdump", "samerun", "direct")
        tools[0].recording_options = ("--set=stream_large_bodies=1",)  # else it holds the stream back until its end
        results = bench.rounds(tools, 3, lambda peer: peer.record(command))
    p99 = _added(results, lambda delays: statistics.quantiles(delays, n=100)[-1])
    yield Row("Delay added to a recorded stream event, median", "ms", _added(results, statistics.median)).under(0.001)
    yield Row("The same, p99", "ms", p99)
