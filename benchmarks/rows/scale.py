"""How time and memory grow from a run of many large calls to one of ten times as many."""

import statistics

from benchmarks import origin, peers
from benchmarks.bench import program
from benchmarks.figures import Row, each

_EACH_WAY = 50_000


def measure(bench):
    few = 50 if bench.quick else 500
    with origin.serving(bench) as service:
        tools = peers.named(bench, service, "samerun", "mitmdump")

        def both_modes(count, tools):
            command = program("caller", "calls", count, _EACH_WAY)
            return bench.rounds(tools, 1, lambda peer: (peer.record(command), peer.replay(command)))

        before, large, after = both_modes(few, tools), both_modes(10 * few, tools[:1]), both_modes(few, tools)
    small = {peer: before[peer] + after[peer] for peer in before}
    for at, mode in enumerate(("Recording", "Replaying")):
        short, long = (each(results, lambda both, at=at: both[at].seconds) for results in (small, large))
        growth = long["samerun"][0] / statistics.median(short["samerun"])
        yield Row(f"{mode} {few:,} calls of 100 KB", "s", short)
        yield Row(f"{mode} {10 * few:,} of them", "s", long).wanting("grows ≤ 12 x", f"{growth:.1f} x", growth <= 12)
    yield Row("Peak memory of that replay", "MB", each(large, lambda both: both[1].measured["peak"])).under(300e6)
