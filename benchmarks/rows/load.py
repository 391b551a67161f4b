"""What many runs at once cost `serve record`: the runs of `benchmarks.production`, of which 1% fail."""

import resource
from typing import NamedTuple

from benchmarks import production, proxies
from benchmarks.bench import WrongAnswer
from benchmarks.figures import Row, each

_USUAL = 100  # runs at once
_MOST_MEMORY = 300e6


class _Peer(NamedTuple):
    name: str


class _Cost(NamedTuple):
    forwarding: float  # CPU seconds for each call
    all: float
    memory: int
    run: float  # seconds of the clock for each run


def _numbers(count):
    """A run's number decides whether it fails."""
    return [10 * n if n % 100 == 0 else 10 * n + 5 for n in range(count)]


def _cost(bench, name, services, runs, at_once):
    port, trusted = services
    with proxies.running(bench, name, trusted) as proxy, proxies.peak_memory(proxy.pid) as peak:
        fleet = production.Fleet(port, proxy.certificate, proxy.port, reports=name == "samerun")
        if fleet.reports:
            production.settle(proxy.port)  # which loads the library for metrics, as the first scrape does
        pids = proxies.family(proxy.pid)
        before = proxies.cpu(pids[:1]), proxies.cpu(pids)
        took = fleet.drive(_numbers(runs), at_once)
        if fleet.reports:
            production.settle(proxy.port)
        forwarding, of_all = proxies.cpu(pids[:1]) - before[0], proxies.cpu(pids) - before[1]
        calls = len(fleet.latencies)
        if fleet.wrong:
            raise WrongAnswer(f"{name} changed {fleet.wrong} answers")
        if fleet.reports and (written := production.gauge(proxy.port, "calls_total")) != calls:
            raise WrongAnswer(f"samerun wrote down {written:.0f} of {calls} calls")
        return _Cost(forwarding / calls, of_all / calls, peak[0], took / runs)


def measure(bench):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    peers, runs = [_Peer("samerun"), _Peer("mitmdump")], 500 if bench.quick else 2000
    with production.services(bench.folder) as services:
        results = bench.rounds(peers, 3, lambda peer: _cost(bench, peer.name, services, runs, _USUAL))
        work = f"CPU of the forwarding process for each call, at {_USUAL} runs at once"
        yield Row(work, "ms", each(results, lambda cost: cost.forwarding)).within(0.5, "mitmdump")
        work = "CPU of all processes for each call, with 1% of those runs failing"
        yield Row(work, "ms", each(results, lambda cost: cost.all)).within(1, "mitmdump")
        yield Row("Time for 1,000 of those runs", "s", each(results, lambda cost: 1000 * cost.run))
        memory = {peer.name: [_cost(bench, peer.name, services, 3 * runs, 10 * _USUAL).memory] for peer in peers}
        yield Row(f"Memory of all processes, at {10 * _USUAL:,} runs at once", "MB", memory).under(_MOST_MEMORY)
